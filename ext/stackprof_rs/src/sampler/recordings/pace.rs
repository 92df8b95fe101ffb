//! How often the worker must wake for calls that have yet to begin.
//!
//! Waking it for each call would cost more than a fast call may. So it keeps the pace that recent calls needed, and
//! is woken only by a call that needs a quicker one.

/// For this long after a call begins, the worker stays ready for one like it.
const LULL_NS: u64 = 1_000_000_000;

/// A pause, and until when it holds.
#[derive(Default)]
pub struct Pace(Option<(u64, u64)>);

impl Pace {
    /// Returns whether the worker may be in a longer sleep.
    pub fn demand(&mut self, pause_ns: u64, now: u64) -> bool {
        let before_ns = self.0.map_or(u64::MAX, |(ns, _)| ns);
        if pause_ns <= before_ns {
            self.0 = Some((pause_ns, now + LULL_NS));
        }
        pause_ns < before_ns
    }

    /// For the worker, before it sleeps.
    pub fn longest_pause_ns(&mut self, now: u64) -> Option<u64> {
        self.0.take_if(|&mut (_, until)| now > until);
        self.0.map(|(ns, _)| ns)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_quicker_pace_wakes_the_worker() {
        let mut pace = Pace::default();
        assert_eq!([50, 50, 80, 5, 50].map(|ns| pace.demand(ns, 0)), [true, false, false, true, false]);
        assert_eq!(pace.longest_pause_ns(LULL_NS), Some(5));
    }

    #[test]
    fn slower_calls_do_not_keep_up_a_quick_pace() {
        let mut pace = Pace::default();
        pace.demand(5, 0);
        pace.demand(50, LULL_NS);
        assert_eq!(pace.longest_pause_ns(LULL_NS + 1), None);
        assert!(pace.demand(50, LULL_NS + 2));
    }
}
