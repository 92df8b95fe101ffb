//! Time that a thread spends without the GVL, from Ruby's hooks. Runs under the scheduler's lock: no allocation.
//!
//! Releasing and wanting the GVL mostly just stamp the time. A stack cannot change off the GVL, so it is read on
//! getting the GVL back, and only if the wait earns a sample: a long one does by itself, and short ones add up.

use std::ops::RangeInclusive;

use stackprof_profile::model::State;

use super::absence::{Absence, SHORTEST_WAIT_NS};
use super::flags::{JOB_WANTED_SOON, LAST_ACQUIRER, TIMELINE, WITHOUT_SIGNALS, Word};
use super::record::{Event, Record, Stack};
use super::slots::SlotId;
use super::{ring, ticks};
use crate::platform::{self, clock};
use crate::vm::hooks::GvlEvent;
use crate::vm::{self, gc, postponed};

/// Time that a thread lost with the GVL must not pass for blocking in its next call without it. Telling them apart
/// takes a system call, so about one sampling period with the GVL may go unchecked.
const UNCHECKED_NS: RangeInclusive<u64> = 1_000_000..=10_000_000;

/// The GVL's queue is sampled at about the rate asked for in all, not at that rate for each thread in it.
const LONGEST_QUEUE: u64 = 8;

/// How often a sampled thread has got the GVL.
static TURNS: Word = Word::new();

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Standing {
    HoldsGvl,
    WantsGvl,
    Away,
}

pub fn begin(slot: SlotId, standing: Standing, now: u64, cpu_ns: u64) {
    slot.unexplained_ns.set(now.wrapping_sub(cpu_ns));
    slot.unexplained_at.set(now);
    if standing == Standing::HoldsGvl {
        now_holds_gvl(slot, now);
    } else if vm::HAS_GVL_HOOKS {
        slot.released_at.set(now);
        slot.wanted_at.set(if standing == Standing::WantsGvl { now } else { 0 });
    }
}

/// Samples a new thread's wait for its first turn. A record for every thread would give each a row in every recording.
pub fn record_first_wait(slot: SlotId, made_at: u64, now: u64) {
    let offer = |period| slot.gvl_wait_thinner.thin(|thinner| thinner.offer_wait(now - made_at, period, now));
    if let Some(weight) = slot.wanted_period_ns().and_then(offer) {
        ring::lock().push(Record::new(slot, Event::Wait, State::GvlWait, Stack::NotBegun, now, weight));
    }
}

#[inline]
pub fn on_gvl_event(slot: SlotId, event: GvlEvent) {
    match event {
        // Ruby reports some releases twice.
        GvlEvent::Released if slot.released_at.get() == 0 => released(slot),
        GvlEvent::Wanted => wanted(slot),
        GvlEvent::Acquired => acquired(slot),
        GvlEvent::ThreadExited => end(slot),
        GvlEvent::Released | GvlEvent::ThreadMade => {}
    }
}

/// Stops the thread's clocks. The sampler lets go of it when it next has the GVL.
pub fn end(slot: SlotId) {
    if !slot.has_ended() {
        slot.cpu_at_end_ns.set(slot.cpu_ns().unwrap_or(0));
        slot.ended_at.set(clock::monotonic());
    }
}

fn read_unexplained(slot: SlotId, now: u64) -> Option<u64> {
    let cpu_ns = platform::keep_errno(|| slot.cpu_ns())?;
    slot.unexplained_at.set(now);
    Some(now.wrapping_sub(cpu_ns))
}

fn released(slot: SlotId) {
    let now = clock::monotonic();
    slot.released_at.set(now);
    let period_ns = slot.wanted_period_ns().unwrap_or(u64::MAX);
    if now.saturating_sub(slot.unexplained_at.get()) >= period_ns.clamp(*UNCHECKED_NS.start(), *UNCHECKED_NS.end()) {
        slot.unexplained_ns.set(read_unexplained(slot, now).unwrap_or(slot.unexplained_ns.get()));
    }
}

fn wanted(slot: SlotId) {
    if slot.wanted_at.get() == 0 {
        slot.wanted_at.set(clock::monotonic());
        slot.turns_when_wanted.set(TURNS.get());
    }
}

/// Adds the absence to the thread's sums.
fn measure(slot: SlotId, times @ [.., now]: [u64; 3]) -> Absence {
    let (absence, unexplained_ns) = Absence::measure(times, slot.unexplained_ns.get(), || read_unexplained(slot, now));
    slot.unexplained_ns.set(unexplained_ns);
    // A wait for the GVL is explained, so it brings the next check no nearer.
    slot.unexplained_at.set(now.min(slot.unexplained_at.get() + absence.gvl_wait_ns));
    slot.blocked_ns.set(slot.blocked_ns.get() + absence.blocked_ns);
    slot.gvl_wait_ns.set(slot.gvl_wait_ns.get() + absence.gvl_wait_ns);
    absence
}

