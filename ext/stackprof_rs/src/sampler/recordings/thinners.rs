//! Brings one thread's records down to the rate that a recording or a call asked for.

use stackprof_profile::model::State;
use stackprof_profile::recorder::{Thinner, Weight};

use crate::sampler::capture::{Event, Record};

#[derive(Clone, Copy, Default)]
pub struct Thinners {
    ticks: Thinner,
    blocked: Thinner,
    gvl_waits: Thinner,
}

impl Thinners {
    pub fn new(seed: u64) -> Self {
        Self { ticks: Thinner::new(seed), blocked: Thinner::new(seed + 1), gvl_waits: Thinner::new(seed + 2) }
    }

    /// What the record stands for, leaving out any wait before `since`. `None` to skip it.
    pub fn weigh(&mut self, record: &Record, since: u64, period_ns: u64) -> Option<Weight> {
        let (within, seed) = (record.weight_ns.min(record.end_ns.saturating_sub(since)), record.end_ns);
        let estimated = |samples, ns: u64| Weight { samples, estimated_ns: ns as i64, measured_ns: 0 };
        match record.event {
            Event::Tick => self.ticks.offer_tick(record.weight_ns, period_ns, seed).map(|ns| estimated(1, ns)),
            Event::Wait | Event::Away => {
                let thinner = if record.state == State::Blocked { &mut self.blocked } else { &mut self.gvl_waits };
                let measured_ns = thinner.offer_wait(within, period_ns, seed)? as i64;
                Some(Weight { samples: 1, estimated_ns: 0, measured_ns })
            }
            Event::Stall => Some(estimated(1, within)),
            Event::StallGoesOn => Some(estimated(0, within)),
            Event::GcPause | Event::Bookmark | Event::Look => None,
        }
    }
}
