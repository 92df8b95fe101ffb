//! All that the sampler asks of the operating system. Nothing in `sampler` names one.

#[cfg(feature = "linux")]
mod linux;
#[cfg(not(feature = "linux"))]
mod portable;

#[cfg(feature = "linux")]
pub use linux::*;
#[cfg(not(feature = "linux"))]
pub use portable::*;
pub use stackprof_posix::thread::{current_tid, keep_errno};
pub use stackprof_posix::{Tid, spare_stack};

/// This build takes no signals, and relies on nothing but POSIX and Ruby's public API.
pub const IS_PORTABLE: bool = cfg!(not(feature = "linux"));

/// Whether a call failed only because the thread that it named has ended.
pub fn is_thread_gone(error: &std::io::Error) -> bool {
    error.raw_os_error() == Some(libc::ESRCH)
}
