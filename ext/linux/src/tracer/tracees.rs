//! The threads that the helper is attached to. Runs in the helper.

use std::ops::{Index, IndexMut};

use crate::Tid;
use crate::sys::own_work::{Flag, Notice};
use crate::sys::ptrace::{self, Call};
use crate::sys::{MappedVec, OutOfMemory};

/// A bit for each session.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Sessions(u64);

impl Sessions {
    pub const NONE: Self = Self(0);
    pub const MOST: usize = u64::BITS as usize;

    pub fn set(&mut self, id: usize, member: bool) {
        self.0 = self.0 & !(1 << id) | u64::from(member) << id;
    }

    pub fn contains(self, id: usize) -> bool {
        self.0 >> id & 1 == 1
    }

    pub fn ids(mut self) -> impl Iterator<Item = usize> {
        std::iter::from_fn(move || {
            let id = (self != Self::NONE).then_some(self.0.trailing_zeros() as usize)?;
            self.set(id, false);
            Some(id)
        })
    }
}

#[derive(Clone, Copy, Default)]
pub struct Tracee {
    /// Its index in the table, which sessions also use for what they know of it.
    pub seat: usize,
    /// 0 in a free seat.
    pub tid: Tid,
    pub pid: Tid,
    /// It is a thread of the program itself, not of a child.
    pub shares_memory: bool,
    /// It or an ancestor has called `exec`.
    pub has_new_program: bool,
    pub sessions: Sessions,
    /// It was born and has stopped, but its parent has yet to say so.
    pub is_unclaimed: bool,
    /// Attaching may have cut short a wait, which it is about to resume.
    pub is_fresh: bool,
    /// The call that it is in, and the sessions that saw it begin.
    pub call: Call,
    pub witnesses: Sessions,
    /// The length of a socket address's buffer, which the call overwrites.
    pub buffer_length: u32,
    /// What to return from a call that was skipped.
    pub result: Option<i64>,
    pub held_until_ns: Option<u64>,
    pub flag: Option<Flag>,
    tick_frame: Option<u64>,
    thread_pointer: Option<u64>,
}

impl Tracee {
    pub fn new(pid: Tid, tid: Tid, shares_memory: bool) -> Self {
        Self { pid, tid, shares_memory, is_fresh: true, ..Self::default() }
    }

    pub fn works_for_us(&self) -> bool {
        self.tick_frame.is_some() || self.flag.is_some_and(|flag| flag.is_up(self.tid, self.shares_memory))
    }

    /// Returns whether the call is the program's own.
    pub fn enter(&mut self, call: Call) -> bool {
        self.call = call;
        if std::mem::take(&mut self.is_fresh) && call.number == libc::SYS_restart_syscall as u64 {
            return false;
        }
        match Notice::from_call(call.number, &call.arguments) {
            Some(Notice::FlagIsAt(flag)) => self.flag = Some(flag),
            Some(Notice::TickBegan(frame)) => self.tick_frame = Some(frame),
            None if !self.works_for_us() => return true,
            None if call.number == libc::SYS_rt_sigreturn as u64 => {
                self.tick_frame.take_if(|frame| call.stack_pointer >= *frame);
            }
            None => {}
        }
        false
    }

    pub fn forget_program(&mut self) {
        (self.has_new_program, self.flag, self.tick_frame) = (true, None, None);
    }

    pub fn thread_pointer(&mut self) -> Option<u64> {
        self.thread_pointer = self.thread_pointer.or_else(|| ptrace::thread_pointer(self.tid));
        self.thread_pointer
    }
}

#[derive(Default)]
pub struct Tracees {
    seats: MappedVec<Tracee>,
    last_found: usize,
}

impl Tracees {
    pub fn find(&mut self, tid: Tid) -> Option<usize> {
        if self.seats.get(self.last_found).is_none_or(|tracee| tracee.tid != tid) {
            self.last_found = self.seats.iter().position(|tracee| tracee.tid == tid)?;
        }
        Some(self.last_found)
    }

    /// Takes the seat that has its id, or else a free one.
    pub fn seat(&mut self, tracee: Tracee) -> Result<usize, OutOfMemory> {
        let seat = self.find(tracee.tid).or_else(|| self.find(0)).unwrap_or(self.seats.len());
        self.seats.grow_to(seat + 1, tracee)?;
        self.seats[seat] = Tracee { seat, ..tracee };
        Ok(seat)
    }

    pub fn free(&mut self, seat: usize) {
        self.seats[seat] = Tracee::default();
    }

    pub fn all(&mut self) -> &mut [Tracee] {
        &mut self.seats
    }
}

impl Index<usize> for Tracees {
    type Output = Tracee;

    fn index(&self, seat: usize) -> &Tracee {
        &self.seats[seat]
    }
}

impl IndexMut<usize> for Tracees {
    fn index_mut(&mut self, seat: usize) -> &mut Tracee {
        &mut self.seats[seat]
    }
}
