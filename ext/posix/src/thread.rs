//! The calling thread, and threads of our own.

use std::io;
use std::thread::{Builder, JoinHandle};

pub use crate::thread_ids::current_tid;

/// More than a Ruby thread has, so that libc does not reuse one's stack. In a forked child, Ruby 3.1 and 3.2 go on
/// reading the stack of a thread that was inside a Fiber.
const STACK_BYTES: usize = 4 << 20;

/// For code that interrupts the host between a failed call and its reading `errno`.
#[inline]
pub fn keep_errno<T>(work: impl FnOnce() -> T) -> T {
    let saved = errno::errno();
    let result = work();
    errno::set_errno(saved);
    result
}

/// Starts a thread that none of the host's signals is delivered to. It can still handle its own faults.
pub fn spawn_unsignalled(name: &str, work: impl FnOnce() + Send + 'static) -> io::Result<JoinHandle<()>> {
    // SAFETY: all zeros is a valid `sigset_t`, and every pointer is to a local.
    unsafe {
        let (mut blocked, mut before) = (std::mem::zeroed(), std::mem::zeroed());
        libc::sigfillset(&mut blocked);
        libc::sigdelset(&mut blocked, libc::SIGSEGV);
        libc::sigdelset(&mut blocked, libc::SIGBUS);
        libc::pthread_sigmask(libc::SIG_SETMASK, &blocked, &mut before);
        let thread = Builder::new().name(name.into()).stack_size(STACK_BYTES).spawn(work);
        libc::pthread_sigmask(libc::SIG_SETMASK, &before, std::ptr::null_mut());
        thread
    }
}

/// Runs the handlers around every `fork` from now on. `vfork` and `posix_spawn` do not run them.
pub fn on_fork(before: extern "C" fn(), in_parent: extern "C" fn(), in_child: extern "C" fn()) {
    // SAFETY: the handlers are plain functions, and Ruby never unloads an extension.
    unsafe { libc::pthread_atfork(Some(before), Some(in_parent), Some(in_child)) };
}
