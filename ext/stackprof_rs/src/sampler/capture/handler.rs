//! What a thread does in the signal handler of a tick.
//!
//! Each thread has a CPU timer, which fires on scheduler ticks, in user or kernel mode. For a higher rate a perf event
//! takes over in user mode. Ticks get equal weights, which the recorder scales to the thread's clock: weighting each
//! by the time since the last would bill short phases to their neighbours.

use stackprof_profile::model::State;

use super::flags::{JOB_WANTED_NOW, KERNEL_TICK_NS, OVERHEAD_NS, TASK_CLOCK_WANTED, WAKEUP};
use super::record::{Copied, Event, Record, Stack};
use super::ring::{self, WriterGuard};
use super::slots::SlotId;
use super::ticks::{
    LONGEST_UNDOUBTED_NS, affordable_period, bill_unwalked, needs_task_clock, task_clock_period, timed_walk,
};
use super::waits;
use crate::platform::tick_signal::{self, Source, Tick};
use crate::platform::{self, clock};
use crate::vm::{self, gc, gvl, postponed, walk};

/// Returns false if the program handles that signal.
pub fn claim(signal: i32) -> bool {
    tick_signal::claim(signal, on_tick)
}

fn on_tick(tick: Tick) {
    let Some(slot) = SlotId::of_tid(platform::current_tid()) else { return };
    let now = clock::monotonic();
    let holds_gvl = holds_gvl(slot, now);
    if tick.source == Source::Summons {
        return answer_summons(slot, tick, holds_gvl, now);
    }
    if slot.wanted_period_ns().is_none_or(|wanted| wanted > slot.timer_period_ns.get()) {
        slot.spare_ticks.add(1);
    }
    let Some(period) = affordable_period(slot) else { return };
    let Some(weight) = weigh(slot, tick.source, now) else { return };
    let Some(weight) = slot.tick_thinner.thin(|thinner| thinner.offer_tick(weight, period, now)) else { return };
    let Some(mut writer) = ring::try_lock() else { return slot.carried_ns.add(weight) };
    let weight = weight + slot.carried_ns.replace(0);

    // Read under the writer's lock: see `ring`.
    let collecting = gc::is_running();
    let state = state_of(slot, holds_gvl, collecting);
    if state == State::Gc && !vm::HAS_HARMLESS_GC_HOOKS {
        slot.gc_ns.add(weight);
    }
    let stack = match state {
        // Another thread's collection may move what this one would read.
        State::Native if collecting => return slot.unwalked_native_ns.add(weight),
        _ if !tick.faults_blocked && walk::is_guarded() => timed_walk(slot, &mut writer, now),
        // Compaction. The stack has not changed since the tick that hit this collection's marking.
        State::Gc if slot.gc_count_at_walk.get() == gc::count() => Stack::AsBefore,
        State::Gc => Stack::LostToGc,
        State::Running if !tick.faults_blocked => {
            slot.deferred_ns.add(weight);
            return postponed::request();
        }
        _ => Stack::LostUnguarded,
    };
    if state == State::Gc && stack == Stack::Walked {
        slot.gc_count_at_walk.set(gc::count());
    }
    if state != State::Native {
        bill_unwalked(slot, &mut writer, Stack::AsBefore);
    }
    let unwalked = if state == State::Native { slot.unwalked_native_ns.replace(0) } else { 0 };
    let wants_native = slot.wants_native.get() != 0 && stack == Stack::Walked && state != State::Gc;
    let copied = if wants_native { timed_copy(&mut writer, tick, now) } else { Copied::No };
    writer.push(Record { copied, ..Record::new(slot, Event::Tick, state, stack, now, weight + unwalked) });
    if state == State::Running && JOB_WANTED_NOW.take() {
        postponed::request();
    }
}

fn state_of(slot: SlotId, holds_gvl: bool, collecting: bool) -> State {
    match (holds_gvl && (!collecting || still_holds_gvl(slot)), collecting) {
        (false, _) => State::Native,
        (true, true) => State::Gc,
        (true, false) => State::Running,
    }
}

/// The summons comes again at each tick, so a bad moment is simply passed over.
fn answer_summons(slot: SlotId, tick: Tick, holds_gvl: bool, now: u64) {
    let Some(mut writer) = ring::try_lock() else { return };
    let collecting = gc::is_running();
    let state = state_of(slot, holds_gvl, collecting);
    let is_settled = state != State::Native || (!collecting && gvl::in_blocking_region());
    if is_settled && !tick.faults_blocked && walk::is_guarded() && writer.walk(None) == Stack::Walked {
        let copied = if collecting { Copied::No } else { writer.copy_native_stack(tick.context.registers(), now) };
        writer.push(Record { copied, ..Record::new(slot, Event::Look, state, Stack::Walked, now, 0) });
    }
}

fn weigh(slot: SlotId, source: Source, now: u64) -> Option<u64> {
    let period = slot.timer_period_ns.get();
    let Source::CpuTimer { cpu_ns } = source else { return Some(task_clock_period(period)) };
    if slot.has_task_clock.get() == 0 {
        if needs_task_clock(period) {
            TASK_CLOCK_WANTED.set(true);
            if slot.wanted_task_clock_at.replace(now) == 0 {
                WAKEUP.wake();
            }
        }
        return Some(cpu_ns);
    }
    slot.wanted_task_clock_at.set(now);
    // In kernel mode this tick is the only witness. In user mode perf is a fairer one: on a busy machine threads get
    // their CPU just after a tick, so ticks miss short bursts.
    let user_ticks = clock::thread_user_ticks(0).unwrap_or(0);
    let user_ns = user_ticks.saturating_sub(slot.user_ticks_ns.replace(user_ticks));
    Some(cpu_ns.saturating_sub(user_ns)).filter(|&kernel_ns| kernel_ns >= KERNEL_TICK_NS.get() / 2)
}

fn holds_gvl(slot: SlotId, now: u64) -> bool {
    if !vm::HAS_GVL_HOOKS {
        return !gvl::in_blocking_region() && still_holds_gvl(slot);
    }
    // Ruby reports a release and then no acquiring when an interrupt cancels a sleep. Three ticks in a row outside a
    // blocking region are too much CPU time for falling asleep, so they show that this happened.
    if slot.released_at.get() != 0 && slot.wanted_at.get() == 0 && !gvl::in_blocking_region() {
        slot.ticks_while_released.add(1);
        if slot.ticks_while_released.get() > 2 {
            waits::now_holds_gvl(slot, now);
        }
    }
    slot.released_at.get() == 0
}

/// On 3.1 a thread that is falling asleep looks like the holder until another has taken the GVL.
fn still_holds_gvl(slot: SlotId) -> bool {
    slot.took_gvl_last().unwrap_or(true)
}

fn timed_copy(writer: &mut WriterGuard, tick: Tick, end_ns: u64) -> Copied {
    let began = clock::monotonic();
    let copied = writer.copy_native_stack(tick.context.registers(), end_ns);
    OVERHEAD_NS.add(clock::monotonic().saturating_sub(began).min(LONGEST_UNDOUBTED_NS));
    copied
}
