//! A perf event that signals one thread at any rate, but only while it runs in user mode.

use std::io;

use perf_event_open_sys::{bindings, ioctls, perf_event_open};

use super::check;
use super::perf_descriptor::{adopt, event_id};
use crate::Tid;

const F_SETSIG: libc::c_int = 10;
const F_SETOWN_EX: libc::c_int = 15;
const F_OWNER_TID: libc::c_int = 0;

#[derive(Debug)]
pub struct TaskClock {
    fd: libc::c_int,
    event_id: u64,
    owner: u32,
}

impl TaskClock {
    /// Opens the event, disabled. Needs Linux 5.13 and `perf_event_paranoid` at 2 or less.
    pub fn open(tid: Tid, period_ns: u64) -> io::Result<Self> {
        let mut attr = bindings::perf_event_attr {
            size: size_of::<bindings::perf_event_attr>() as u32,
            type_: bindings::PERF_TYPE_SOFTWARE,
            config: bindings::PERF_COUNT_SW_TASK_CLOCK.into(),
            ..Default::default()
        };
        attr.sample_period = period_ns;
        attr.set_disabled(1);
        // A signal raised in kernel mode would fail a system call that is about to block with EINTR.
        attr.set_exclude_kernel(1);
        attr.set_exclude_hv(1);
        // A forked child may keep the event alive, and it would then signal the program that `exec` starts.
        attr.set_remove_on_exec(1);
        // SAFETY: `attr` is initialised and states its own size.
        let fd = check(unsafe { perf_event_open(&mut attr, tid, -1, -1, bindings::PERF_FLAG_FD_CLOEXEC.into()) })?;
        Ok(Self { fd, event_id: adopt(fd)?, owner: std::process::id() })
    }

    pub fn start(tid: Tid, signal: i32, period_ns: u64) -> io::Result<Self> {
        let clock = Self::open(tid, period_ns)?;
        let owner_ex: [libc::c_int; 2] = [F_OWNER_TID, tid];
        // SAFETY: the descriptor is open, and `owner_ex` has the layout of `struct f_owner_ex`.
        unsafe {
            check(libc::fcntl(clock.fd, F_SETOWN_EX, owner_ex.as_ptr()))?;
            check(libc::fcntl(clock.fd, F_SETSIG, signal))?;
            check(libc::fcntl(clock.fd, libc::F_SETFL, libc::O_ASYNC))?;
        }
        clock.set_running(true)?;
        Ok(clock)
    }

    pub fn set_running(&self, running: bool) -> io::Result<()> {
        // SAFETY: neither request takes a pointer, and on any other kind of file they fail.
        check(unsafe { if running { ioctls::ENABLE(self.fd, 0) } else { ioctls::DISABLE(self.fd, 0) } }).map(drop)
    }

    /// False once the host has closed the descriptor, as daemons do. Its number may then be a file of the host's.
    pub fn is_open(&self) -> bool {
        event_id(self.fd) == Some(self.event_id)
    }
}

impl Drop for TaskClock {
    fn drop(&mut self) {
        if !self.is_open() {
            return;
        }
        // A child's copy of the descriptor keeps the event firing, and a child must not disable its parent's.
        if self.owner == std::process::id() {
            drop(self.set_running(false));
        }
        // SAFETY: the descriptor is still this event's.
        unsafe { libc::close(self.fd) };
    }
}
