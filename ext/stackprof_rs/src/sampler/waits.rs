//! Time that a thread spends without the GVL, from Ruby's hooks. Runs under the scheduler's lock: no allocation.
//!
//! Releasing and wanting the GVL mostly just stamp the time. A stack cannot change off the GVL, so it is read on
//! getting the GVL back, and only if the wait earns a sample: a long one does by itself, and short ones add up.

use stackprof_linux::sys::{clock, process};
use stackprof_profile::model::State;

use super::flags::{JOB_WANTED_SOON, LAST_ACQUIRER, TIMELINE, WITHOUT_SIGNALS};
use super::ring::{self, Event, Record, Stack};
use super::slots::{Slot, SlotId, Word};
use super::ticks;
use crate::vm::hooks::GvlEvent;
use crate::vm::{self, gc, postponed};

/// Less than this is the hand-over itself, which is CPU time: sleeping and waking take longer.
pub const SHORTEST_WAIT_NS: u64 = 10_000;

/// Time that a thread lost with the GVL must not pass for blocking in its next call without it. Telling them apart
/// takes a system call, so this much may go unchecked.
const LONGEST_UNCHECKED_NS: u64 = 1_000_000;

/// The GVL's queue is sampled at about the rate asked for in all, not at that rate for each thread in it.
const LONGEST_QUEUE: u64 = 8;

/// How often a sampled thread has got the GVL.
static TURNS: Word = Word::new();

pub fn on_gvl_event(slot: SlotId, event: GvlEvent) {
    match event {
        // Ruby reports some releases twice.
        GvlEvent::Released if slot.released_at.get() == 0 => released(slot),
        GvlEvent::Wanted if slot.wanted_at.get() == 0 => {
            slot.wanted_at.set(clock::monotonic());
            slot.turns_when_wanted.set(TURNS.get());
        }
        GvlEvent::Acquired => acquired(slot),
        GvlEvent::ThreadExited => end(slot),
        GvlEvent::Released | GvlEvent::Wanted => {}
    }
}

/// Stops the thread's clocks. The sampler lets go of it when it next has the GVL.
pub fn end(slot: SlotId) {
    if !slot.has_ended() {
        slot.cpu_at_end_ns.set(slot.cpu_ns().unwrap_or(0));
        slot.ended_at.set(clock::monotonic());
    }
}

pub fn start_counting(slot: &Slot, now: u64, cpu_ns: u64) {
    slot.unexplained_ns.set(now.wrapping_sub(cpu_ns));
    slot.unexplained_at.set(now);
}

fn released(slot: SlotId) {
    let now = clock::monotonic();
    slot.released_at.set(now);
    if now.saturating_sub(slot.unexplained_at.get()) >= LONGEST_UNCHECKED_NS {
        process::keep_errno(|| slot.cpu_ns()).into_iter().for_each(|cpu_ns| start_counting(&slot, now, cpu_ns));
    }
}

/// One stretch without the GVL, in the order that its parts came.
struct Absence {
    native_ns: u64,
    blocked_ns: u64,
    wanted_at: u64,
    gvl_wait_ns: u64,
}

impl Absence {
    fn measure(slot: SlotId, released_at: u64, wanted_at: u64, now: u64) -> Self {
        let a_wait = |ns: u64| if ns < SHORTEST_WAIT_NS { 0 } else { ns };
        let (away_ns, gvl_wait_ns) =
            (a_wait(wanted_at.saturating_sub(released_at)), a_wait(now.saturating_sub(wanted_at)));
        let before = slot.unexplained_ns.get().wrapping_add(gvl_wait_ns);
        // The CPU clock is a system call, so it is read only after an absence that is long enough to hide a sleep.
        let cpu = if away_ns > 0 { slot.cpu_ns() } else { None };
        match cpu {
            Some(cpu_ns) => start_counting(&slot, now, cpu_ns),
            None => slot.unexplained_ns.set(before),
        }
        let blocked_ns = (slot.unexplained_ns.get().wrapping_sub(before) as i64).clamp(0, away_ns as i64) as u64;
        Self { native_ns: away_ns - blocked_ns, blocked_ns, wanted_at, gvl_wait_ns }
    }

