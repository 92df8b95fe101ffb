//! A recording's counts since it was made, or since the fork.

use std::collections::BTreeMap;

use stackprof_profile::model::Stats;

#[derive(Clone, Default)]
pub struct History {
    pub windows: u64,
    pub samples: u64,
    pub lost: BTreeMap<String, u64>,
    /// The whole sampler's, while this recording ran.
    pub overhead_ns: u64,
    /// An estimate of what this recording's own samples cost, which is all that a lower rate would save.
    pub sampling_ns: u64,
    pub reached_hz: Option<f64>,
}

impl History {
    pub(super) fn add(&mut self, stats: &Stats) {
        for (reason, count) in &stats.lost {
            *self.lost.entry(reason.clone()).or_default() += count;
        }
        self.overhead_ns += stats.overhead_ns.unwrap_or(0);
        self.reached_hz = stats.reached_hz.or(self.reached_hz);
    }
}
