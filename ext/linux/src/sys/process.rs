//! The calling thread and its process.

use std::ffi::CStr;
use std::io;
use std::thread::{Builder, JoinHandle};

use crate::Tid;

/// Safe in a signal handler.
pub fn current_tid() -> Tid {
    // SAFETY: gettid takes no arguments and cannot fail.
    unsafe { libc::syscall(libc::SYS_gettid) as Tid }
}

/// For code that interrupts the host between a failed call and its reading `errno`.
#[inline]
pub fn keep_errno<T>(work: impl FnOnce() -> T) -> T {
    // SAFETY: `errno`'s address is valid for as long as the calling thread lives.
    unsafe {
        let errno = libc::__errno_location();
        let saved = *errno;
        let result = work();
        *errno = saved;
        result
    }
}

pub fn kernel_version() -> Option<(u32, u32)> {
    // SAFETY: all zeros is a valid `utsname`, so `release` ends in a NUL whether or not the call succeeds.
    let release = unsafe {
        let mut names: libc::utsname = std::mem::zeroed();
        libc::uname(&mut names);
        CStr::from_ptr(names.release.as_ptr()).to_string_lossy().into_owned()
    };
    let mut numbers = release.split(|c: char| !c.is_ascii_digit()).map(str::parse);
    Some((numbers.next()?.ok()?, numbers.next()?.ok()?))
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
        let thread = Builder::new().name(name.into()).spawn(work);
        libc::pthread_sigmask(libc::SIG_SETMASK, &before, std::ptr::null_mut());
        thread
    }
}

/// Runs the handlers around every `fork` from now on. `vfork` and `posix_spawn` do not run them.
pub fn on_fork(before: extern "C" fn(), in_parent: extern "C" fn(), in_child: extern "C" fn()) {
    // SAFETY: the handlers are plain functions, and Ruby never unloads an extension.
    unsafe { libc::pthread_atfork(Some(before), Some(in_parent), Some(in_child)) };
}