    /// `weigh` gives each part's weight, or `None` to skip it. `walk` is called only if some part is recorded.
    fn record(
        &self,
        slot: SlotId,
        now: u64,
        weigh: impl Fn(State, u64) -> Option<u64>,
        walk: impl FnOnce(&mut ring::WriterGuard) -> Stack,
    ) {
        slot.blocked_ns.set(slot.blocked_ns.get() + self.blocked_ns);
        slot.gvl_wait_ns.set(slot.gvl_wait_ns.get() + self.gvl_wait_ns);
        if !slot.is_wanted() {
            return;
        }
        // Without signals nothing else sees CPU time off the GVL.
        let native_ns = if WITHOUT_SIGNALS.get() { self.native_ns } else { 0 };
        slot.sampled_cpu_ns.add(native_ns);
        let native_ns = native_ns + slot.unwalked_native_ns.replace(0);
        let parts = [
            (Event::Tick, State::Native, self.wanted_at, native_ns),
            (Event::Wait, State::Blocked, self.wanted_at, self.blocked_ns),
            (Event::Wait, State::GvlWait, now, self.gvl_wait_ns),
        ];
        let weights = parts.map(|(_, state, _, ns)| if ns > 0 { weigh(state, ns) } else { None });
        if weights.iter().any(Option::is_some) {
            let mut writer = ring::lock();
            // Only another Ractor can be collecting while this one holds its GVL.
            let stack = if gc::is_running() { Stack::LostToGc } else { walk(&mut writer) };
            for ((event, state, end, _), weight) in parts.into_iter().zip(weights) {
                weight.into_iter().for_each(|weight| writer.push(Record::new(slot, event, state, stack, end, weight)));
            }
        }
    }
}

pub fn now_holds_gvl(slot: SlotId, now: u64) {
    slot.released_at.set(0);
    slot.wanted_at.set(0);
    slot.ticks_while_released.set(0);
    slot.acquired_at.set(now);
    LAST_ACQUIRER.set(slot.0.into());
}

fn acquired(slot: SlotId) {
    let now = clock::monotonic();
    let last = SlotId(LAST_ACQUIRER.get() as u16);
    if !vm::REPORTS_YIELDS && last != slot && last.released_at.get() == 0 {
        on_gvl_event(last, GvlEvent::Wanted);
    }
    // 3.2 reports no release when a thread yields, and a thread may have wanted the GVL since before we looked.
    let (released_at, wanted_at) = match (slot.released_at.get(), slot.wanted_at.get()) {
        (0, 0) => (now, now),
        (0, only) | (only, 0) => (only, only),
        both => both,
    };
    now_holds_gvl(slot, now);
    TURNS.set(TURNS.get() + 1);
    if now.saturating_sub(released_at) >= SHORTEST_WAIT_NS {
        process::keep_errno(|| record_own(slot, &Absence::measure(slot, released_at, wanted_at, now), now));
    }
    // Ruby checks for interrupts before it returns from C, so YJIT code never sees this one.
    if JOB_WANTED_SOON.take() {
        postponed::request();
    }
}

fn record_own(slot: SlotId, absence: &Absence, now: u64) {
    // Totals over a long window, and calls, which have exact sums, need fewer samples of short waits than a timeline.
    let period = ticks::affordable_period(slot) * if TIMELINE.get() { 1 } else { 2 };
    let place_in_queue = TURNS.get().saturating_sub(slot.turns_when_wanted.get()).clamp(1, LONGEST_QUEUE);
    let weigh = |state, ns| {
        let (thinner, period) = match state {
            State::Blocked => (&slot.blocked_thinner, period),
            State::GvlWait => (&slot.gvl_wait_thinner, period * place_in_queue),
            _ => (&slot.tick_thinner, ticks::affordable_period(slot)),
        };
        thinner.thin(|thinner| thinner.offer_wait(ns, period, now))
    };
    absence.record(slot, now, weigh, |writer| ticks::timed_walk(slot, writer, now));
}

/// Records what another thread has waited up to `now`. The caller holds the GVL, so that thread cannot move on.
pub fn record_so_far(slot: SlotId, now: u64) {
    let (released_at, wanted_at) = match (slot.released_at.get(), slot.wanted_at.get()) {
        (0, 0) => return,
        (released_at, 0) => (released_at, now),
        (released_at, wanted_at) => {
            slot.wanted_at.set(now);
            (if released_at == 0 { wanted_at } else { released_at }, wanted_at.min(now))
        }
    };
    slot.released_at.set(now);
    let absence = Absence::measure(slot, released_at, wanted_at, now);
    absence.record(slot, now, |_, ns| Some(ns), |writer| writer.walk(Some(slot.thread())));
}
