//! One thread's timers. They run at the rate that is asked for, so that each signal is a sample.
//!
//! A thread has up to two tickers, of which one runs: the base ticker for its recordings, and a faster one for calls
//! that are sampled in detail. A call never stops the faster one, since the next would have to start it again. The
//! worker does, once its ticks have gone spare for a while.

use std::io;

use crate::platform::{CpuTimer, TaskClock, Tid, clock};
use crate::sampler::capture::flags::KERNEL_TICK_NS;
use crate::sampler::capture::{SlotId, ticks};

/// About as many ticks as it costs to stop a timer and start it again.
const SPARE_TICKS_BEFORE_SLOWING: u64 = 8;

struct Ticker {
    period_ns: u64,
    /// `None` if the kernel refused.
    cpu_timer: Option<CpuTimer>,
    /// For a rate that the CPU timer is too slow for.
    task_clock: Option<TaskClock>,
    task_clock_refused: bool,
}

impl Ticker {
    fn stopped(tid: Tid, signal: i32, period_ns: u64) -> Self {
        let cpu_timer = CpuTimer::new(tid, signal, timer_interval(period_ns, KERNEL_TICK_NS.get())).ok();
        Self { period_ns, cpu_timer, task_clock: None, task_clock_refused: false }
    }

    fn set_running(&self, running: bool) {
        if let Some(timer) = &self.cpu_timer {
            drop(timer.set_running(running));
        }
        if let Some(task_clock) = &self.task_clock {
            drop(task_clock.set_running(running));
        }
    }
}

/// A CPU timer fires on the first kernel tick after each interval. That is a little longer than the period, so that it
/// drifts across work which repeats at the asked rate. For a period of one tick or less, it fires on every tick.
fn timer_interval(period_ns: u64, tick_ns: u64) -> u64 {
    if period_ns <= tick_ns + tick_ns / 32 { tick_ns / 8 } else { period_ns + period_ns / 257 }
}

pub struct Timers {
    slot: SlotId,
    tid: Tid,
    signal: Option<i32>,
    base: Option<Ticker>,
    detail: Option<Ticker>,
    is_in_detail: bool,
    summons: Option<CpuTimer>,
}

impl Timers {
    pub(super) fn new(slot: SlotId, tid: Tid) -> Self {
        Self { slot, tid, signal: None, base: None, detail: None, is_in_detail: false, summons: None }
    }

    fn running(&self) -> Option<&Ticker> {
        if self.is_in_detail { self.detail.as_ref() } else { self.base.as_ref() }
    }

    /// Whether the kernel has refused a timer for a thread that is alive.
    pub fn was_refused(&self) -> bool {
        self.running().is_some_and(|ticker| ticker.cpu_timer.is_none()) && clock::thread_cpu(self.tid).is_some()
    }

    /// Stops the running ticker, lets `change` work, and starts whichever is to run then.
    fn switch(&mut self, change: impl FnOnce(&mut Self)) {
        self.set_ticking(false);
        change(self);
        self.tell_slot();
        self.set_ticking(true);
    }

    fn tell_slot(&self) {
        let has_task_clock = self.running().is_some_and(|ticker| ticker.task_clock.is_some());
        let user_ticks_ns = has_task_clock.then(|| clock::thread_user_ticks(self.tid).unwrap_or(0));
        self.slot.set_timers(self.running().map_or(0, |ticker| ticker.period_ns), user_ticks_ns);
    }

    /// Makes the base ticker what the thread's recordings want. Without `has_calls`, the other one goes.
    pub fn arm(&mut self, signal: Option<i32>, base_period_ns: Option<u64>, has_calls: bool) {
        let signal = signal.filter(|_| !self.slot.has_ended());
        let period_of = |ticker: &Option<Ticker>| ticker.as_ref().map(|ticker| ticker.period_ns);
        let keeps_base = signal == self.signal && signal.and(base_period_ns) == period_of(&self.base);
        if keeps_base && (has_calls || self.detail.is_none()) {
            return;
        }
        let detail_period_ns = period_of(&self.detail).filter(|_| has_calls && self.is_in_detail);
        self.slot.skip_cpu_until(clock::thread_cpu(self.tid).unwrap_or(0));
        self.switch(|timers| {
            if !keeps_base {
                timers.base = signal.zip(base_period_ns).map(|(signal, ns)| Ticker::stopped(timers.tid, signal, ns));
            }
            timers.detail = timers.detail.take().filter(|_| has_calls && signal == timers.signal);
            (timers.signal, timers.is_in_detail) = (signal, false);
        });
        if let Some(period_ns) = detail_period_ns {
            self.speed_up(period_ns);
        }
    }

