//! Giving raw frames their names, and letting go of the Ruby objects behind them. Needs the GVL.

use magnus::Ruby;
use stackprof_profile::model::Profile;
use stackprof_profile::transform::estimate_gc_spans;

use super::{Locked, Sampler, callbacks, lock, unwinding};
use crate::platform::clock;
use crate::sampler::capture::flags::{JOB_WANTED_NOW, JOB_WANTED_SOON, unobserved};
use crate::sampler::capture::{Stack, ring, ticks};
use crate::sampler::recordings::{Calls, Cut};
use crate::sampler::store::RawStacks;
use crate::sampler::unwinder;
use crate::vm;

/// How long a removed method may be kept alive, in a program that ever gives up the GVL.
const LONGEST_HOLD_NS: u64 = 10_000_000_000;
const MAX_UNSETTLED_TOTALS: usize = 1 << 16;

/// Must come before samples are settled or requests billed, without the lock.
pub fn name_open_requests(ruby: &Ruby) {
    if let Some(name) = callbacks::NAME_OPEN_REQUESTS.get() {
        unobserved(|| name(ruby));
    }
}

#[derive(Default)]
pub(super) struct Holding {
    /// When the raw tables were last emptied.
    since: u64,
    /// Threads that hold raw ids while they name frames. The tables must not be emptied under them.
    namers: usize,
    /// The postponed job should empty them.
    release_wanted: bool,
}

impl Holding {
    pub fn has_namers(&self) -> bool {
        self.namers > 0
    }
}

/// Returns the lock once every raw id has a name. Ids that the caller holds stay valid.
pub fn name_all(ruby: &Ruby, mut sampler: Locked) -> Locked {
    sampler.hold_raw();
    // Naming takes time, in which more samples come. They are of this same stack, so the loop ends.
    loop {
        sampler = unwinding::unwind_all(sampler);
        let Some(unnamed) = sampler.raw.unnamed() else {
            if sampler.has_stacks_to_unwind() { continue } else { break }
        };
        drop(sampler);
        let names = unobserved(|| unnamed.name(ruby));
        sampler = lock();
        sampler.raw.add_names(names);
    }
    sampler.let_go_of_raw();
    sampler
}

/// After open requests were billed: settles the samples that go with those bills, before a request changes its name.
pub fn settle_billed(ruby: &Ruby, sampler: Locked) -> Locked {
    if !sampler.calls.any_request() {
        return sampler;
    }
    let mut sampler = name_all(ruby, sampler);
    let Sampler { recordings, raw, .. } = &mut *sampler;
    recordings.all().filter(|recording| recording.settings().by_endpoint).for_each(|recording| recording.settle(raw));
    sampler
}

/// Names the samples of a window, and builds its profile without the lock.
pub fn finish(ruby: &Ruby, sampler: Locked, cut: Cut) -> Profile {
    let Cut { mut recorder, window, event_formats, .. } = cut;
    let sampler = name_all(ruby, sampler);
    recorder.settle(&sampler.raw);
    drop(if recorder.settings().by_endpoint { settle_billed(ruby, sampler) } else { sampler });
    let mut profile = Profile { pid: Some(std::process::id()), event_formats, ..recorder.finish(window) };
    if !vm::HAS_HARMLESS_GC_HOOKS {
        estimate_gc_spans(&mut profile);
    }
    profile
}

/// Settles every recording and empties the raw tables, if that has been asked for.
pub fn release_if_wanted(ruby: &Ruby) {
    // The program must not wait for the worker to read debug information. The worker asks again.
    if !lock().holding.release_wanted || unwinder::is_busy() {
        return;
    }
    name_open_requests(ruby);
    let mut sampler = lock();
    if !vm::HAS_GVL_HOOKS {
        // Their bookmarks are about to go.
        sampler.threads.iter().for_each(|it| ticks::bill_unwalked(it.slot(), &mut ring::lock(), Stack::AsBefore));
    }
    sampler.drain();
    let mut sampler = name_all(ruby, sampler);
    if sampler.holding.has_namers() {
        return;
    }
    let Sampler { recordings, raw, calls, .. } = &mut *sampler;
    calls.bill_requests(recordings, clock::monotonic());
    calls.settle(recordings, raw);
    recordings.all().for_each(|recording| recording.settle(raw));
    sampler.empty_raw();
}

impl Sampler {
    /// Every recording must be settled.
    pub fn empty_raw(&mut self) {
        if self.holding.has_namers() {
            return;
        }
        self.threads.iter_mut().for_each(|thread| thread.forget_stacks());
        self.copies.cancel();
        self.calls.meanwhile().forget_unsettled();
        self.raw = RawStacks::default();
        self.holding = Holding { since: clock::monotonic(), ..Holding::default() };
    }

    /// Between these two, raw ids stay valid although the lock is let go.
    pub fn hold_raw(&mut self) {
        self.holding.namers += 1;
    }

    pub fn let_go_of_raw(&mut self) {
        self.holding.namers = self.holding.namers.saturating_sub(1);
    }

    /// In a forked child.
    pub fn forget_parents_samples(&mut self) {
        self.drain();
        (self.calls, self.holding) = (Calls::default(), Holding::default());
        self.empty_raw();
    }

    /// From marking. Whoever calls `GC.start` expects what is unreachable to go, and is not in a hot loop.
    pub fn ask_for_release_after(&mut self, collection_was_asked_for: bool) {
        if !self.raw.is_empty() && (collection_was_asked_for || self.raw.is_large()) {
            self.holding.release_wanted = true;
            vm::postponed::request();
        }
    }

    /// From the worker.
    pub fn ask_for_release_if_due(&mut self, now: u64) {
        let many_totals =
            self.recordings.active_mut().any(|it| it.recorder().unsettled_totals() > MAX_UNSETTLED_TOTALS);
        let urgent = self.raw.is_large() || many_totals;
        let is_due = !self.raw.is_empty() && now.saturating_sub(self.holding.since) > LONGEST_HOLD_NS;
        if urgent || is_due || self.holding.release_wanted {
            self.holding.release_wanted = true;
            JOB_WANTED_SOON.set(true);
            // 3.1 has no hook that offers a harmless moment, but without YJIT every moment is.
            JOB_WANTED_NOW.set(urgent || (!vm::HAS_GVL_HOOKS && !self.has_early_yjit));
        }
    }

    /// When the first of some recordings starts.
    pub fn begin_holding(&mut self) {
        self.holding.since = clock::monotonic();
    }
}
