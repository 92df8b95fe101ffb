//! The process's one sampler, behind its lock.
//!
//! Locking: a collection takes this lock to mark, and so may the watchdog, which has no GVL. So while holding it,
//! never allocate a Ruby object, call Ruby or wait for the GVL. Signal handlers never take it.

use std::ops::Range;
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

use magnus::Ruby;
use stackprof_linux::Tid;
use stackprof_linux::sys::clock;
use stackprof_profile::OrderedMap;
use stackprof_profile::model::{LabelSet, State};
use stackprof_profile::transform::GC_SPAN;

use super::calls::Calls;
use super::flags::{ACTIVE, TIMELINE, WATCHING};
use super::memory::{Picker, Switch};
use super::native::{Capture, Native};
use super::raw_stacks::RawStacks;
use super::ring::{self, Captured, Event, Reader, Record, Stack};
use super::slots::{self, SlotId};
use super::subscription::{Phase, Subscription, Threads};
use super::timers::Timers;
use super::tracked::{Clocks, Tracked};
use super::watchdog::Watchdog;
use super::{polling, waits};
use crate::vm::thread::Living;
use crate::vm::{self, gc};

static SAMPLER: LazyLock<Mutex<Sampler>> = LazyLock::new(Mutex::default);

pub fn lock() -> MutexGuard<'static, Sampler> {
    SAMPLER.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Brings threads, timers and flags in line with what the recordings want. When none runs, nothing is left running.
pub fn reconfigure(mut sampler: MutexGuard<'static, Sampler>) {
    let is_wanted = |thread: &Tracked| !sampler.vm_exiting && sampler.period_for(thread.tid).is_some();
    let unwanted: Vec<SlotId> = sampler.threads.values().filter(|t| !is_wanted(t)).map(|t| t.slot).collect();
    for slot in &unwanted {
        sampler.threads.swap_remove(slot);
    }
    ACTIVE.set(!sampler.vm_exiting && sampler.active().next().is_some());
    TIMELINE.set(sampler.active().any(|subscription| subscription.keeps_timeline() && !subscription.is_watcher()));
    WATCHING.set(sampler.active().any(|subscription| subscription.is_watcher()));
    if ACTIVE.get() {
        return sampler.arm_all();
    }
    sampler.drain();
    if sampler.namers == 0 {
        sampler.raw = RawStacks::default();
    }
    let watchdog = sampler.watchdog.take();
    drop(sampler);
    watchdog.into_iter().for_each(Watchdog::stop);
}

#[derive(Default)]
pub struct Sampler {
    pub subscriptions: OrderedMap<u64, Subscription>,
    pub threads: OrderedMap<SlotId, Tracked>,
    pub calls: Calls,
    pub picker: Picker,
    pub switch: Switch,
    pub raw: RawStacks,
    /// When `raw` was last emptied.
    pub raw_since: u64,
    /// Threads that hold raw ids while they name frames. `raw` must not be emptied under them.
    pub namers: usize,
    /// The postponed job should empty `raw`.
    pub release_wanted: bool,
    pub timers: Timers,
    pub reader: Option<Reader>,
    pub native: Option<Native>,
    pub watchdog: Option<Watchdog>,
    /// The sampling period for which the watchdog chose its present sleep.
    pub watchdog_period_ns: u64,
    pub pid: u32,
    /// Set in a forked child until it has made the sampler its own: the forking thread's id in the parent.
    pub forked_from: Option<Tid>,
    /// Under M:N threads, only the main thread has a native thread, and so timers, of its own.
    pub only_sampled_tid: Option<Tid>,
    pub has_early_yjit: bool,
    pub vm_exiting: bool,
}

impl Sampler {
    pub fn active(&mut self) -> impl Iterator<Item = &mut Subscription> {
        self.subscriptions.values_mut().filter(|subscription| subscription.phase != Phase::Stopped)
    }