    /// Must come soon after a thread ends: Ruby then frees its signal stack, and a tick would write on freed memory.
    pub fn disarm(&mut self) {
        (self.signal, self.base, self.detail, self.is_in_detail) = (None, None, None, false);
        self.summons = None;
        self.tell_slot();
    }

    /// Has the thread say where it is whenever it is on a CPU, by this signal. `None` ends that.
    pub fn summon(&mut self, signal: Option<i32>) {
        let signal = signal.filter(|_| !self.slot.has_ended());
        self.summons = signal.and_then(|it| self.summons.take().or_else(|| CpuTimer::summoning(self.tid, it).ok()));
    }

    /// Ticks at least once in `period_ns` from now on. Returns whether that changed the timers.
    #[inline]
    pub fn speed_up(&mut self, period_ns: u64) -> bool {
        self.slot.forget_spare_ticks();
        let is_fast_enough = self.running().is_some_and(|ticker| ticker.period_ns <= period_ns);
        let Some(signal) = self.signal.filter(|_| !is_fast_enough) else { return false };
        self.switch(|timers| {
            let kept = timers.detail.take().filter(|ticker| ticker.period_ns == period_ns);
            timers.detail = Some(kept.unwrap_or_else(|| Ticker::stopped(timers.tid, signal, period_ns)));
            timers.is_in_detail = true;
        });
        true
    }

    pub fn slow_down_if_spare(&mut self) {
        if self.is_in_detail && !self.slot.is_in_detail() && self.slot.spare_ticks() >= SPARE_TICKS_BEFORE_SLOWING {
            self.switch(|timers| timers.is_in_detail = false);
        }
    }

    pub fn set_ticking(&self, ticking: bool) {
        if let Some(ticker) = self.running() {
            ticker.set_running(ticking);
        }
        if let Some(summons) = &self.summons {
            drop(summons.set_running(ticking));
        }
    }

    pub(super) fn task_clocks(&self) -> usize {
        self.base.iter().chain(&self.detail).filter(|ticker| ticker.task_clock.is_some()).count()
    }

    pub(super) fn could_use_task_clock(&self) -> bool {
        let lacks_one = |ticker: &&Ticker| ticker.task_clock.is_none() && !ticker.task_clock_refused;
        self.running().filter(lacks_one).is_some_and(|ticker| ticks::needs_task_clock(ticker.period_ns))
    }

    pub(super) fn open_task_clock(&mut self) -> io::Result<()> {
        let running = if self.is_in_detail { &mut self.detail } else { &mut self.base };
        let Some((signal, ticker)) = self.signal.zip(running.as_mut()) else { return Ok(()) };
        let opened = TaskClock::start(self.tid, signal, ticks::task_clock_period(ticker.period_ns));
        ticker.task_clock_refused = opened.is_err();
        ticker.task_clock = Some(opened?);
        self.tell_slot();
        Ok(())
    }

    pub fn close_task_clocks(&mut self, chosen: impl Fn(&TaskClock) -> bool) {
        let tickers = self.base.iter_mut().chain(&mut self.detail);
        if tickers.filter_map(|ticker| ticker.task_clock.take_if(|task_clock| chosen(task_clock))).count() > 0 {
            self.tell_slot();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_timer_fires_once_a_period_unless_the_kernel_ticks_no_faster() {
        const MS: u64 = 1_000_000;
        assert!((10 * MS + 1..10 * MS + MS / 10).contains(&timer_interval(10 * MS, 4 * MS)));
        assert!([MS, 4 * MS].iter().all(|&period| timer_interval(period, 4 * MS) < 4 * MS));
    }
}
