//! Which signal the threads' timers use, and which threads get a perf event.

use stackprof_linux::sys::{clock, tick_signal};

use super::flags::{ACTIVE, TASK_CLOCK_WANTED, WITHOUT_SIGNALS};
use super::native::Native;
use super::slots::SlotId;
use super::state::Sampler;
use super::{notes, ring, ticks};

/// Each takes one of the host's descriptors.
const MAX_TASK_CLOCKS: usize = 32;
/// A thread that has had no tick for this long gives up its perf event to one that needs it.
const IDLE_NS: u64 = 200_000_000;
/// Time for the program to install its handler for a signal that was given up to it.
const HANDOVER_NS: u64 = 1_000_000_000;
const USELESS_TICKS_BEFORE_REST: u64 = 8;

#[derive(Default)]
pub struct Timers {
    /// The user's choice, if any.
    pub chosen_signal: Option<i32>,
    signal: Option<i32>,
    /// A signal that the program is taking over, and until when it is left alone.
    given_up: Option<(i32, u64)>,
}

impl Sampler {
    pub fn arm_all(&mut self) {
        // A running watchdog checks that the signal is still ours, which saves a system call here.
        let allowed = self.active().all(|subscription| subscription.options.signals);
        let Timers { chosen_signal, signal, .. } = self.timers;
        let settled = allowed && signal.is_some() && chosen_signal.or(signal) == signal && self.watchdog.is_some();
        if !settled {
            self.choose_signal();
        }
        for index in 0..self.threads.len() {
            self.arm(self.threads[index].slot);
        }
    }

    /// Notices that the host has reset or taken the signal, and takes it back or moves to another.
    pub fn keep_signal(&mut self) {
        let before = self.timers.signal;
        self.choose_signal();
        if self.timers.signal != before {
            self.arm_all();
        }
    }

    /// Moves the timers to another signal, if they use this one, and leaves it as it was before the sampler took it.
    pub fn give_up_signal(&mut self, signal: i32) {
        if self.timers.signal == Some(signal) {
            (self.timers.signal, self.timers.given_up) = (None, Some((signal, clock::monotonic() + HANDOVER_NS)));
            if ACTIVE.get() {
                self.arm_all();
            }
        }
        tick_signal::give_back(signal);
    }

    fn choose_signal(&mut self) {
        let allowed = self.active().all(|subscription| subscription.options.signals);
        let Timers { chosen_signal, signal, given_up } = self.timers;
        let given_up = given_up.filter(|&(_, until)| clock::monotonic() < until).map(|(signal, _)| signal);
        let candidates = chosen_signal.as_ref().map_or(&tick_signal::DEFAULT_CANDIDATES[..], std::slice::from_ref);
        let mut in_order = signal.iter().filter(|current| candidates.contains(current)).chain(candidates).copied();
        let claim = |&signal: &i32| Some(signal) != given_up && tick_signal::claim(signal, ticks::on_tick);
        self.timers.signal = if allowed { in_order.find(claim) } else { None };

        let without_signals = self.timers.signal.is_none();
        if without_signals != WITHOUT_SIGNALS.get() {
            WITHOUT_SIGNALS.set(without_signals);
            ring::WAKEUP.wake();
        }
        match (without_signals, allowed) {
            (true, true) => self.note(notes::SIGNALS_TAKEN),
            (true, false) => self.note(notes::SIGNALS_OFF),
            (false, _) => {}
        }
    }

    pub fn arm(&mut self, slot: SlotId) {
        let Some(period_ns) = self.period_for(slot.tid()) else { return };
        self.tune_feeds(slot);
        let outside_calls = self.subscriptions.values().filter(|s| !s.is_watcher());
        slot.period_outside_calls_ns.set(outside_calls.filter_map(|s| s.period_for(slot.tid())).min().unwrap_or(0));
        let wants_native = self.subscriptions.values().any(|s| s.options.native && s.period_for(slot.tid()).is_some());
        if wants_native {
            self.native.get_or_insert_with(Native::open);
        }
        slot.wants_native.set(wants_native.into());
        let Some(thread) = self.threads.get_mut(&slot) else { return };
        thread.set_resting(false);
        if !thread.arm(self.timers.signal, period_ns) {
            self.note(notes::NO_TIMER);
        }
    }

    /// Stops the timers of threads that work outside watched calls, once their ticks have cost more than that does.
    pub fn rest_useless_timers(&mut self) {
        let is_useless = |slot: SlotId| slot.useless_ticks.get() >= USELESS_TICKS_BEFORE_REST && !slot.is_wanted();
        self.threads.values_mut().filter(|thread| is_useless(thread.slot)).for_each(|thread| thread.set_resting(true));
    }

    /// Gives perf events to the threads that ticks have shown to be working. Idle threads cost no descriptor.
    pub fn share_task_clocks(&mut self) {
        if !TASK_CLOCK_WANTED.take() {
            return;
        }
        for index in 0..self.threads.len() {
            let slot = self.threads[index].slot;
            if slot.wanted_task_clock_at.get() != 0 {
                self.give_task_clock(slot);
            }
        }
    }

    pub fn give_task_clock(&mut self, slot: SlotId) {
        if !self.threads.get(&slot).is_some_and(|thread| thread.could_use_task_clock()) {
            return;
        }
        if self.threads.values().filter(|thread| thread.has_task_clock()).count() >= MAX_TASK_CLOCKS {
            let idle_since = clock::monotonic().saturating_sub(IDLE_NS);
            let mut holders = self.threads.values_mut().filter(|thread| thread.has_task_clock());
            let Some(idle) = holders.find(|thread| thread.slot.wanted_task_clock_at.get() < idle_since) else { return };
            idle.close_task_clock();
        }
        let refusal = self.threads.get_mut(&slot).and_then(|thread| thread.open_task_clock().err());
        if let Some(error) = refusal.filter(|error| error.raw_os_error() != Some(libc::ESRCH)) {
            self.note(&notes::no_perf(&error));
        }
    }
}
