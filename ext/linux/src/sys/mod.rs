//! Every `unsafe` call into the kernel and libc.

pub mod clock;
mod cpu_timer;
mod detached_mount;
mod doorbell;
pub(crate) mod helper_process;
mod libpfm;
mod mapped;
pub mod own_work;
pub(crate) mod perf_control;
mod perf_descriptor;
mod perf_group;
mod perf_ring;
pub mod process;
pub(crate) mod ptrace;
pub mod readiness;
pub mod signal_context;
mod task_clock;
pub mod tick_signal;
mod usage;
pub(crate) mod vdso;
mod wakeup;

pub use cpu_timer::CpuTimer;
pub use detached_mount::mount_detached;
pub use doorbell::Doorbell;
pub(crate) use libpfm::Libpfm;
pub use mapped::{MappedVec, OutOfMemory};
pub use perf_group::{GroupReading, PerfEvent, PerfGroup, Scope};
pub use perf_ring::{PerfRing, open_perf_event, record_layout};
pub use task_clock::TaskClock;
pub use usage::Usage;
pub use wakeup::Wakeup;

fn check(result: libc::c_int) -> std::io::Result<libc::c_int> {
    if result < 0 { Err(std::io::Error::last_os_error()) } else { Ok(result) }
}
