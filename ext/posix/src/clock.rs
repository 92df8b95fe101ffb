//! Clocks, in nanoseconds. Safe in a signal handler.

pub use crate::thread_ids::thread_cpu;

const NS_PER_SECOND: u64 = 1_000_000_000;

pub fn timespec(ns: u64) -> libc::timespec {
    libc::timespec { tv_sec: (ns / NS_PER_SECOND) as _, tv_nsec: (ns % NS_PER_SECOND) as _ }
}

pub fn nanoseconds(time: libc::timespec) -> u64 {
    (time.tv_sec as u64).wrapping_mul(NS_PER_SECOND).wrapping_add(time.tv_nsec as u64)
}

#[inline]
pub fn read(clock: libc::clockid_t) -> Option<u64> {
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
