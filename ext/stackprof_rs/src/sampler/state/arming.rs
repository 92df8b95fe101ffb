//! Keeps each thread's timers at what its recordings and calls want.

use super::Sampler;
use crate::platform::{IS_PORTABLE, clock, tick_signal};
use crate::sampler::capture::SlotId;
use crate::sampler::capture::flags::ACTIVE;
use crate::sampler::recordings::notes;

impl Sampler {
    pub fn prefer_signal(&mut self, signal: Option<i32>) {
        self.signal.prefer(signal);
    }

    /// `trusts_signal` saves a system call where the worker is checking that the signal is still ours.
    pub fn arm_all(&mut self, trusts_signal: bool) {
        if self.recordings.take_samples() && !(trusts_signal && self.signal.is_settled(self.allows_signals())) {
            self.choose_signal();
        }
        self.threads.slots().into_iter().for_each(|slot| self.arm(slot));
    }

    /// Notices that the host has reset or taken the signal, and takes it back or moves to another.
    pub fn keep_signal(&mut self) {
        let before = self.signal.in_use();
        self.choose_signal();
        if self.signal.in_use() != before {
            self.arm_all(true);
        }
    }

    /// Gets ready to look at threads, and gives the signal by which to summon them. A roster takes none until then.
    pub fn prepare_to_look(&mut self) -> Option<i32> {
        self.copies.open();
        self.keep_signal();
        self.signal.in_use()
    }

    /// Moves the timers to another signal, if they use this one, and leaves it as it was before the sampler took it.
    pub fn give_up_signal(&mut self, signal: i32) {
        self.threads.iter_mut().for_each(|thread| thread.timers().summon(None));
        if self.signal.give_up(signal) && ACTIVE.get() {
            self.arm_all(false);
        }
        tick_signal::give_back(signal);
    }

    fn allows_signals(&self) -> bool {
        self.recordings.active().all(|recording| recording.options().signals)
    }

    fn choose_signal(&mut self) {
        let allowed = self.allows_signals();
        self.signal.choose(allowed);
        if self.signal.in_use().is_none() {
            let why = if allowed { notes::SIGNALS_TAKEN } else { notes::SIGNALS_OFF };
            self.recordings.note(if IS_PORTABLE { notes::PORTABLE } else { why });
        }
    }

    pub fn arm(&mut self, slot: SlotId) {
        self.tune_feeds(slot);
        let needing = || self.recordings.active().filter(|it| it.needs(slot.tid()) && !self.has_panicked);
        let (wants_native, has_calls) = (needing().any(|it| it.options().native), needing().any(|it| it.is_watcher()));
        let base_period_ns = self.recordings.base_period_ns(slot.tid()).filter(|_| !self.has_panicked);
        if wants_native {
            self.copies.open();
        }
        slot.set_demand(base_period_ns, wants_native);
        let Some(thread) = self.threads.get(slot) else { return };
        thread.timers().arm(self.signal.in_use().filter(|_| !self.has_panicked), base_period_ns, has_calls);
        self.follow_scope(slot, slot.scope());
        self.note_refused_timer(slot);
    }

    /// Tells the slot what the fiber that it now runs is in the middle of, and has its timers keep up.
    pub fn follow_scope(&mut self, slot: SlotId, scope: u64) {
        let Some(fiber) = self.calls.scope(scope).filter(|fiber| !fiber.is_idle()) else {
            return slot.set_scope(0, 0, None);
        };
        let period_ns = fiber.detail_period_ns(&self.recordings).filter(|_| !self.has_panicked);
        slot.set_scope(scope, fiber.timed_request(), period_ns);
        if period_ns.zip(self.threads.get(slot)).is_some_and(|(ns, thread)| thread.timers().speed_up(ns)) {
            self.note_refused_timer(slot);
            self.give_task_clock(slot);
        }
    }

    /// Has the calls that are on their way to being slow sampled in detail.
    pub fn raise_due_calls(&mut self, now: u64) {
        for (scope, owner) in self.calls.raise_due(now) {
            if let Some(slot) = self.calls.scope(scope).and_then(|it| it.slot()).filter(|slot| slot.scope() == scope) {
                self.follow_scope(slot, scope);
            }
            // Only now has the last of the heavy samples been taken.
            self.drain();
            if let Some(fiber) = self.calls.scope(scope) {
                fiber.close_first_phase(&self.recordings, owner, clock::monotonic());
            }
        }
    }

    fn note_refused_timer(&mut self, slot: SlotId) {
        if self.threads.get(slot).is_some_and(|thread| thread.timers().was_refused()) {
            self.recordings.note(notes::NO_TIMER);
        }
    }

    pub fn give_task_clock(&mut self, slot: SlotId) {
        if let Err(error) = self.threads.give_task_clock(slot) {
            self.recordings.note(&notes::no_perf(&error));
        }
    }

    pub fn tend_timers(&mut self) {
        self.threads.iter_mut().for_each(|thread| thread.timers().slow_down_if_spare());
        if let Err(error) = self.threads.share_task_clocks() {
            self.recordings.note(&notes::no_perf(&error));
        }
    }
}
