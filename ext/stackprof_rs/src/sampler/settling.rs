//! Giving raw frames their names, and letting go of the Ruby objects behind them. Needs the GVL.

use std::sync::MutexGuard;

use magnus::Ruby;
use stackprof_linux::sys::clock;

use super::flags::{JOB_WANTED_NOW, JOB_WANTED_SOON};
use super::raw_stacks::RawStacks;
use super::ring::{self, Stack};
use super::state::{self, Sampler};
use super::{memory, ticks};
use crate::vm;

/// How long a removed method may be kept alive, in a program that ever gives up the GVL.
const LONGEST_HOLD_NS: u64 = 10_000_000_000;
const MAX_UNSETTLED_TOTALS: usize = 1 << 16;

/// Returns the lock once every raw id has a name. Ids that the caller holds stay valid.
pub fn name_all(ruby: &Ruby, mut sampler: MutexGuard<'static, Sampler>) -> MutexGuard<'static, Sampler> {
    // Naming takes time, in which more samples come. They are of this same stack, so the loop ends.
    while let Some(unnamed) = sampler.raw.unnamed() {
        sampler.namers += 1;
        drop(sampler);
        let names = memory::unobserved(|| unnamed.name(ruby));
        sampler = state::lock();
        sampler.namers = sampler.namers.saturating_sub(1);
        sampler.raw.add_names(names);
    }
    sampler
}

/// Settles every recording and empties the raw tables.
pub fn release(ruby: &Ruby, mut sampler: MutexGuard<'static, Sampler>) {
    if !vm::HAS_GVL_HOOKS {
        // Their bookmarks are about to go.
        sampler.threads.keys().for_each(|&slot| ticks::bill_unwalked(slot, &mut ring::lock(), Stack::AsBefore));
    }
    sampler.drain();
    let mut sampler = name_all(ruby, sampler);
    if sampler.namers > 0 {
        return;
    }
    let Sampler { subscriptions, raw, threads, calls, .. } = &mut *sampler;
    calls.settle(subscriptions, raw);
    subscriptions.values_mut().for_each(|subscription| subscription.settle(raw));
    threads.values_mut().for_each(|thread| thread.last_stacks = Default::default());
    *raw = RawStacks::default();
    sampler.raw_since = clock::monotonic();
    sampler.release_wanted = false;
}

impl Sampler {
    pub fn ask_for_release_if_due(&mut self, now: u64) {
        let many_totals = self.active().any(|s| s.recorder.unsettled_totals() > MAX_UNSETTLED_TOTALS);
        let urgent = self.raw.is_large() || many_totals;
        if urgent || (!self.raw.is_empty() && now.saturating_sub(self.raw_since) > LONGEST_HOLD_NS) {
            self.release_wanted = true;
            JOB_WANTED_SOON.set(true);
            // 3.1 has no hook that offers a harmless moment, but without YJIT every moment is.
            JOB_WANTED_NOW.set(urgent || (!vm::HAS_GVL_HOOKS && !self.has_early_yjit));
        }
    }
}
