//! All that the sampler asks of the operating system. Nothing in `sampler` names one.

pub use stackprof_linux::Tid;
pub use stackprof_linux::procfs::{
    LONGEST_NAME, is_runnable, registers_of_sleeper, resident_bytes, run_delay_ns, short_name,
};
pub use stackprof_linux::sys::own_work::unseen;
pub use stackprof_linux::sys::process::{OWN_THREAD_NAME, current_tid, keep_errno, on_fork, spawn_unsignalled};
pub use stackprof_linux::sys::{
    CpuTimer, Doorbell, TaskClock, Wakeup, clock, readiness, signal_context, spare_stack, tick_signal,
};
pub use stackprof_linux::{kernel, local_socket, unwind};

/// Whether a call failed only because the thread that it named has ended.
pub fn is_thread_gone(error: &std::io::Error) -> bool {
    error.raw_os_error() == Some(libc::ESRCH)
}
