//! Lowers a sampling rate without bias. Runs in signal handlers: no allocation, no panic.

/// Picks one point in every `period` of the time offered to it. Each point is shifted at random, so that work which
/// repeats in step with the period is still sampled fairly; the shifts do not add up, so the count stays exact.
#[derive(Clone, Copy, Debug, Default)]
pub struct Thinner {
    /// Time left to the next point, in periods. Negative when a point is owed.
    until_point: f32,
    /// How far the next point is shifted, in periods.
    shift: f32,
}

const MAX_SHIFT: f32 = 0.5;

impl Thinner {
    /// Starts at a random phase, so that a thread that lives for less than a period has its fair chance.
    pub fn new(seed: u64) -> Self {
        let mut random = fastrand::Rng::with_seed(seed);
        Self { until_point: random.f32(), shift: random.f32() * MAX_SHIFT }
    }

    /// For keeping one in an atomic.
    pub fn to_bits(self) -> u64 {
        u64::from(self.until_point.to_bits()) << 32 | u64::from(self.shift.to_bits())
    }

    pub fn from_bits(bits: u64) -> Self {
        Self { until_point: f32::from_bits((bits >> 32) as u32), shift: f32::from_bits(bits as u32) }
    }

    /// The weight to record for an event, or `None` to skip it. Events of `exact_from_ns` or more keep their own.
    fn offer(&mut self, weight_ns: u64, period_ns: u64, exact_from_ns: u64, seed: u64) -> Option<u64> {
        if weight_ns >= exact_from_ns {
            return Some(weight_ns);
        }
        self.until_point -= weight_ns as f32 / period_ns as f32;
        if self.until_point > 0.0 {
            return None;
        }
        let shift = fastrand::Rng::with_seed(seed).f32() * MAX_SHIFT;
        self.until_point += 1.0 - self.shift + shift;
        self.shift = shift;
        Some(period_ns)
    }

    /// For ticks of a timer, which all weigh the same: a timer at nearly the wanted rate is left alone.
    pub fn offer_tick(&mut self, weight_ns: u64, period_ns: u64, seed: u64) -> Option<u64> {
        self.offer(weight_ns, period_ns, period_ns - period_ns / 32, seed)
    }

    /// For waits, which differ in length: one that could span two points is recorded as it is.
    pub fn offer_wait(&mut self, weight_ns: u64, period_ns: u64, seed: u64) -> Option<u64> {
        self.offer(weight_ns, period_ns, period_ns / 2, seed)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keeps_the_total_and_the_shares_of_work_in_step_with_the_period() {
        let mut thinner = Thinner::new(1);
        let mut kept = [0, 0];
        for round in 0..100_000u64 {
            // Five rounds of 60 and 140 make exactly one period.
            kept[0] += thinner.offer_wait(60, 1000, 2 * round).unwrap_or(0);
            kept[1] += thinner.offer_wait(140, 1000, 2 * round + 1).unwrap_or(0);
        }
        assert!((kept[0] + kept[1]).abs_diff(20_000_000) <= 2000, "{kept:?}");
        assert!(kept[0].abs_diff(6_000_000) < 400_000, "{kept:?}");
    }

    #[test]
    fn reaches_the_rate_asked_for_just_below_the_source_rate() {
        let mut thinner = Thinner::default();
        let kept = (0..2500).filter_map(|tick| thinner.offer_tick(4_000_000, 5_000_000, tick)).count();
        assert!(kept.abs_diff(2000) <= 2, "{kept}");
    }

    #[test]
    fn long_events_keep_their_exact_weight() {
        assert_eq!(Thinner::default().offer_wait(777, 1000, 0), Some(777));
    }
}
