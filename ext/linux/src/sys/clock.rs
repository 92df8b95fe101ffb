//! Clocks, in nanoseconds. Safe in a signal handler.

pub use stackprof_posix::clock::{monotonic, process_cpu, thread_cpu, unix, utc_stamp};
use stackprof_posix::clock::{nanoseconds, read, timespec};

use crate::Tid;

/// The coarse CPU clocks that the kernel keeps for each thread.
#[derive(Clone, Copy)]
pub(super) enum CpuClock {
    /// Scheduler ticks that found the thread running.
    Ticks = 0,
    /// Those that found it in user mode.
    UserTicks = 1,
}

impl CpuClock {
    /// The kernel's `MAKE_THREAD_CPUCLOCK`. Thread 0 is the caller.
    pub(super) fn id(self, tid: Tid) -> libc::clockid_t {
        const PER_THREAD: libc::clockid_t = 4;
        (!tid << 3) | PER_THREAD | self as libc::clockid_t
    }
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
