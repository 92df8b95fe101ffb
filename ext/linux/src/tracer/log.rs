//! A session's events, in the order in which they began. The writing side runs in the helper.

use std::borrow::Cow;
use std::ops::Range;

use syscalls::{Errno, Sysno};

use super::{MappedSet, decode};
use crate::Tid;
use crate::sys::{MappedVec, OutOfMemory};

const MAX_TEXT_BYTES: usize = 512 << 20;
const MAX_STACK_NODES: usize = 1 << 22;
const MAX_ERRNO: i64 = 4095;
/// The kernel's own codes for a call that a signal cut short. The program sees EINTR, or the call is made again.
const RESTARTS: [i64; 4] = [-512, -513, -514, -516];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EventKind {
    Unfinished,
    Returned,
    Signal,
}

#[derive(Clone, Copy, Debug)]
pub struct Event {
    pub kind: EventKind,
    /// Of the call or signal.
    pub number: u32,
    pub pid: Tid,
    pub tid: Tid,
    /// 0 is the empty stack.
    pub stack: u32,
    /// CLOCK_MONOTONIC.
    pub start_ns: u64,
    duration_ns: u64,
    result: i64,
    /// Where the text of its entry and that of its exit start and end.
    text: [(u32, u32); 2],
}

impl Event {
    pub(super) fn new(kind: EventKind, number: u32, (pid, tid): (Tid, Tid), stack: u32) -> Self {
        Self { kind, number, pid, tid, stack, start_ns: 0, duration_ns: 0, result: 0, text: [(0, 0); 2] }
    }

    pub fn name(&self) -> Cow<'static, str> {
        match (self.kind, Sysno::new(self.number as usize)) {
            (EventKind::Signal, _) => decode::SignalName(self.number as i32).to_string().into(),
            (_, Some(known)) => super::syscall_set::name(known).into(),
            (_, None) => format!("syscall_{:#x}", self.number).into(),
        }
    }

    pub fn duration_ns(&self) -> Option<u64> {
        (self.kind == EventKind::Returned).then_some(self.duration_ns)
    }

    fn failure(&self) -> Option<Errno> {
        (self.kind == EventKind::Returned && is_failure(self.result)).then(|| Errno::new(-self.result as i32))
    }

    pub fn failed(&self) -> bool {
        self.failure().is_some()
    }

    /// -1 on failure, as libc gives it.
    pub fn return_value(&self) -> Option<i64> {
        let returned = self.kind == EventKind::Returned && !RESTARTS.contains(&self.result);
        returned.then_some(if self.failed() { -1 } else { self.result })
    }

    pub fn errno(&self) -> Option<Cow<'static, str>> {
        self.failure().map(|errno| errno.name().map_or_else(|| format!("E{}", errno.into_raw()).into(), Cow::from))
    }

    /// What strace prints after the equals sign.
    pub fn result_text(&self) -> String {
        let value = match self.return_value() {
            None => "?".into(),
            Some(address @ 1..) if matches!(&*self.name(), "mmap" | "mremap" | "brk") => format!("{address:#x}"),
            Some(mask @ 0..) if self.name() == "umask" => format!("0{mask:02o}"),
            Some(value) => value.to_string(),
        };
        let (Some(errno), Some(name)) = (self.failure(), self.errno()) else { return value };
        if RESTARTS.contains(&self.result) {
            return format!("{value} {name} (Interrupted by a signal)");
        }
        let meaning = std::io::Error::from_raw_os_error(errno.into_raw()).to_string();
        format!("{value} {name} ({})", meaning.split(" (os error").next().unwrap_or_default())
    }
}

pub(super) fn is_failure(result: i64) -> bool {
    (-MAX_ERRNO..0).contains(&result)
}

/// A stack is its leaf and the stack of its caller.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Node {
    pub caller: u32,
    pub frame: u32,
    pub line: u32,
}

#[derive(Default)]
pub struct Log {
    events: MappedVec<Event>,
    text: MappedVec<u8>,
    /// Node `n` is stack `n + 1`.
    nodes: MappedSet<Node>,
    /// Events that came after it was full.
    pub dropped: u64,
}

impl Log {
    pub fn events(&self) -> &[Event] {
        &self.events
    }

    /// A call's arguments, or a signal's details.
    pub fn text(&self, event: &Event) -> String {
        let parts = event.text.map(|(start, end)| String::from_utf8_lossy(&self.text[start as usize..end as usize]));
        let is_cut = event.kind == EventKind::Unfinished && parts[0].ends_with(", ");
        [&*parts[0], if is_cut { "<unfinished ...>" } else { &parts[1] }].concat()
    }

    /// Frames and their lines, leaf first.
    pub fn walk(&self, mut stack: u32) -> impl Iterator<Item = (u32, Option<u32>)> {
        std::iter::from_fn(move || {
            let node = self.nodes().get(stack.checked_sub(1)? as usize)?;
            stack = node.caller;
            Some((node.frame, Some(node.line).filter(|&line| line > 0)))
        })
    }

    pub fn bytes(&self) -> usize {
        size_of_val(self.events()) + self.text.len() + 2 * size_of_val(self.nodes())
    }

    pub(super) fn nodes(&self) -> &[Node] {
        self.nodes.members()
    }

    pub(super) fn push_frame(&mut self, caller: u32, frame: u32, line: u32) -> Option<u32> {
        self.nodes.intern(Node { caller, frame, line }, MAX_STACK_NODES).map(|index| index + 1)
    }

    /// If not, the event that asks counts as dropped.
    pub(super) fn has_room(&mut self, max_events: usize) -> bool {
        let fits = self.events.len() < max_events && self.text.len() < MAX_TEXT_BYTES && self.events.reserve(1).is_ok();
        self.dropped += u64::from(!fits);
        fits
    }

    /// After `has_room`. The event starts once it is described, so that our own work is not in its duration.
    pub(super) fn begin(&mut self, event: Event, describe: impl FnOnce(&mut MappedVec<u8>)) -> Option<u32> {
        let text = self.write(describe);
        let event = Event { text: [(text.start, text.end), (0, 0)], start_ns: crate::sys::clock::monotonic(), ..event };
        self.events.push(event).ok().map(|()| self.events.len() as u32 - 1)
    }

    pub(super) fn finish(&mut self, index: u32, result: i64, end_ns: u64, describe: impl FnOnce(&mut MappedVec<u8>)) {
        let text = self.write(describe);
        let event = &mut self.events[index as usize];
        (event.kind, event.result, event.text[1]) = (EventKind::Returned, result, (text.start, text.end));
        event.duration_ns = end_ns.saturating_sub(event.start_ns);
    }

    fn write(&mut self, describe: impl FnOnce(&mut MappedVec<u8>)) -> Range<u32> {
        let start = self.text.len();
        describe(&mut self.text);
        self.text.truncate(u32::MAX as usize);
        start as u32..self.text.len() as u32
    }

    pub(super) fn try_clone(&self) -> Result<Self, OutOfMemory> {
        let (events, text, nodes) = (self.events.try_clone()?, self.text.try_clone()?, self.nodes.try_clone()?);
        Ok(Self { events, text, nodes, dropped: self.dropped })
    }
}