    pub fn note(&mut self, note: &str) {
        self.active().for_each(|subscription| subscription.recorder.note(note));
    }

    /// The shortest period at which any recording wants the thread sampled.
    pub fn period_for(&self, tid: Tid) -> Option<u64> {
        self.subscriptions.values().filter_map(|subscription| subscription.period_for(tid)).min()
    }

    pub fn shortest_period_ns(&mut self) -> u64 {
        self.active().map(|subscription| subscription.period_ns).min().unwrap_or(u64::MAX)
    }

    pub fn follows_all_threads(&self) -> bool {
        self.subscriptions.values().any(|s| s.phase == Phase::Running && s.options.threads == Threads::All)
    }

    /// Begins to sample a thread, if any recording wants it. The caller holds the GVL.
    pub fn track(&mut self, ruby: &Ruby, living: &Living) {
        let known = SlotId::of_tid(living.tid).is_some();
        let shares_its_timers = self.only_sampled_tid.is_some_and(|tid| tid != living.tid);
        if known || shares_its_timers || self.vm_exiting || self.period_for(living.tid).is_none() {
            return;
        }
        let labels = vm::thread::labels(ruby, living.thread);
        let Some(mut thread) = Tracked::new(living, labels, living.tid == slots::own_tid()) else {
            return self.active().for_each(|subscription| subscription.recorder.lose("threads_not_tracked", 1));
        };
        let (slot, clocks) = (thread.slot, thread.clocks(clock::monotonic()));
        self.subscriptions.values_mut().for_each(|subscription| subscription.join(living.tid, clocks));
        self.threads.insert(slot, thread);
        self.arm(slot);
    }

    /// Bills a thread that has ended to its recordings, and lets go of it.
    pub fn retire(&mut self, slot: SlotId) {
        self.drain();
        self.drain_feeds_of(slot, slot.scope.get(), Some(clock::monotonic()));
        if let Some(mut thread) = self.threads.swap_remove(&slot) {
            let clocks = thread.clocks(clock::monotonic());
            self.subscriptions.values_mut().for_each(|subscription| subscription.part(&thread, clocks));
        }
    }

    /// Moves every queued record into the recordings that want it. Needs no GVL.
    pub fn drain(&mut self) {
        while let Some((record, unchanged)) = self.reader.as_mut().and_then(Reader::next) {
            let native = self.native.as_mut().filter(|_| record.captured == Captured::Yes);
            let capture = native.and_then(|native| native.inbox.take(record.end_ns));
            self.store(&record, unchanged, capture.as_deref());
            if let Some((native, capture)) = self.native.as_mut().zip(capture) {
                native.inbox.give_back(capture);
            }
        }
        if ring::DROPPED.get() > 0 {
            let dropped = ring::DROPPED.replace(0);
            self.active().for_each(|subscription| subscription.recorder.lose(Stack::LostToFullRing.loss(), dropped));
        }
    }

