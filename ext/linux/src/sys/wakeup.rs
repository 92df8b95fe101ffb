//! A sleep that a signal handler can cut short, with no descriptor and no lock to inherit across a fork.

use std::sync::atomic::{AtomicU32, Ordering};

use super::clock::timespec;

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
        self.futex(libc::FUTEX_WAIT, ticket, &timespec(timeout_ns));
    }

    pub fn wake(&self) {
        self.calls.fetch_add(1, Ordering::Release);
        self.futex(libc::FUTEX_WAKE, i32::MAX as u32, &timespec(0));
    }

    fn futex(&self, operation: libc::c_int, value: u32, timeout: &libc::timespec) {
        let operation = operation | libc::FUTEX_PRIVATE_FLAG;
        // SAFETY: the word and the timeout outlive the call.
        unsafe { libc::syscall(libc::SYS_futex, self.calls.as_ptr(), operation, value, std::ptr::from_ref(timeout)) };
    }
}
