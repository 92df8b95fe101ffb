//! Pairs entries with returns, and keeps what was seen in between.
//!
//! A return address can be reached without the call's returning: by a jump, or after another callee of the same
//! pointer. So a call is only timed if its breakpoint was in place at a moment when the call was surely going on.

use foldhash::HashMap;

use super::super::raw_stacks::{Leaf, RawStack};
use super::machine::BREAKPOINTS;
use super::{Breakpoint, Entry};
use crate::Tid;
use crate::unwind::Location;

const MOST_NESTED: usize = 16;
/// Of a call that never ends.
const MOST_MOMENTS: usize = 1_000_000;

/// One sample of a thread.
pub struct Sighting<'a> {
    pub time_ns: u64,
    pub stack: RawStack,
    pub frames: &'a [Location],
    pub sp: Option<u64>,
    /// Whether the frames go all the way to the entry point.
    pub is_whole: bool,
    /// Taken as the thread left its CPU.
    pub is_switch: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Moment {
    pub time_ns: u64,
    pub stack: RawStack,
    /// How long the thread had been off its CPU. `None` for a tick.
    pub away_ns: Option<u64>,
}

#[derive(Debug)]
pub(super) struct Call {
    pub entry: Entry,
    pub start_ns: u64,
    /// The function's first instruction, and the call's last byte, as a stack shows them.
    pub start: Location,
    site: Location,
    is_certain: bool,
    first_moment: usize,
}

impl Call {
    fn breakpoint(&self, slots: &[Option<Breakpoint>]) -> Option<Breakpoint> {
        slots.iter().flatten().copied().find(|breakpoint| breakpoint.address == self.entry.return_address)
    }

    fn has_ended_by(&self, seen: &Sighting<'_>) -> bool {
        let is_missing = || seen.is_whole && !seen.frames.contains(&self.site);
        seen.sp.is_some_and(|sp| sp > self.entry.caller_sp || (sp < self.entry.caller_sp && is_missing()))
    }

    /// After a tail call the function's own frame is gone, but a direct call can have gone nowhere else.
    fn shows_in(&self, frames: &[Location], breakpoint: Option<Breakpoint>) -> bool {
        let code = self.start.address..self.start.address + self.entry.function.size;
        let is_own = |frame: Location| frame.module == self.start.module && code.contains(&frame.address);
        let is_direct = breakpoint.is_some_and(|breakpoint| breakpoint.callee == Some(self.entry.pc));
        frames.windows(2).any(|pair| pair[1] == self.site && (is_direct || is_own(pair[0])))
    }
}

#[derive(Default)]
struct Thread {
    /// Outermost first.
    open: Vec<Call>,
    slots: [Option<Breakpoint>; BREAKPOINTS],
    moments: Vec<Moment>,
    /// Where it last left its CPU.
    leaving: Option<(RawStack, Vec<Location>)>,
    away: Option<(u64, bool)>,
}

impl Thread {
    fn confirm(&mut self, frames: &[Location]) {
        for call in self.open.iter_mut().filter(|call| !call.is_certain) {
            let breakpoint = call.breakpoint(&self.slots);
            call.is_certain = breakpoint.is_some() && call.shows_in(frames, breakpoint);
        }
    }
}

pub(super) struct SlowCall {
    pub call: Call,
    pub end_ns: u64,
    pub moments: Vec<Moment>,
}

#[derive(Default)]
pub struct Calls {
    slower_than_ns: u64,
    threads: HashMap<Tid, Thread>,
    pub(super) entered: u64,
    pub(super) slow: u64,
    /// Calls that may have been slow, and whose return was not seen.
    pub(super) unended: u64,
    /// The stacks of the samples that were in no call.
    pub(super) outside: HashMap<RawStack, u64>,
}

impl Calls {
    pub fn new(slower_than_ns: u64) -> Self {
        Self { slower_than_ns, ..Self::default() }
    }

    /// Gives up on the calls that ended unseen. One that had seemed to be inside them becomes the outermost.
    fn abandon(&mut self, tid: Tid, time_ns: u64, has_ended: impl Fn(&Call) -> bool) {
        let Some(Thread { open, moments, .. }) = self.threads.get_mut(&tid) else { return };
        let could_be_slow = |call: &Call| time_ns.saturating_sub(call.start_ns) >= self.slower_than_ns;
        self.unended += u64::from(open.first().is_some_and(|call| has_ended(call) && could_be_slow(call)));
        open.retain(|call| !has_ended(call));
        let stale = open.first().map_or(moments.len(), |call| call.first_moment);
        moments.drain(..stale);
        open.iter_mut().for_each(|call| call.first_moment -= stale);
    }

