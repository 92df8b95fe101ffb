//! The two things that POSIX lacks: a thread's id, and the CPU time of a thread that is known only by that.

pub use system::{current_tid, thread_cpu};

#[cfg(target_os = "linux")]
mod system {
    use crate::Tid;

    /// Safe in a signal handler.
    pub fn current_tid() -> Tid {
        // SAFETY: gettid takes no arguments and cannot fail.
        unsafe { libc::syscall(libc::SYS_gettid) as Tid }
    }

    /// Thread 0 is the caller. `None` once the thread is gone.
    pub fn thread_cpu(tid: Tid) -> Option<u64> {
        /// The low bits of the kernel's `MAKE_THREAD_CPUCLOCK`.
        const EXACT_FOR_ONE_THREAD: libc::clockid_t = 6;
        crate::clock::read((!tid << 3) | EXACT_FOR_ONE_THREAD)
    }
}

#[cfg(target_os = "macos")]
mod system {
    use crate::Tid;

    pub fn current_tid() -> Tid {
        let mut id = 0;
        // SAFETY: `id` is valid for writing, and thread 0 is the caller.
        unsafe { libc::pthread_threadid_np(0, &mut id) };
        id as Tid
    }

    /// The caller's own time comes from here too, since `CLOCK_THREAD_CPUTIME_ID` can be ahead of it.
    pub fn thread_cpu(tid: Tid) -> Option<u64> {
        const PROC_PIDTHREADID64INFO: libc::c_int = 15;
        let (id, size) = (if tid == 0 { current_tid() } else { tid } as u64, size_of::<libc::proc_threadinfo>() as _);
        // SAFETY: all zeros is a valid `proc_threadinfo`, and `size` is its size.
        unsafe {
            let mut info: libc::proc_threadinfo = std::mem::zeroed();
            let written = libc::proc_pidinfo(libc::getpid(), PROC_PIDTHREADID64INFO, id, (&raw mut info).cast(), size);
            (written == size).then_some(info.pth_user_time + info.pth_system_time)
        }
    }
}
