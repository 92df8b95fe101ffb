//! Whether the allocation hook stays on or is on only in windows, and how often those come.
//!
//! The hook costs by the object, so a program earns credit for it with CPU time and spends that on objects. Windows
//! take over when the credit is gone. They estimate steady allocation well, but meet a burst so seldom that one meeting
//! can move a young recording's shares by tens of points. So a burst earns credit too, and a young recording has
//! frequent windows, to find its bursts early.

use super::windows::PERIOD_TO_WINDOW;

/// A program may make one object for each so much CPU time with the hook left on. Credit is counted in objects.
const CPU_NS_PER_OBJECT: u64 = 2_000;
const FIRST_CREDIT: i64 = 100_000;
const MOST_CREDIT: i64 = 500_000;
const MOST_DEBT: i64 = 20_000;
const CREDIT_TO_STAY_ON: i64 = 50_000;
const CREDIT_AFTER_BURST: i64 = 5_000_000;

const OBJECTS_PER_PERIOD: u64 = 10_000;
const SHORTEST_PERIOD_NS: u64 = 2_500_000;
const LONGEST_PERIOD_NS: u64 = 20_000_000;
/// A period is at most one part in this many of the time so far.
const AGE_TO_PERIOD: u64 = 256;

/// A run of windows is scaled to Ruby's count by itself, since the share of windows that open changes with the load.
/// But a run that meets no burst gives the bursts' objects to other lines, so runs grow until each meets many.
const SHORTEST_RUN: u64 = 64;
const LONGEST_RUN: u64 = 1024;
const WINDOWS_TO_RUN: u64 = 2;

/// So many objects in one window, or in one C call, are a burst in a recording of any age.
const LARGE_BURST: u64 = 3_000;
/// Fewer are one if they come this many times as fast as the mean, and stand for one in `NOTABLE_PART` of all so far.
const BURST_TO_MEAN_RATE: f64 = 6.0;
const NOTABLE_PART: u64 = 100;
/// A recording starts with the hook on, so its first objects can show bursts before any window has missed one: the
/// average object then comes this many times as fast as the mean.
const BURSTY_TO_MEAN_RATE: f64 = 3.0;
/// That is judged as the first credit runs out. Any sooner, one collection could lower the mean by as much.
const JUDGED_AT_OBJECTS: std::ops::Range<u64> = 96_000..200_000;
/// So many objects without an interrupt check are a C call that no window met.
const LARGE_GAP: u64 = 200_000;

/// What the program did between two reckonings, or since the start.
#[derive(Clone, Copy, Default)]
pub struct Progress {
    pub allocated: u64,
    pub cpu_ns: u64,
    pub elapsed_ns: u64,
}

/// Signs of a burst.
#[derive(Clone, Copy, Default)]
pub struct Sightings {
    /// Objects in the last window.
    pub in_window: u64,
    /// Objects between asking for an interrupt check and getting one, while the hook stayed on.
    pub until_check: u64,
    /// A whole period went by without an interrupt check.
    pub was_held_up: bool,
    /// The rate at which the average object came while the hook stayed on, in objects a nanosecond.
    pub rate_by_object: f64,
}

pub struct Pacing {
    credit: i64,
    period_ns: u64,
    so_far: Progress,
    /// Objects between two reckonings.
    usual_gap: u64,
    windows: u64,
    windows_in_run: u64,
}

impl Default for Pacing {
    fn default() -> Self {
        let (credit, period_ns, so_far) = (FIRST_CREDIT, SHORTEST_PERIOD_NS, Progress::default());
        Self { credit, period_ns, so_far, usual_gap: 0, windows: 0, windows_in_run: 0 }
    }
}

impl Pacing {
    pub fn reckon(&mut self, gap: Progress, sightings: Sightings) {
        self.so_far.allocated += gap.allocated;
        self.so_far.cpu_ns += gap.cpu_ns;
        self.so_far.elapsed_ns += gap.elapsed_ns;

        let earned = (gap.cpu_ns / CPU_NS_PER_OBJECT) as i64 - gap.allocated as i64;
        self.credit = (self.credit + earned).clamp(-MOST_DEBT, MOST_CREDIT.max(self.credit));
        if self.shows_burst(gap, sightings) {
            self.credit = self.credit.max(CREDIT_AFTER_BURST);
        }
        self.usual_gap = (7 * self.usual_gap + gap.allocated) / 8;

        let ideal_ns = gap.elapsed_ns.saturating_mul(OBJECTS_PER_PERIOD) / gap.allocated.max(1);
        let longest_ns = (self.so_far.elapsed_ns / AGE_TO_PERIOD).clamp(SHORTEST_PERIOD_NS, LONGEST_PERIOD_NS);
        let smoothed_ns = (7 * self.period_ns + ideal_ns.min(2 * LONGEST_PERIOD_NS)) / 8;
        self.period_ns = smoothed_ns.clamp(SHORTEST_PERIOD_NS, longest_ns);
    }

