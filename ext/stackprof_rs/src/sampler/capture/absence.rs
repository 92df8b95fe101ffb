//! One stretch that a thread spent without the GVL, split into native work, blocking and waiting for the GVL.
//!
//! Hooks give the times at which the thread released the GVL, wanted it, and got it. Only its CPU clock tells work from
//! blocking in between, and that is a system call. So the thread keeps its *unexplained* time: wall time less CPU time
//! less waits for the GVL. Whatever that has grown by at the next reading was spent blocked.

/// Less than this is the hand-over itself, which is CPU time: sleeping and waking take longer.
pub const SHORTEST_WAIT_NS: u64 = 10_000;

/// The parts are in the order that they came.
#[derive(Debug, PartialEq, Eq)]
pub struct Absence {
    pub native_ns: u64,
    pub blocked_ns: u64,
    pub wanted_at: u64,
    pub gvl_wait_ns: u64,
}

impl Absence {
    /// Takes the unexplained time before it, and also returns that after it. `read_unexplained` reads the clocks, and
    /// is called only if the thread was away for long enough to have slept.
    pub fn measure(
        [released_at, wanted_at, now]: [u64; 3],
        unexplained_ns: u64,
        read_unexplained: impl FnOnce() -> Option<u64>,
    ) -> (Self, u64) {
        let wait = |from: u64, to: u64| Some(to.saturating_sub(from)).filter(|&ns| ns >= SHORTEST_WAIT_NS).unwrap_or(0);
        let (away_ns, gvl_wait_ns) = (wait(released_at, wanted_at), wait(wanted_at, now));
        let before = unexplained_ns.wrapping_add(gvl_wait_ns);
        let after = (away_ns > 0).then(read_unexplained).flatten().unwrap_or(before);
        let blocked_ns = (after.wrapping_sub(before) as i64).clamp(0, away_ns as i64) as u64;
        (Self { native_ns: away_ns - blocked_ns, blocked_ns, wanted_at, gvl_wait_ns }, after)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MS: u64 = 1_000_000;

    fn parts(times: [u64; 3], grown_by: u64) -> [u64; 3] {
        let (absence, _) = Absence::measure(times, u64::MAX - MS, || Some((u64::MAX - MS).wrapping_add(grown_by)));
        [absence.native_ns, absence.blocked_ns, absence.gvl_wait_ns]
    }

    #[test]
    fn time_without_a_cpu_is_blocking_unless_it_was_the_wait_for_the_gvl() {
        assert_eq!(parts([0, 10 * MS, 13 * MS], 9 * MS), [4 * MS, 6 * MS, 3 * MS]);
        assert_eq!(parts([0, 10 * MS, 13 * MS], 3 * MS), [10 * MS, 0, 3 * MS]);
    }

    #[test]
    fn the_parts_never_exceed_the_absence() {
        assert_eq!(parts([0, MS, MS], 50 * MS), [0, MS, 0]);
        assert_eq!(parts([0, MS, 3 * MS], MS), [MS, 0, 2 * MS]);
    }

    #[test]
    fn a_yield_reads_no_clock_and_explains_its_own_wait() {
        let (absence, after) = Absence::measure([0, 100, 5 * MS + 100], 7, || panic!("read the clock"));
        assert_eq!((absence.blocked_ns, absence.gvl_wait_ns, after), (0, 5 * MS, 5 * MS + 7));
    }
}