    pub(super) fn unwound_to(&mut self, tid: Tid, time_ns: u64, sp: u64) {
        self.abandon(tid, time_ns, |call| call.entry.caller_sp <= sp);
    }

    pub(super) fn exited(&mut self, tid: Tid, time_ns: u64) {
        self.unwound_to(tid, time_ns, u64::MAX);
        self.threads.remove(&tid);
    }

    pub(super) fn abandon_all(&mut self, time_ns: u64) {
        self.threads
            .keys()
            .copied()
            .collect::<Vec<_>>()
            .into_iter()
            .for_each(|tid| self.unwound_to(tid, time_ns, u64::MAX));
    }

    pub(super) fn enter(&mut self, tid: Tid, time_ns: u64, entry: &Entry, start: Location, site: Location) {
        self.entered += 1;
        let is_tail_call = self.threads.entry(tid).or_default().open.last().is_some_and(|call| {
            let is_same_frame = (call.entry.caller_sp, call.site) == (entry.caller_sp, site);
            call.is_certain && is_same_frame && call.entry.pc != entry.pc
        });
        if is_tail_call {
            return;
        }
        self.unwound_to(tid, time_ns, entry.caller_sp);
        let thread = self.threads.entry(tid).or_default();
        let (entry, first_moment) = (entry.clone(), thread.moments.len());
        let mut call = Call { entry, start_ns: time_ns, start, site, is_certain: false, first_moment };
        call.is_certain = call.breakpoint(&thread.slots).is_some();
        if thread.open.len() < MOST_NESTED {
            thread.open.push(call);
        }
    }

    pub(super) fn returned(&mut self, tid: Tid, time_ns: u64, address: u64, sp: u64) -> Option<SlowCall> {
        let thread = self.threads.get_mut(&tid)?;
        let is_this =
            |call: &Call| call.is_certain && (call.entry.return_address, call.entry.caller_sp) == (address, sp);
        if !thread.open.first().is_some_and(is_this) {
            self.unwound_to(tid, time_ns, sp);
            return None;
        }
        let (call, moments) = (thread.open.drain(..).next()?, thread.moments.drain(..));
        let is_slow = time_ns.saturating_sub(call.start_ns) >= self.slower_than_ns;
        self.slow += u64::from(is_slow);
        is_slow.then(|| SlowCall { call, end_ns: time_ns, moments: moments.collect() })
    }

    pub(super) fn armed(&mut self, tid: Tid, slot: usize, breakpoint: Option<Breakpoint>) {
        let thread = self.threads.entry(tid).or_default();
        thread.slots[slot] = breakpoint;
        thread.open.iter_mut().for_each(|call| call.is_certain &= call.breakpoint(&thread.slots).is_some());
    }

    pub fn sighted(&mut self, tid: Tid, seen: &Sighting<'_>) {
        let is_full = self.threads.get(&tid).is_some_and(|thread| thread.moments.len() >= MOST_MOMENTS);
        self.abandon(tid, seen.time_ns, |call| is_full || call.has_ended_by(seen));
        match self.threads.get_mut(&tid).filter(|thread| !thread.open.is_empty()) {
            Some(thread) if seen.is_switch => thread.leaving = Some((seen.stack, seen.frames.to_vec())),
            Some(thread) => {
                thread.confirm(seen.frames);
                thread.moments.push(Moment { time_ns: seen.time_ns, stack: seen.stack, away_ns: None });
            }
            None => *self.outside.entry(seen.stack).or_default() += 1,
        }
    }

    pub(super) fn switched_out(&mut self, tid: Tid, time_ns: u64, is_preempted: bool) {
        self.threads.entry(tid).and_modify(|thread| thread.away = Some((time_ns, is_preempted)));
    }

    pub(super) fn switched_in(&mut self, tid: Tid, time_ns: u64) {
        let Some(thread) = self.threads.get_mut(&tid) else { return };
        let (away, leaving) = (thread.away.take(), thread.leaving.take());
        let Some((since_ns, is_preempted)) = away.filter(|_| !thread.open.is_empty()) else { return };
        let (stack, frames) = leaving.unwrap_or((RawStack::only(Leaf::StackLost), Vec::new()));
        // The stack has not moved while the thread was away.
        thread.confirm(&frames);
        let stack = if is_preempted { stack.ending_in(Leaf::WaitingForCpu) } else { stack };
        thread.moments.push(Moment { time_ns, stack, away_ns: Some(time_ns.saturating_sub(since_ns)) });
    }
}