/// `weigh` gives each part's weight, or `None` to skip it. `walk` is called only if some part is recorded.
fn record(
    slot: SlotId,
    absence: &Absence,
    now: u64,
    weigh: impl Fn(State, u64) -> Option<u64>,
    walk: impl FnOnce(&mut ring::WriterGuard) -> Stack,
) {
    // Without signals nothing else sees CPU time off the GVL.
    let mut native_ns = 0;
    if WITHOUT_SIGNALS.get() {
        native_ns = absence.native_ns;
        slot.sampled_cpu_ns.add(native_ns);
    }
    if slot.unwalked_native_ns.get() > 0 {
        native_ns += slot.unwalked_native_ns.replace(0);
    }
    let parts = [
        (Event::Tick, State::Native, absence.wanted_at, native_ns),
        (Event::Wait, State::Blocked, absence.wanted_at, absence.blocked_ns),
        (Event::Wait, State::GvlWait, now, absence.gvl_wait_ns),
    ];
    let weights = parts.map(|(_, state, _, ns)| if ns > 0 { weigh(state, ns) } else { None });
    if weights.iter().all(Option::is_none) {
        return;
    }
    platform::keep_errno(|| {
        let mut writer = ring::lock();
        // Only another Ractor can be collecting while this one holds its GVL.
        let stack = if gc::is_running() { Stack::LostToGc } else { walk(&mut writer) };
        for ((event, state, end, _), weight) in parts.into_iter().zip(weights) {
            if let Some(weight) = weight {
                writer.push(Record::new(slot, event, state, stack, end, weight));
            }
        }
    });
}

pub(super) fn now_holds_gvl(slot: SlotId, now: u64) {
    slot.released_at.set(0);
    slot.wanted_at.set(0);
    slot.ticks_while_released.set(0);
    slot.acquired_at.set(now);
    LAST_ACQUIRER.set(slot.0.into());
}

fn acquired(slot: SlotId) {
    let (now, last) = (clock::monotonic(), SlotId::last_acquirer());
    if !vm::REPORTS_YIELDS && last != slot && last.released_at.get() == 0 {
        wanted(last);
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
        record_own(slot, [released_at, wanted_at, now]);
    }
    // Ruby checks for interrupts before it returns from C, so YJIT code never sees this one.
    if JOB_WANTED_SOON.take() {
        platform::keep_errno(postponed::request);
    }
}

#[inline(never)]
fn record_own(slot: SlotId, times @ [.., now]: [u64; 3]) {
    let absence = measure(slot, times);
    let Some(tick_period) = ticks::affordable_period(slot) else { return };
    // Totals over a long window, and calls, which have exact sums, need fewer samples of short waits than a timeline.
    let period = tick_period * if TIMELINE.get() { 1 } else { 2 };
    let place_in_queue = TURNS.get().saturating_sub(slot.turns_when_wanted.get()).clamp(1, LONGEST_QUEUE);
    let weigh = |state, ns| {
        let (thinner, period) = match state {
            State::Blocked => (&slot.blocked_thinner, period),
            State::GvlWait => (&slot.gvl_wait_thinner, period * place_in_queue),
            _ => (&slot.tick_thinner, tick_period),
        };
        thinner.thin(|thinner| thinner.offer_wait(ns, period, now))
    };
    record(slot, &absence, now, weigh, |writer| ticks::timed_walk(slot, writer, now));
}

/// When the present wait began, or 0. Recording a wait moves `latest` on.
fn began(slot: SlotId, first: &Word, latest: &Word) -> u64 {
    if first.get() > slot.acquired_at.get() { first.get() } else { latest.get() }
}

/// Where the thread stands by the hooks, and since when at the latest.
pub fn standing(slot: SlotId) -> (Standing, u64) {
    match (slot.wanted_at.get(), slot.released_at.get()) {
        (0, 0) => (Standing::HoldsGvl, slot.acquired_at.get()),
        (0, _) => (Standing::Away, began(slot, &slot.first_released_at, &slot.released_at)),
        _ => (Standing::WantsGvl, began(slot, &slot.first_wanted_at, &slot.wanted_at)),
    }
}

/// Records what another thread has waited up to `now`. The caller holds the GVL, so that thread cannot move on.
pub fn record_so_far(slot: SlotId, now: u64) {
    for (first, latest) in [(&slot.first_released_at, &slot.released_at), (&slot.first_wanted_at, &slot.wanted_at)] {
        first.set(began(slot, first, latest));
    }
    let (released_at, wanted_at) = match (slot.released_at.get(), slot.wanted_at.get()) {
        (0, 0) => return,
        (released_at, 0) => (released_at, now),
        (released_at, wanted_at) => {
            slot.wanted_at.set(now);
            (if released_at == 0 { wanted_at } else { released_at }, wanted_at.min(now))
        }
    };
    slot.released_at.set(now);
    let absence = measure(slot, [released_at, wanted_at, now]);
    if slot.is_wanted() {
        record(slot, &absence, now, |_, ns| Some(ns), |writer| writer.walk(Some(slot.thread())));
    }
}
