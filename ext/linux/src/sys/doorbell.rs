//! A real-time signal by which a thread of ours has the host's runtime run a handler.

use super::tick_signal::disposition;

#[derive(Clone, Copy)]
pub struct Doorbell {
    signal: i32,
    handler: libc::sighandler_t,
}

impl Doorbell {
    /// One that nobody handles. Libraries take them from the bottom, and Valgrind takes the last.
    pub fn free_signal() -> Option<i32> {
        (libc::SIGRTMIN()..libc::SIGRTMAX()).rev().find(|&signal| disposition(signal) == Some(libc::SIG_DFL))
    }

    /// For the handler that the signal has now.
    pub fn new(signal: i32) -> Option<Self> {
        let handler = disposition(signal).filter(|handler| ![libc::SIG_DFL, libc::SIG_IGN].contains(handler))?;
        Some(Self { signal, handler })
    }

    pub fn signal(self) -> i32 {
        self.signal
    }

    /// Runs the handler on the calling thread, where it can fail none of the host's system calls. Returns false if the
    /// host has changed the handler, since the signal could then kill it.
    pub fn ring(self) -> bool {
        if disposition(self.signal) != Some(self.handler) {
            return false;
        }
        // SAFETY: all zeros is an empty `sigset_t`, and every pointer is to a local.
        unsafe {
            let (mut own, mut before) = (std::mem::zeroed(), std::mem::zeroed());
            libc::sigaddset(&mut own, self.signal);
            libc::pthread_sigmask(libc::SIG_UNBLOCK, &own, &mut before);
            let is_raised = libc::raise(self.signal) == 0;
            libc::pthread_sigmask(libc::SIG_SETMASK, &before, std::ptr::null_mut());
            is_raised
        }
    }
}
