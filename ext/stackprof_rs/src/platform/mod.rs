//! All that the sampler asks of the operating system. Nothing in `sampler` names one.

pub use stackprof_linux::Tid;
pub use stackprof_linux::procfs::{is_runnable, run_delay_ns};
pub use stackprof_linux::sys::own_work::unseen;
pub use stackprof_linux::sys::process::{current_tid, keep_errno, on_fork, spawn_unsignalled};
pub use stackprof_linux::sys::{CpuTimer, TaskClock, Wakeup, clock, signal_context, spare_stack, tick_signal};
pub use stackprof_linux::{kernel, unwind};

/// Whether a call failed only because the thread that it named has ended.
pub fn is_thread_gone(error: &std::io::Error) -> bool {
    error.raw_os_error() == Some(libc::ESRCH)
}
