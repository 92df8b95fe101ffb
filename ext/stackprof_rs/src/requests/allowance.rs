//! A limit on how often something may happen, which allows bursts.

pub struct Allowance {
    left: f64,
    most: f64,
    per_ns: f64,
    counted_at: u64,
}

impl Allowance {
    pub fn new(most: f64, per_second: f64) -> Self {
        Self { left: most, most, per_ns: per_second / 1e9, counted_at: 0 }
    }

    /// Returns false if nothing is left.
    pub fn take(&mut self, now: u64) -> bool {
        let earned = now.saturating_sub(std::mem::replace(&mut self.counted_at, now)) as f64 * self.per_ns;
        self.left = (self.left + earned).min(self.most);
        let has_one = self.left >= 1.0;
        self.left -= f64::from(has_one);
        has_one
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn allows_a_burst_and_then_the_rate() {
        let mut allowance = Allowance::new(3.0, 2.0);
        assert_eq!([0; 4].map(|now| allowance.take(now)), [true, true, true, false]);
        assert_eq!((1..=1000).filter(|&step| allowance.take(step * 10_000_001)).count(), 20);
        assert_eq!([u64::MAX; 4].map(|now| allowance.take(now)), [true, true, true, false]);
    }
}
