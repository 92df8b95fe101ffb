//! Clocks, in nanoseconds. Safe in a signal handler.

use crate::Tid;

const NS_PER_SECOND: u64 = 1_000_000_000;

/// The CPU clocks that the kernel keeps for each thread.
#[derive(Clone, Copy)]
pub(super) enum CpuClock {
    /// Scheduler ticks that found the thread running.
    Ticks = 0,
    /// Those that found it in user mode.
    UserTicks = 1,
    Exact = 2,
}

impl CpuClock {
    /// The kernel's `MAKE_THREAD_CPUCLOCK`. Thread 0 is the caller.
    pub(super) fn id(self, tid: Tid) -> libc::clockid_t {
        const PER_THREAD: libc::clockid_t = 4;
        (!tid << 3) | PER_THREAD | self as libc::clockid_t
    }
}

pub(super) fn timespec(ns: u64) -> libc::timespec {
    libc::timespec { tv_sec: (ns / NS_PER_SECOND) as _, tv_nsec: (ns % NS_PER_SECOND) as _ }
}

fn nanoseconds(time: libc::timespec) -> u64 {
    (time.tv_sec as u64).wrapping_mul(NS_PER_SECOND).wrapping_add(time.tv_nsec as u64)
}

#[inline]
fn read(clock: libc::clockid_t) -> Option<u64> {
    let mut time = timespec(0);
    // SAFETY: `time` is valid for writing.
    (unsafe { libc::clock_gettime(clock, &mut time) } == 0).then(|| nanoseconds(time))
}

#[inline]
pub fn monotonic() -> u64 {
    read(libc::CLOCK_MONOTONIC).unwrap_or(0)
}

pub fn unix() -> i64 {
    read(libc::CLOCK_REALTIME).unwrap_or(0) as i64
}

pub fn process_cpu() -> Option<u64> {
    read(libc::CLOCK_PROCESS_CPUTIME_ID)
}

/// `None` once the thread is gone.
pub fn thread_cpu(tid: Tid) -> Option<u64> {
    read(CpuClock::Exact.id(tid))
}

/// Advances by whole ticks, in step with the clock of a `CpuTimer`.
pub fn thread_user_ticks(tid: Tid) -> Option<u64> {
    read(CpuClock::UserTicks.id(tid))
}

/// The time between scheduler ticks, 1/HZ: no CPU timer fires more often.
pub fn tick_length() -> u64 {
    const AT_250_HZ: u64 = 4_000_000;
    let mut time = timespec(0);
    // SAFETY: `time` is valid for writing.
    let known = unsafe { libc::clock_getres(libc::CLOCK_MONOTONIC_COARSE, &mut time) } == 0;
    Some(nanoseconds(time)).filter(|&ns| known && ns >= 100_000).unwrap_or(AT_250_HZ)
}

/// Such as `20250601T140500`. Unlike the rest, not for signal handlers.
pub fn utc_stamp(unix_seconds: i64) -> String {
    // SAFETY: all zeros is a valid `tm`, and both pointers are to locals.
    let libc::tm { tm_year, tm_mon, tm_mday, tm_hour, tm_min, tm_sec, .. } = unsafe {
        let mut time = std::mem::zeroed();
        libc::gmtime_r(&(unix_seconds as _), &mut time);
        time
    };
    format!("{:04}{:02}{tm_mday:02}T{tm_hour:02}{tm_min:02}{tm_sec:02}", tm_year + 1900, tm_mon + 1)
}
