//! A timer that signals one thread on the scheduler ticks that find it running. An idle thread is never signalled.

use std::io;
use std::sync::OnceLock;

use stackprof_posix::clock::{monotonic, timespec};

use super::clock::CpuClock;
use super::{check, process, tick_signal};
use crate::Tid;

#[derive(Debug)]
pub struct CpuTimer {
    /// A `timer_t`.
    id: usize,
    owner: u32,
    interval_ns: u64,
}

impl CpuTimer {
    /// Once running, it fires on the first tick after each `interval_ns`, which must be from 1 µs to 16 s.
    pub fn new(tid: Tid, signal: i32, interval_ns: u64) -> io::Result<Self> {
        Self::with_cookie(tid, signal, interval_ns / 1000, tick_signal::timer_cookie(interval_ns / 1000))
    }

    /// One that is running, and fires on every tick with `Source::Summons`. A plain signal could fail a system call.
    pub fn summoning(tid: Tid, signal: i32) -> io::Result<Self> {
        const LESS_THAN_A_TICK_US: u64 = 100;
        let timer = Self::with_cookie(tid, signal, LESS_THAN_A_TICK_US, tick_signal::timer_cookie(0))?;
        timer.set_running(true).map(|()| timer)
    }

    fn with_cookie(tid: Tid, signal: i32, interval_us: u64, cookie: usize) -> io::Result<Self> {
        let clock = if Self::sees_kernel_time() { CpuClock::Ticks } else { CpuClock::UserTicks };
        // SAFETY: all zeros is a valid `sigevent`.
        let mut event: libc::sigevent = unsafe { std::mem::zeroed() };
        event.sigev_notify = libc::SIGEV_THREAD_ID;
        event.sigev_signo = signal;
        event.sigev_notify_thread_id = tid;
        event.sigev_value.sival_ptr = cookie as *mut _;
        let mut id = std::ptr::null_mut();
        // SAFETY: both pointers are valid for the call.
        check(unsafe { libc::timer_create(clock.id(tid), &mut event, &mut id) })?;
        Ok(Self { id: id as usize, owner: std::process::id(), interval_ns: interval_us * 1000 })
    }

    /// Only in the process that made it. It starts at a random phase, so that a short run has its fair chance of a tick.
    pub fn set_running(&self, running: bool) -> io::Result<()> {
        let phase_ns = || fastrand::Rng::with_seed(monotonic()).u64(1..=self.interval_ns);
        let first_ns = if running { phase_ns() } else { 0 };
        let schedule = libc::itimerspec { it_interval: timespec(self.interval_ns), it_value: timespec(first_ns) };
        // SAFETY: the timer lives as long as `self`.
        check(unsafe { libc::timer_settime(self.id as libc::timer_t, 0, &schedule, std::ptr::null_mut()) }).map(drop)
    }

    /// Kernels with `POSIX_CPU_TIMERS_TASK_WORK` raise the signal on the way back to user mode. Older ones raise it
    /// at once, which would fail a system call that is about to block with EINTR, so there only user ticks count.
    pub fn sees_kernel_time() -> bool {
        static ANSWER: OnceLock<bool> = OnceLock::new();
        let since = if cfg!(target_arch = "x86_64") { (5, 10) } else { (5, 16) };
        *ANSWER.get_or_init(|| process::kernel_version().is_some_and(|version| version >= since))
    }
}

impl Drop for CpuTimer {
    fn drop(&mut self) {
        // A forked child has none of its parent's timers, and the id may by now be one of its own.
        if self.owner == std::process::id() {
            // SAFETY: this process made the timer and has not deleted it.
            unsafe { libc::timer_delete(self.id as libc::timer_t) };
        }
    }
}
