//! A thread that is being sampled: its slot, its timers and its clocks.

use stackprof_profile::model::{StackId, State};

use super::feed::Feed;
use super::timers::Timers;
use crate::platform::{self, Tid, clock};
use crate::sampler::capture::waits::{self, Standing};
use crate::sampler::capture::{SlotId, own_tid};
use crate::vm::thread::Living;
use crate::vm::{self, Object};

/// One reading of a thread's clocks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Clocks {
    pub wall_ns: u64,
    pub cpu_ns: u64,
    pub preempted_ns: u64,
}

pub struct SampledThread {
    slot: SlotId,
    tid: Tid,
    name: Option<String>,
    timers: Timers,
    feeds: Vec<Feed>,
    latest: Clocks,
    /// The raw stack of the last record in each state.
    last_stacks: [Option<StackId>; State::ALL.len()],
    /// The clocks at the last poll.
    pub(super) polled: Clocks,
    /// The last poll found the thread waiting.
    pub(super) was_waiting: bool,
    /// One of the gem's own Ruby threads, asleep until the program runs again.
    is_parked: bool,
    /// When its CPU clock was last found to have moved.
    ran_at: u64,
    /// The thread's answer to the last look: a state, a raw stack and its request.
    look: Option<(State, StackId, u64)>,
}

impl SampledThread {
    /// `None` if the thread is gone or every slot is taken.
    pub fn new(living: &Living, labels: Object, request: u64) -> Option<Self> {
        let (now, cpu_ns, tid) = (clock::monotonic(), clock::thread_cpu(living.tid)?, living.tid);
        let away = if living.wants_gvl { Standing::WantsGvl } else { Standing::Away };
        let slot = SlotId::claim(tid, living.thread, |slot| {
            slot.set_labels(labels, request);
            slot.skip_cpu_until(cpu_ns);
            waits::begin(slot, if tid == own_tid() { Standing::HoldsGvl } else { away }, now, cpu_ns);
        })?;
        let clocks = Clocks { wall_ns: now, cpu_ns, preempted_ns: 0 };
        let mut thread = Self {
            slot,
            tid,
            name: None,
            timers: Timers::new(slot, tid),
            feeds: Vec::new(),
            latest: clocks,
            last_stacks: Default::default(),
            polled: clocks,
            was_waiting: false,
            is_parked: false,
            ran_at: now,
            look: None,
        };
        thread.read_preemption();
        Some(thread)
    }

    pub fn slot(&self) -> SlotId {
        self.slot
    }

    pub fn tid(&self) -> Tid {
        self.tid
    }

    pub fn name(&self) -> Option<&str> {
        self.name.as_deref()
    }

    pub fn set_name(&mut self, name: Option<String>) {
        self.name = name;
    }

    pub fn timers(&mut self) -> &mut Timers {
        &mut self.timers
    }

    pub fn feeds(&mut self) -> &mut Vec<Feed> {
        &mut self.feeds
    }

    /// As far as the hooks, or else the last poll, can tell.
    pub fn is_waiting(&self) -> bool {
        self.was_waiting || self.slot.holds_gvl_since().is_none()
    }

    pub fn is_parked(&self) -> bool {
        self.is_parked
    }

    pub fn set_parked(&mut self, is_parked: bool) {
        self.is_parked = is_parked;
    }

    pub fn last_stack(&mut self, state: State) -> &mut Option<StackId> {
        &mut self.last_stacks[state as usize]
    }

    pub fn forget_stacks(&mut self) {
        (self.last_stacks, self.look) = Default::default();
    }

    pub fn look(&mut self) -> &mut Option<(State, StackId, u64)> {
        &mut self.look
    }

    /// Since when at the latest it has not been on a CPU, as far as readings of its clocks can tell.
    pub fn still_since(&mut self, now: u64) -> u64 {
        self.clocks(now);
        self.ran_at
    }

    /// The clocks at `now`, or when the thread ended. Notices a thread that has vanished without a word.
    pub fn clocks(&mut self, now: u64) -> Clocks {
        let cpu = if self.slot.has_ended() { None } else { self.slot.cpu_ns() };
        if cpu.is_none() {
            waits::end(self.slot);
        }
        let (wall_ns, cpu_ns) = cpu.map(|cpu_ns| (now, cpu_ns)).or(self.slot.end()).unwrap_or((now, 0));
        if cpu_ns > self.latest.cpu_ns {
            self.ran_at = now;
        }
        (self.latest.wall_ns, self.latest.cpu_ns) = (wall_ns.min(now), cpu_ns.max(self.latest.cpu_ns));
        self.latest
    }

    /// Where no hook measures waits, the time without a CPU is needed to tell them from preemption.
    fn needs_preemption(&self) -> bool {
        !vm::HAS_GVL_HOOKS && !self.slot.has_ended()
    }

    pub fn may_have_been_preempted(&self) -> bool {
        self.needs_preemption() && !self.was_waiting
    }

    /// Reads `/proc`, so the worker does that part by itself, without the lock.
    pub fn read_preemption(&mut self) {
        if let Some(ns) = self.needs_preemption().then(|| platform::run_delay_ns(self.tid)).flatten() {
            self.set_preemption(ns);
        }
    }

    pub fn set_preemption(&mut self, run_delay_ns: u64) {
        self.latest.preempted_ns = self.latest.preempted_ns.max(run_delay_ns);
        self.slot.set_preempted_ns(self.latest.preempted_ns);
    }
}

impl Drop for SampledThread {
    fn drop(&mut self) {
        self.timers.disarm();
        self.slot.vacate();
    }
}