    fn shows_burst(&self, gap: Progress, sightings: Sightings) -> bool {
        let mean_rate = self.so_far.allocated as f64 / self.so_far.cpu_ns.max(1) as f64;
        let usual_in_window = mean_rate * (self.period_ns / PERIOD_TO_WINDOW) as f64;
        let is_fast = sightings.in_window as f64 > BURST_TO_MEAN_RATE * usual_in_window;
        let is_notable = sightings.in_window * PERIOD_TO_WINDOW > self.so_far.allocated / NOTABLE_PART;
        let missed_call = sightings.was_held_up && gap.allocated > LARGE_GAP.max(4 * self.usual_gap);
        let is_large = sightings.in_window.max(sightings.until_check) > LARGE_BURST;
        let began_bursty = JUDGED_AT_OBJECTS.contains(&self.so_far.allocated)
            && sightings.rate_by_object > BURSTY_TO_MEAN_RATE * mean_rate;
        (is_fast && is_notable) || is_large || missed_call || began_bursty
    }

    /// Leaving windows takes more credit than staying out of them, so that the mode does not flutter.
    pub fn needs_windows(&self, has_them: bool) -> bool {
        self.credit < if has_them { CREDIT_TO_STAY_ON } else { 0 }
    }

    pub fn period_ns(&self) -> u64 {
        self.period_ns
    }

    pub fn count_window(&mut self) {
        self.windows += 1;
        self.windows_in_run += 1;
    }

    pub fn is_run_over(&self) -> bool {
        self.windows_in_run >= (self.windows / WINDOWS_TO_RUN).clamp(SHORTEST_RUN, LONGEST_RUN)
    }

    pub fn begin_run(&mut self) {
        self.windows_in_run = 0;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A busy program that has made one object in each `object_ns` for `seconds`, with every window seeing its part.
    fn steady(object_ns: u64, seconds: f64) -> Pacing {
        let mut pacing = Pacing::default();
        while (pacing.so_far.elapsed_ns as f64) < seconds * 1e9 {
            see(&mut pacing, object_ns, 1);
        }
        pacing
    }

    /// One period, whose window meets objects that come `faster` times as fast as usual.
    fn see(pacing: &mut Pacing, object_ns: u64, faster: u64) {
        let ns = pacing.period_ns();
        let in_window = faster * ns / PERIOD_TO_WINDOW / object_ns;
        let gap = Progress { allocated: ns / object_ns, cpu_ns: ns, elapsed_ns: ns };
        pacing.reckon(gap, Sightings { in_window, ..Sightings::default() });
        pacing.count_window();
    }

    #[test]
    fn steady_allocation_gets_windows_only_if_it_is_fast() {
        assert!([50, 300, 1_500].iter().all(|&object_ns| steady(object_ns, 2.0).needs_windows(true)));
        assert!(!steady(2_500, 2.0).needs_windows(false));
    }

    #[test]
    fn a_burst_keeps_the_hook_on_while_it_could_move_a_share_on_a_machine_of_any_speed() {
        let stays_on = |object_ns, seconds, faster| {
            let mut pacing = steady(object_ns, seconds);
            see(&mut pacing, object_ns, faster);
            !pacing.needs_windows(true)
        };
        for object_ns in [400, 800, 1_600] {
            assert!(stays_on(object_ns, 1.0, 10));
            assert!(!stays_on(object_ns, 1.0, 4));
            assert!(!stays_on(object_ns, 60.0, 10));
            assert!(stays_on(object_ns, 60.0, 30));
        }
    }

    #[test]
    fn bursts_among_the_first_objects_keep_the_hook_on() {
        let needs_windows = |rate_by_object| {
            let mut pacing = Pacing::default();
            let gap = Progress { allocated: 20_000, cpu_ns: 20_000_000, elapsed_ns: 20_000_000 };
            (0..50).for_each(|_| pacing.reckon(gap, Sightings { rate_by_object, ..Sightings::default() }));
            pacing.needs_windows(false)
        };
        assert_eq!([0.002, 0.004].map(needs_windows), [true, false]);
    }

    #[test]
    fn windows_grow_rarer_and_runs_longer_with_age() {
        assert_eq!(steady(1_500, 0.5).period_ns(), SHORTEST_PERIOD_NS);
        assert!(steady(1_500, 10.0).period_ns() > 14_000_000);

        let run_after = |seconds| {
            let mut pacing = steady(100, seconds);
            pacing.begin_run();
            (1..).find(|_| {
                pacing.count_window();
                pacing.is_run_over()
            })
        };
        assert_eq!([0.0, 10.0].map(run_after), [Some(SHORTEST_RUN), Some(LONGEST_RUN)]);
    }
}
