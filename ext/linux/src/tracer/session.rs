//! One tracer's or injector's share of the helper. All but `new` and `into_log` runs in the helper.

use super::faults::{Faults, Rule};
use super::log::{Event, EventKind, Log};
use super::tracees::Tracee;
use super::{SyscallSet, decode};
use crate::Tid;
use crate::sys::ptrace::SignalInfo;
use crate::sys::{MappedVec, OutOfMemory};

/// How far below its control block a pooled thread waits. A thread that runs Ruby is much deeper.
const POOL_DEPTH_BYTES: u64 = 64 << 10;

/// Reads the stack of a stopped thread of this process. Runs in the helper.
pub trait StackReader: Send {
    /// Gives each frame's number and line, root first, until `push` says no more. Returns whether it gave all.
    fn read(&mut self, thread_pointer: u64, push: &mut dyn FnMut(u32, u32) -> bool) -> bool;
}

pub struct Recording {
    /// With a filter, signals are left out too.
    pub only: Option<SyscallSet>,
    /// Leaves out this program, and each child until it calls `exec`.
    pub only_commands: bool,
    pub max_events: usize,
    /// How many bytes of a buffer are shown.
    pub string_limit: usize,
    pub stacks: Option<Box<dyn StackReader>>,
}

pub struct Plan {
    pub all_threads: bool,
    pub new_threads: bool,
    pub children: bool,
    /// The runtime starts a thread by waking one that has finished, if there is one.
    pub pools_threads: bool,
    pub recording: Option<Recording>,
    pub rules: Vec<Rule>,
}

#[derive(Clone, Copy, Default)]
struct Seat {
    open_event: Option<u32>,
    /// For a child: the stack that started it.
    origin: u32,
}

pub struct Session {
    pub new_threads: bool,
    pub children: bool,
    /// To attach at the start, besides the caller.
    pub others: Vec<Tid>,
    pub faults: Faults,
    /// Threads that may be in the runtime's pool, with the tops of their stacks.
    pooled: Vec<(Tid, u64)>,
    recording: Option<Recording>,
    seats: MappedVec<Seat>,
    log: Log,
}

impl Session {
    pub fn new(plan: Plan, others: Vec<Tid>, pooled: Vec<(Tid, u64)>) -> Self {
        let Plan { new_threads, children, recording, rules, .. } = plan;
        let (seats, log) = (MappedVec::default(), Log::default());
        Self { new_threads, children, others, faults: Faults::new(rules), pooled, recording, seats, log }
    }

    pub fn into_log(self) -> Log {
        self.log
    }

    pub fn log(&self) -> &Log {
        &self.log
    }

    pub fn admit(&mut self, seat: usize, origin: u32) -> Result<(), OutOfMemory> {
        self.seats.grow_to(seat + 1, Seat::default())?;
        self.seats[seat] = Seat { open_event: None, origin };
        self.faults.admit(seat)
    }

    /// The pooled thread that this call wakes, which waits on a futex near the top of its own stack.
    pub fn woken_by(&self, tracee: &Tracee) -> Option<Tid> {
        let [address, operation, ..] = tracee.call.arguments;
        let wakes = tracee.call.number == libc::SYS_futex as u64
            && operation as i32 == libc::FUTEX_WAKE | libc::FUTEX_PRIVATE_FLAG;
        let mut pooled = self.pooled.iter().filter(|_| wakes && tracee.shares_memory);
        pooled.find(|(_, top)| top.wrapping_sub(address) < POOL_DEPTH_BYTES).map(|&(tid, _)| tid)
    }

    pub fn stack_of(&mut self, tracee: &mut Tracee) -> u32 {
        if !tracee.shares_memory {
            return self.seats[tracee.seat].origin;
        }
        let Some(reader) = self.recording.as_mut().and_then(|recording| recording.stacks.as_mut()) else { return 0 };
        let mut stack = 0;
        let mut push = |frame, line| self.log.push_frame(stack, frame, line).map(|deeper| stack = deeper).is_some();
        let is_whole = tracee.thread_pointer().is_some_and(|pointer| reader.read(pointer, &mut push));
        if is_whole { stack } else { 0 }
    }

    /// The limit on strings, if there is an event to record.
    fn wants(&mut self, tracee: &Tracee, call: Option<u64>) -> Option<usize> {
        let is_command = tracee.has_new_program || call == Some(libc::SYS_execve as u64);
        let recording = self.recording.as_ref().filter(|recording| is_command || !recording.only_commands)?;
        let passes = recording.only.as_ref().is_none_or(|only| call.is_some_and(|number| only.contains(number)));
        (passes && self.log.has_room(recording.max_events)).then_some(recording.string_limit)
    }

    pub fn record_entry(&mut self, tracee: &mut Tracee) {
        self.seats[tracee.seat].open_event = self.wants(tracee, Some(tracee.call.number)).and_then(|limit| {
            let (number, ids) = (tracee.call.number as u32, (tracee.pid, tracee.tid));
            let event = Event::new(EventKind::Unfinished, number, ids, self.stack_of(tracee));
            self.log.begin(event, |text| decode::arguments(text, tracee, None, limit))
        });
    }

    pub fn record_exit(&mut self, tracee: &mut Tracee, result: i64, end_ns: u64) {
        if let Some((index, recording)) = self.seats[tracee.seat].open_event.take().zip(self.recording.as_ref()) {
            let limit = recording.string_limit;
            self.log.finish(index, result, end_ns, |text| decode::arguments(text, tracee, Some(result), limit));
        }
    }

    pub fn record_signal(&mut self, tracee: &mut Tracee, signal: i32, info: &SignalInfo) {
        if self.wants(tracee, None).is_some() {
            let event = Event::new(EventKind::Signal, signal as u32, (tracee.pid, tracee.tid), 0);
            self.log.begin(event, |text| decode::signal_details(text, tracee, info));
        }
    }
}
