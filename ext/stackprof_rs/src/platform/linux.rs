//! The platform with timers, perf events and `/proc`.

pub use stackprof_linux::procfs::{
    LONGEST_NAME, is_runnable, registers_of_sleeper, resident_bytes, run_delay_ns, short_name,
};
pub use stackprof_linux::sys::own_work::unseen;
pub use stackprof_linux::sys::process::{OWN_THREAD_NAME, on_fork, spawn_unsignalled};
pub use stackprof_linux::sys::{
    CpuTimer, Doorbell, Scope, TaskClock, Wakeup, clock, readiness, signal_context, tick_signal,
};
pub use stackprof_linux::{counters, kernel, local_socket, unwind};
