//! Why tracing could not start, with the remedy.

use std::{fmt, io};

use crate::sys::process;
use crate::{Tid, procfs};

#[derive(Debug)]
pub enum Refusal {
    Unsupported,
    NoProc,
    AlreadyTraced(Tid, String),
    NotDumpable,
    Yama(u32),
    Denied(io::Error),
    NoHelper(io::Error),
    HelperKilled,
    TooMany,
    OutOfMemory,
    TimedOut,
}

impl Refusal {
    pub(super) fn explain(errno: i32) -> Self {
        match (errno, procfs::tracer(), procfs::ptrace_scope()) {
            (libc::EUSERS, ..) => Self::TooMany,
            (libc::ENOMEM, ..) => Self::OutOfMemory,
            (_, Some((pid, name)), _) => Self::AlreadyTraced(pid, name),
            (_, _, Some(scope @ 2..)) => Self::Yama(scope),
            _ if !process::is_dumpable() => Self::NotDumpable,
            _ => Self::Denied(io::Error::from_raw_os_error(errno)),
        }
    }

    pub fn is_about_permission(&self) -> bool {
        match self {
            Self::NoHelper(cause) => cause.kind() == io::ErrorKind::PermissionDenied,
            other => matches!(other, Self::AlreadyTraced(..) | Self::NotDumpable | Self::Yama(_) | Self::Denied(_)),
        }
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unsupported => write!(out, "it needs Linux 5.3 or newer, on x86-64 or aarch64"),
            Self::NoProc => write!(out, "finding all threads needs /proc; mount it, or pass threads: :current"),
            Self::AlreadyTraced(pid, name) => write!(
                out,
                "ptrace is denied, because process {pid} ({name}) already traces this one; \
                 run without that debugger or tracer"
            ),
            Self::NotDumpable => write!(
                out,
                "ptrace is denied, because this process is not dumpable, as after a change of user; \
                 start it as that user, or call prctl(PR_SET_DUMPABLE, 1) after the change"
            ),
            Self::Yama(scope) => write!(
                out,
                "ptrace is denied, because kernel.yama.ptrace_scope is {scope}; it needs 1 or less, \
                 or at 2 CAP_SYS_PTRACE"
            ),
            Self::Denied(cause) => write!(
                out,
                "ptrace is denied: {cause}; allow it in the seccomp profile or security policy \
                 (in Docker, --cap-add SYS_PTRACE)"
            ),
            Self::NoHelper(cause) => write!(
                out,
                "the helper process did not start: {cause}; raise the limit on processes, or allow clone in the sandbox"
            ),
            Self::HelperKilled => write!(out, "the helper process was killed; a sandbox must allow it to call ptrace"),
            Self::TooMany => write!(out, "{} tracers and injectors are running; wait for one to end", u64::BITS),
            Self::OutOfMemory => write!(out, "there is no memory for it; raise `ulimit -v`"),
            Self::TimedOut => write!(out, "attaching timed out; pass a longer timeout"),
        }
    }
}
