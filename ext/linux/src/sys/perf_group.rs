//! perf events that count, and are scheduled and read together.

use std::io;

use perf_event_open_sys::{bindings, ioctls, perf_event_open};

use super::check;

const MAX_MEMBERS: usize = 8;
/// The member count, then the times enabled and running.
const HEADER_WORDS: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PerfEvent {
    pub kind: u32,
    pub config: u64,
    /// It happens only in the kernel, so it would read 0 if the kernel were left out.
    pub in_kernel: bool,
}

/// Whose work is counted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    Thread,
    /// The programs that the calling thread runs from now on, each from its `exec`.
    Commands,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct GroupReading {
    pub enabled_ns: u64,
    /// Less than `enabled_ns` if the group had to take turns on the PMU.
    pub running_ns: u64,
    pub counts: [u64; MAX_MEMBERS],
}

#[derive(Debug)]
struct Member {
    fd: libc::c_int,
    id: u64,
}

impl Member {
    fn open(event: PerfEvent, scope: Scope, leader: Option<&Self>) -> io::Result<Self> {
        let mut attr = bindings::perf_event_attr {
            size: size_of::<bindings::perf_event_attr>() as u32,
            type_: event.kind,
            config: event.config,
            read_format: u64::from(
                bindings::PERF_FORMAT_GROUP
                    | bindings::PERF_FORMAT_TOTAL_TIME_ENABLED
                    | bindings::PERF_FORMAT_TOTAL_TIME_RUNNING,
            ),
            ..Default::default()
        };
        // A member that joins an enabled group reads 0 until the next context switch.
        attr.set_disabled(leader.is_none().into());
        attr.set_exclude_kernel((!event.in_kernel).into());
        attr.set_exclude_hv(1);
        attr.set_inherit((scope == Scope::Commands).into());
        attr.set_enable_on_exec((scope == Scope::Commands && leader.is_none()).into());
        let (group, flags) = (leader.map_or(-1, |leader| leader.fd), bindings::PERF_FLAG_FD_CLOEXEC.into());
        // SAFETY: `attr` is initialised and states its own size.
        let fd = check(unsafe { perf_event_open(&mut attr, 0, -1, group, flags) })?;
        super::perf_descriptor::adopt(fd).map(|id| Self { fd, id })
    }

    /// False once the host has closed the descriptor, as daemons do. Its number may then be a file of the host's.
    fn is_open(&self) -> bool {
        super::perf_descriptor::event_id(self.fd) == Some(self.id)
    }
}

impl Drop for Member {
    fn drop(&mut self) {
        if self.is_open() {
            // SAFETY: the descriptor is still this event's.
            unsafe { libc::close(self.fd) };
        }
    }
}

#[derive(Debug)]
pub struct PerfGroup {
    leader: Member,
    others: Vec<Member>,
}

impl PerfGroup {
    pub fn open(leader: PerfEvent, scope: Scope) -> io::Result<Self> {
        Ok(Self { leader: Member::open(leader, scope, None)?, others: Vec::new() })
    }

    /// Returns its place in `GroupReading::counts`.
    pub fn add(&mut self, event: PerfEvent, scope: Scope) -> io::Result<usize> {
        if self.others.len() + 1 == MAX_MEMBERS {
            return Err(io::Error::from_raw_os_error(libc::ENOSPC));
        }
        self.others.push(Member::open(event, scope, Some(&self.leader))?);
        Ok(self.others.len())
    }

    pub fn enable(&self) {
        // SAFETY: the request takes no pointer.
        unsafe { ioctls::ENABLE(self.leader.fd, 0) };
    }

    /// `None` if the host has closed any of its descriptors.
    pub fn read(&self) -> Option<GroupReading> {
        let mut words = [0u64; HEADER_WORDS + MAX_MEMBERS];
        // SAFETY: the descriptor is this event's, and `words` is valid for writing.
        let read = self.leader.is_open()
            && unsafe { libc::read(self.leader.fd, words.as_mut_ptr().cast(), size_of_val(&words)) } > 0;
        let [members, enabled_ns, running_ns, counts @ ..] = words;
        (read && members == self.others.len() as u64 + 1).then_some(GroupReading { enabled_ns, running_ns, counts })
    }
}
