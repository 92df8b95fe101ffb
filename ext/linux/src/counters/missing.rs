//! Why a count is not known.

use std::{fmt, io};

use perf_event_open_sys::bindings::PERF_TYPE_SOFTWARE;

use crate::sys::PerfEvent;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Missing {
    Refused { errno: i32, event: PerfEvent },
    NeverScheduled,
    Closed,
    NoUsage,
    OtherThread,
    SharedThread,
}

impl Missing {
    pub(super) fn refused(error: &io::Error, event: PerfEvent) -> Self {
        Self::Refused { errno: error.raw_os_error().unwrap_or(0), event }
    }

    /// Whether opening the event again might work.
    pub(super) fn may_pass(self) -> bool {
        matches!(self, Self::Refused { errno: libc::EMFILE | libc::ENFILE | libc::ENOMEM | libc::EBUSY, .. })
    }
}

impl fmt::Display for Missing {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match *self {
            Self::Refused { errno: libc::ENOENT | libc::EOPNOTSUPP | libc::ENODEV | libc::EINVAL, event }
                if event.kind != PERF_TYPE_SOFTWARE =>
            {
                "this machine has no PMU (hardware counter) for it; a virtual machine needs its host to provide one"
            }
            Self::Refused { errno: libc::EACCES, event } if event.in_kernel => {
                "it happens in the kernel, which needs kernel.perf_event_paranoid at 1 or less, or CAP_PERFMON"
            }
            Self::Refused { errno: libc::EACCES | libc::EPERM | libc::ENOSYS, .. } => {
                "perf_event_open is denied; it needs kernel.perf_event_paranoid at 2 or less, \
                 and in a container a seccomp profile that allows the call"
            }
            Self::Refused { errno: libc::EMFILE, .. } => {
                "over half of the limit on open files is in use; raise `ulimit -n`"
            }
            Self::Refused { errno, .. } => {
                return write!(out, "perf_event_open failed: {}", io::Error::from_raw_os_error(errno));
            }
            Self::NeverScheduled => {
                "the CPU had no free hardware counter for it; count fewer events, or a longer block"
            }
            Self::Closed => "the program closed the counter's descriptor",
            Self::NoUsage => "getrusage or the thread's CPU clock is denied",
            Self::OtherThread => "the collector was stopped in another thread or process than it was started in",
            Self::SharedThread => "this thread shares its native thread with others; unset RUBY_MN_THREADS",
        })
    }
}
