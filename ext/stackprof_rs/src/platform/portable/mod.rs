//! The platform that any Unix has. What only Linux can tell is `None`, and what only it can do is refused.

pub mod counters;
mod signals;

use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

pub use counters::Scope;
pub use signals::{CpuTimer, TaskClock, signal_context, tick_signal, unwind};
use stackprof_posix::Tid;
pub use stackprof_posix::thread::{on_fork, spawn_unsignalled};

pub mod clock {
    pub use stackprof_posix::clock::{monotonic, process_cpu, thread_cpu, unix, utc_stamp};

    /// No timer depends on it here. It stands for how far a CPU clock may lag.
    pub fn tick_length() -> u64 {
        10_000_000
    }

    pub fn thread_user_ticks(_: super::Tid) -> Option<u64> {
        None
    }
}

/// There is no tracer to hide it from.
pub fn unseen<T>(work: impl FnOnce() -> T) -> T {
    work()
}

pub fn is_runnable(_: Tid) -> Option<bool> {
    None
}

pub fn run_delay_ns(_: Tid) -> Option<u64> {
    None
}

pub fn resident_bytes() -> Option<u64> {
    None
}

/// A sleep that can be cut short. It looks up now and then, since a lock or a pipe would be inherited across a fork.
pub struct Wakeup(AtomicU32);

impl Wakeup {
    const LONGEST_NAP_NS: u64 = 10_000_000;

    pub const fn new() -> Self {
        Self(AtomicU32::new(0))
    }

    pub fn ticket(&self) -> u32 {
        self.0.load(Ordering::Acquire)
    }

    pub fn sleep(&self, ticket: u32, timeout_ns: u64) {
        let until = clock::monotonic().saturating_add(timeout_ns);
        while let Some(left_ns) = until.checked_sub(clock::monotonic()).filter(|_| self.ticket() == ticket) {
            std::thread::sleep(Duration::from_nanos(left_ns.min(Self::LONGEST_NAP_NS)));
        }
    }

    pub fn wake(&self) {
        self.0.fetch_add(1, Ordering::Release);
    }
}
