//! How much a StackProf sample stands for, which is not always the interval that was asked for.
//!
//! Linux looks at a CPU timer only on its tick. With StackProf's default of 1 ms on a 250 Hz kernel, a signal comes
//! for every 4 ms of CPU time, and the dump says nothing of it. Only the gaps between raw samples show the tick.

use crate::wording::duration;

/// Of kernels built for 1,000, 300, 250 and 100 Hz.
const TICKS_US: [i64; 4] = [1000, 3333, 4000, 10_000];
const LONGEST_TICK_US: i64 = TICKS_US[TICKS_US.len() - 1];
const FEWEST_GAPS: usize = 3;

pub struct Pace {
    /// Where samples came at the kernel's tick and not at the interval.
    pub tick_us: Option<i64>,
    pub note: Option<String>,
}

fn in_words(us: i64) -> String {
    duration(i128::from(us) * 1000)
}

/// `gaps_us` are in wall time, so a wait makes one longer. Those of a busy stretch bunch up at the true period.
pub fn of_cpu(interval_us: i64, gaps_us: &[i64]) -> Pace {
    if interval_us >= LONGEST_TICK_US {
        return Pace { tick_us: None, note: None };
    }
    let near = |period: i64| gaps_us.iter().filter(|&&gap| gap.abs_diff(period) <= period as u64 / 20).count();
    let longer_ticks = TICKS_US.into_iter().filter(|&tick| tick > interval_us + interval_us / 20);
    let (count, tick) = longer_ticks.map(|tick| (near(tick), tick)).max().unwrap_or_default();
    // A sample cannot stand for more CPU time than passed, so a few long gaps among short ones are not the tick.
    let shorter = gaps_us.iter().filter(|&&gap| gap < tick - tick / 4).count();
    let interval = in_words(interval_us);
    if count >= FEWEST_GAPS.max(gaps_us.len() / 5) && count > shorter {
        let note = format!(
            "StackProf asked for a sample every {interval} of CPU time, but its samples are {0} apart, which is a \
            kernel's tick. Each is counted as {0}.",
            in_words(tick)
        );
        return Pace { tick_us: Some(tick), note: Some(note) };
    }
    let kept_pace = !gaps_us.is_empty() && sum(gaps_us) <= 1.1 * interval_us as f64 * gaps_us.len() as f64;
    let note = format!(
        "CPU time is counted as {interval} a sample, and may be too low. Linux gives the stackprof gem at most one \
        sample a tick, which is often 4 ms, and this dump does not show the tick. Shares are not affected."
    );
    Pace { tick_us: None, note: (!kept_pace).then_some(note) }
}

/// Signals that come while the process waits for a CPU are delivered as one.
pub fn of_wall(interval_us: i64, gaps_us: &[i64], missed: i64) -> Pace {
    let (passed, counted) = (sum(gaps_us), interval_us as f64 * (gaps_us.len() as f64 + missed as f64));
    let note = (passed > 1.1 * counted + interval_us as f64).then(|| {
        let [passed, counted] = [passed, counted].map(|us| in_words(us as i64));
        format!("StackProf's samples stand for {counted}, but {passed} passed: its timer fell behind.")
    });
    Pace { tick_us: None, note }
}

fn sum(gaps_us: &[i64]) -> f64 {
    gaps_us.iter().map(|&gap| gap as f64).sum()
}
