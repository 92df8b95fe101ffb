//! What the kernel accounts to a thread whether or not perf is allowed.

use super::Scope;

#[derive(Clone, Copy, Debug, Default)]
pub struct Usage {
    pub cpu_ns: u64,
    pub minor_faults: u64,
    pub major_faults: u64,
    pub voluntary_switches: u64,
    pub involuntary_switches: u64,
}

impl Usage {
    /// Commands count once they have been waited for.
    pub fn read(scope: Scope) -> Option<Self> {
        let who = if scope == Scope::Thread { libc::RUSAGE_THREAD } else { libc::RUSAGE_CHILDREN };
        // SAFETY: all zeros is a valid `rusage`, and it is valid for writing.
        let usage = unsafe {
            let mut usage: libc::rusage = std::mem::zeroed();
            (libc::getrusage(who, &mut usage) == 0).then_some(usage)?
        };
        let ns = |time: libc::timeval| time.tv_sec as u64 * 1_000_000_000 + time.tv_usec as u64 * 1000;
        Some(Self {
            // For a running thread, getrusage is up to a tick behind.
            cpu_ns: match scope {
                Scope::Thread => super::clock::thread_cpu(0)?,
                Scope::Commands => ns(usage.ru_utime) + ns(usage.ru_stime),
            },
            minor_faults: usage.ru_minflt as u64,
            major_faults: usage.ru_majflt as u64,
            voluntary_switches: usage.ru_nvcsw as u64,
            involuntary_switches: usage.ru_nivcsw as u64,
        })
    }
}
