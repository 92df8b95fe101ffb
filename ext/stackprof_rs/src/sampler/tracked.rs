//! A thread that is being sampled: its slot, its timers and its clocks.

use stackprof_linux::sys::{CpuTimer, TaskClock, clock};
use stackprof_linux::{Tid, procfs};
use stackprof_profile::model::{StackId, State};
use stackprof_profile::recorder::Thinner;

use super::flags::KERNEL_TICK_NS;
use super::kernel::Feed;
use super::slots::SlotId;
use super::{ticks, waits};
use crate::vm::thread::Living;
use crate::vm::{self, Object};

/// One reading of a thread's clocks.
#[derive(Clone, Copy, Debug, Default)]
pub struct Clocks {
    pub wall_ns: u64,
    pub cpu_ns: u64,
    pub preempted_ns: u64,
}

/// The signal and the period that timers were made for.
type Arming = (i32, u64);

pub struct Tracked {
    pub slot: SlotId,
    pub tid: Tid,
    pub name: Option<String>,
    /// The raw stack of the last record in each state.
    pub last_stacks: [Option<StackId>; State::ALL.len()],
    /// The clocks at the last poll.
    pub polled: Clocks,
    /// That poll found it waiting.
    pub was_waiting: bool,
    pub feeds: Vec<Feed>,
    latest: Clocks,
    armed: Option<Arming>,
    cpu_timer: Option<CpuTimer>,
    task_clock: Option<TaskClock>,
    task_clock_refused: bool,
    /// Its timers are stopped until its next watched call.
    resting: bool,
}

impl Tracked {
    /// `None` if the thread is gone or every slot is taken.
    pub fn new(living: &Living, labels: Object, holds_gvl: bool) -> Option<Self> {
        let (now, cpu_ns) = (clock::monotonic(), clock::thread_cpu(living.tid)?);
        let slot = SlotId::claim(living.tid, living.thread, |slot| {
            slot.labels.set(labels.0 as u64);
            slot.gvl_token.set(vm::gvl::token_of(living.thread) as u64);
            slot.period_ns.set(KERNEL_TICK_NS.get());
            slot.sampled_cpu_ns.set(cpu_ns);
            if vm::HAS_GVL_HOOKS && !holds_gvl {
                slot.released_at.set(now);
                slot.wanted_at.set(if living.wants_gvl { now } else { 0 });
            }
            for (thinner, seed) in [&slot.tick_thinner, &slot.blocked_thinner, &slot.gvl_wait_thinner].iter().zip(now..)
            {
                thinner.set(Thinner::new(seed).to_bits());
            }
            waits::start_counting(slot, now, cpu_ns);
        })?;
        if holds_gvl {
            waits::now_holds_gvl(slot, now);
        }
        let clocks = Clocks { wall_ns: now, cpu_ns, preempted_ns: 0 };
        let mut tracked = Self {
            slot,
            tid: living.tid,
            name: None,
            last_stacks: Default::default(),
            polled: clocks,
            was_waiting: false,
            feeds: Vec::new(),
            latest: clocks,
            armed: None,
            cpu_timer: None,
            task_clock: None,
            task_clock_refused: false,
            resting: false,
        };
        tracked.read_preemption();
        Some(tracked)
    }

    /// The clocks at `now`, or when the thread ended. Notices a thread that has vanished without a word.
    pub fn clocks(&mut self, now: u64) -> Clocks {
        let cpu = if self.slot.has_ended() { None } else { self.slot.cpu_ns() };
        if cpu.is_none() {
            waits::end(self.slot);
        }
        self.latest.wall_ns = if cpu.is_some() { now } else { self.slot.ended_at.get().min(now) };
        self.latest.cpu_ns = cpu.unwrap_or(self.slot.cpu_at_end_ns.get()).max(self.latest.cpu_ns);
        self.latest
    }

    /// Where no hook measures waits, the time without a CPU is needed to tell them from preemption.
    pub fn read_preemption(&mut self) {
        if !vm::HAS_GVL_HOOKS && !self.slot.has_ended() {
            self.latest.preempted_ns = procfs::run_delay_ns(self.tid).unwrap_or(self.latest.preempted_ns);
            self.slot.preempted_ns.set(self.latest.preempted_ns);
        }
    }

    /// Returns false if the kernel refused a timer.
    pub fn arm(&mut self, signal: Option<i32>, period_ns: u64) -> bool {
        self.slot.period_ns.set(period_ns);
        let wanted = signal.filter(|_| !self.slot.has_ended()).map(|signal| (signal, period_ns));
        if wanted == self.armed {
            return true;
        }
        self.disarm();
        self.armed = wanted;
        self.slot.sampled_cpu_ns.set(clock::thread_cpu(self.tid).unwrap_or(0));
        let Some((signal, _)) = wanted else { return true };
        // The timer fires more often than asked and the handler skips at random, so it cannot fall in step with work.
        let tick = KERNEL_TICK_NS.get();
        let interval = if period_ns / 4 < tick { tick / 8 } else { period_ns / 4 };
        self.cpu_timer = CpuTimer::start(self.tid, signal, interval).ok();
        self.cpu_timer.is_some() || clock::thread_cpu(self.tid).is_none()
    }

    /// Must come soon after a thread ends: Ruby then frees its signal stack, and a tick would write on freed memory.
    pub fn disarm(&mut self) {
        self.close_task_clock();
        (self.armed, self.cpu_timer, self.task_clock_refused, self.resting) = (None, None, false, false);
    }

    pub fn set_resting(&mut self, resting: bool) {
        self.slot.useless_ticks.set(0);
        if std::mem::replace(&mut self.resting, resting) != resting {
            self.set_ticking(true);
        }
    }

    /// A resting thread does not tick in any case.
    pub fn set_ticking(&self, ticking: bool) {
        let ticking = ticking && !self.resting;
        self.cpu_timer.iter().for_each(|timer| drop(timer.set_running(ticking)));
        self.task_clock.iter().for_each(|task_clock| drop(task_clock.set_running(ticking)));
    }

    pub fn has_task_clock(&self) -> bool {
        self.task_clock.is_some()
    }

    pub fn could_use_task_clock(&self) -> bool {
        let too_fast = self.armed.is_some_and(|(_, period_ns)| ticks::needs_task_clock(period_ns));
        too_fast && !self.resting && self.task_clock.is_none() && !self.task_clock_refused
    }

    /// For a rate that the CPU timer is too slow for.
    pub fn open_task_clock(&mut self) -> std::io::Result<()> {
        let Some((signal, period_ns)) = self.armed else { return Ok(()) };
        let opened = TaskClock::start(self.tid, signal, ticks::task_clock_period(period_ns));
        self.task_clock_refused = opened.is_err();
        self.task_clock = Some(opened?);
        self.slot.user_ticks_ns.set(clock::thread_user_ticks(self.tid).unwrap_or(0));
        self.slot.has_task_clock.set(1);
        Ok(())
    }

    pub fn close_task_clock(&mut self) {
        self.slot.has_task_clock.set(0);
        self.slot.wanted_task_clock_at.set(0);
        self.task_clock = None;
    }

    pub fn forget_task_clock_if_closed(&mut self) {
        if self.task_clock.as_ref().is_some_and(|task_clock| !task_clock.is_open()) {
            self.close_task_clock();
        }
    }
}

impl Drop for Tracked {
    fn drop(&mut self) {
        self.disarm();
        self.slot.vacate();
    }
}