    fn store(&mut self, record: &Record, unchanged: usize, capture: Option<&Capture>) {
        let thread = self.threads.get_mut(&record.slot).filter(|thread| thread.slot.serial.get() == record.serial);
        let (Some(thread), Some(reader)) = (thread, &self.reader) else {
            if record.stack == Stack::Walked {
                self.raw.skip(unchanged);
            }
            return;
        };
        let tid = thread.tid;
        if record.event == Event::GcPause {
            let start_ns = record.end_ns - record.weight_ns;
            return self.add_span(tid, record.scope, GC_SPAN, start_ns..record.end_ns, &LabelSet::new());
        }

        let last = &mut thread.last_stacks[record.state as usize];
        let wants = |s: &Subscription| s.phase == Phase::Running && record.event != Event::Away && s.has_member(tid);
        // The samples of a fast call end here, before they grow any table.
        if !(self.subscriptions.values().any(wants) || self.calls.cover(record) || record.event == Event::Bookmark) {
            if record.stack == Stack::Walked {
                *last = None;
                self.raw.skip(unchanged);
            }
            return;
        }
        let stack = match record.stack {
            Stack::Walked => Some(*last.insert(self.raw.intern(reader.frames(), unchanged))),
            Stack::AsBefore => *last,
            _ => None,
        };
        let loss = stack.is_none().then(|| record.stack.loss());
        let stack = stack.unwrap_or_else(|| self.raw.lost());
        let stack = if record.state == State::Gc { self.raw.with_gc_leaf(stack) } else { stack };
        let labels = self.raw.labels.intern(record.labels, None);
        let mixed = capture.filter(|_| loss.is_none()).map_or(stack, |it| self.with_native_frames(stack, it));
        let mixed_loss = loss.or((record.captured == Captured::NoRoom).then_some(Captured::LOSS));
        let seen_by = |s: &Subscription| if s.options.native { (mixed, mixed_loss) } else { (stack, loss) };
        for subscription in self.subscriptions.values_mut().filter(|s| wants(s)) {
            let (stack, loss) = seen_by(subscription);
            subscription.offer(tid, record, stack, labels, loss);
        }
        self.calls.offer(&self.subscriptions, record, labels, seen_by);
    }

    pub fn add_span(&mut self, tid: Tid, scope: u64, kind: &str, time: Range<u64>, attributes: &LabelSet) {
        self.active().for_each(|subscription| subscription.offer_span(tid, kind, time.start, time.end, attributes));
        self.calls.offer_span(&self.subscriptions, |_| true, scope, kind, time, attributes);
    }

    /// Records the wait that another thread is still in. The caller holds the GVL.
    pub fn catch_up(thread: &mut Tracked, now: u64) {
        if thread.tid == slots::own_tid() || thread.slot.has_ended() {
            return;
        }
        if vm::HAS_GVL_HOOKS { waits::record_so_far(thread.slot, now) } else { polling::poll_for_wait(thread, now) }
    }

    /// Records the waits that are still going on, then runs `work` on a subscription with every thread's clocks.
    /// The caller holds the GVL.
    pub fn with_clocks<T>(
        &mut self,
        id: u64,
        work: impl FnOnce(&mut Subscription, &[(&Tracked, Clocks)], u64) -> T,
    ) -> Option<T> {
        let now = clock::monotonic();
        if !self.subscriptions.get(&id)?.kernel.is_empty() {
            self.drain_feeds(Some(now));
        }
        let subscription = self.subscriptions.get(&id)?;
        let (phase, threads) = (subscription.phase, subscription.options.threads);
        let mut readings = Vec::new();
        for index in 0..self.threads.len() {
            let thread = &mut self.threads[index];
            if phase == Phase::Stopped || ![Threads::All, Threads::Only(thread.tid)].contains(&threads) {
                continue;
            }
            if phase == Phase::Running {
                Self::catch_up(thread, now);
            }
            thread.read_preemption();
            readings.push((index, thread.clocks(now)));
            self.drain();
        }
        let readings: Vec<_> = readings.into_iter().map(|(index, clocks)| (&self.threads[index], clocks)).collect();
        Some(work(self.subscriptions.get_mut(&id)?, &readings, now))
    }

    pub fn mark(&mut self, collector: &gc::Collector) {
        if !vm::HAS_GVL_HOOKS {
            self.threads.values().filter(|thread| thread.tid != slots::own_tid()).for_each(polling::bookmark_stack);
        }
        // Waits for a walk that began before this collection did.
        drop(ring::lock());
        self.drain();
        self.raw.labels.measure(collector);
        if self.namers == 0 {
            self.raw.labels.let_go_of_young(collector);
        }
        self.raw.pin_young(collector);
        for thread in self.threads.values() {
            collector.pin(thread.slot.thread());
            collector.pin(vm::Object(thread.slot.labels.get() as usize));
        }
    }
}
