//! Why a recording cannot start, with the remedy.

use std::io;

use super::{Event, Target};
use crate::procfs;

#[derive(Debug, PartialEq, Eq)]
pub enum Failure {
    /// A mistake in what was asked for.
    Usage(String),
    Denied(String),
    Unsupported(String),
    Other(String),
}

pub(super) fn is_denial(error: &io::Error) -> bool {
    matches!(error.raw_os_error(), Some(libc::EACCES | libc::EPERM))
}

/// What the kernel answers for an event that a CPU does not have.
pub(super) fn is_absence(error: &io::Error) -> bool {
    matches!(error.raw_os_error(), Some(libc::ENOENT | libc::EOPNOTSUPP | libc::ENODEV | libc::EINVAL))
}

fn paranoia_at_most(level: i64) -> String {
    let now = procfs::perf_setting("paranoid").map(|now| format!(" (it is {now})")).unwrap_or_default();
    format!("kernel.perf_event_paranoid at {level} or less{now}")
}

impl Failure {
    pub(super) fn no_such_process(pid: i32) -> Self {
        Self::Other(format!("no such process: {pid}"))
    }

    pub(super) fn no_thread(error: io::Error) -> Self {
        Self::Other(format!("cannot start a thread: {error}"))
    }

    /// For an event that any user of perf may open.
    pub(super) fn of_perf(error: &io::Error) -> Self {
        match error.raw_os_error() {
            Some(libc::EACCES | libc::EPERM | libc::ENOSYS) => Self::Denied(format!(
                "no permission to call perf_event_open: it needs {}, and in a container a seccomp profile that allows it",
                paranoia_at_most(2)
            )),
            Some(libc::EMFILE) => Self::Other("too many open files for a perf event each; raise `ulimit -n`".into()),
            _ => Self::Other(format!("perf_event_open failed: {error}")),
        }
    }

    pub(super) fn of_sampling(error: &io::Error, event: &Event, target: &Target) -> Self {
        let denied = |what: &str, level| {
            Self::Denied(format!("no permission to sample {what}: it needs root, CAP_PERFMON, or {level}"))
        };
        match target {
            Target::System if is_denial(error) => denied("the whole system", paranoia_at_most(0)),
            Target::Cgroup(_) if is_denial(error) => denied("a cgroup", paranoia_at_most(0)),
            _ if is_denial(error) && event.needs_kernel() => {
                denied(&format!("{} in the kernel", event.name()), paranoia_at_most(1))
            }
            Target::Process(pid) if is_denial(error) => {
                denied(&format!("process {pid}"), format!("the process's own user and {}", paranoia_at_most(2)))
            }
            _ if is_absence(error) && !event.is_software() => Self::Unsupported(format!(
                "this machine has no PMU (hardware counter) for {}; a virtual machine needs its host to provide one",
                event.name()
            )),
            Target::Cgroup(path) if is_absence(error) || error.raw_os_error() == Some(libc::EBADF) => Self::Other(
                format!("{} is not a cgroup of version 2, nor one of the perf_event controller", path.display()),
            ),
            _ => Self::of_perf(error),
        }
    }
}
