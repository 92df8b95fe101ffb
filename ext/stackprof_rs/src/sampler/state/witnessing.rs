//! Gathers what a slow call needs to say who held it up. The worker does this for calls that are under way.

use super::Sampler;
use crate::sampler::capture::SlotId;

/// After the last call that waited, others go on being sampled for this long, so that timers are seldom made anew.
const LINGER_NS: u64 = 1_000_000_000;

impl Sampler {
    /// While a watched call waits, the threads that no recording follows are sampled too: one of them may be why.
    pub fn call_witnesses(&mut self, now: u64) {
        if !self.holding.has_namers() {
            self.calls.forget_what_no_call_saw(now);
        }
        let has_company = self.threads.iter().nth(1).is_some();
        let is_waiting =
            |slot: SlotId| has_company && self.threads.peek(slot).is_some_and(|thread| thread.is_waiting());
        if self.calls.any_watch_waits(now, is_waiting) {
            self.witness_until = now + LINGER_NS;
        }
        if self.recordings.want_witnesses(now < self.witness_until) {
            self.arm_all(true);
        }
    }
}
