//! A sleep that a signal handler can cut short, with no descriptor and no lock to inherit across a fork.

use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use rustix::thread::futex::{self, Flags, Timespec};

#[derive(Default)]
pub struct Wakeup {
    calls: AtomicU32,
}

impl Wakeup {
    pub const fn new() -> Self {
        Self { calls: AtomicU32::new(0) }
    }

    /// Take one before checking for work, and pass it to `sleep`, so that no `wake` between the two is missed.
    pub fn ticket(&self) -> u32 {
        self.calls.load(Ordering::Acquire)
    }

    pub fn sleep(&self, ticket: u32, timeout_ns: u64) {
        let timeout = Timespec::try_from(Duration::from_nanos(timeout_ns)).ok();
        _ = futex::wait(&self.calls, Flags::PRIVATE, ticket, timeout.as_ref());
    }

    pub fn wake(&self) {
        self.calls.fetch_add(1, Ordering::Release);
        _ = futex::wake(&self.calls, Flags::PRIVATE, i32::MAX as u32);
    }
}
