//! What the profiler needs from the kernel. Knows nothing of Ruby.

pub mod counters;
pub mod kernel;
pub mod local_socket;
pub mod perf;
pub mod procfs;
#[allow(unsafe_code)]
pub mod sys;
pub mod tracer;
pub mod unwind;

pub use stackprof_posix::Tid;
