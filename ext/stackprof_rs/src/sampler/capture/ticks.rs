//! Samples of threads that are on a CPU. All but `at_safe_point` may run in a signal handler.

use stackprof_profile::model::State;

use super::flags::{KERNEL_TICK_NS, OVERHEAD_NS, WITHOUT_SIGNALS};
use super::record::{Event, Record, Stack};
use super::ring::{self, WriterGuard};
use super::slots::SlotId;
use crate::platform::{self, clock};
use crate::vm::{self, gc};

/// Sampling slows down rather than spend more than one part in this many on walking.
const WALK_BUDGET: u64 = 10;
/// Work in a handler is timed by the wall clock. Past this, and unlike the walk before, it was probably preempted.
pub(super) const LONGEST_UNDOUBTED_NS: u64 = 100_000;

/// In the portable build, a thread that loses less than this at a stretch has probably only waited for a CPU.
const SHORTEST_STALL_NS: u64 = 50_000_000;

pub fn needs_task_clock(period_ns: u64) -> bool {
    period_ns + period_ns / 16 < KERNEL_TICK_NS.get()
}

/// A little short, so that it drifts across work that repeats at the asked rate, as it may at 1,000 Hz.
pub fn task_clock_period(period_ns: u64) -> u64 {
    period_ns - period_ns / 127
}

/// `None` if nobody wants a sample of the thread now.
pub(super) fn affordable_period(slot: SlotId) -> Option<u64> {
    slot.wanted_period_ns().map(|period| period.max(WALK_BUDGET * slot.walk_cost_ns.get()))
}

/// Records the ticks off the GVL that came while another thread was collecting.
pub fn bill_unwalked(slot: SlotId, writer: &mut WriterGuard, stack: Stack) {
    if slot.unwalked_native_ns.get() > 0 {
        let weight = slot.unwalked_native_ns.replace(0);
        writer.push(Record::new(slot, Event::Tick, State::Native, stack, clock::monotonic(), weight));
    }
}

/// Walks the calling thread, and keeps account of what that costs.
pub fn timed_walk(slot: SlotId, writer: &mut WriterGuard, began: u64) -> Stack {
    let stack = writer.walk(None);
    let cost = clock::monotonic().saturating_sub(began);
    slot.walk_cost_ns.set(cost.min(slot.last_walk_ns.replace(cost)));
    OVERHEAD_NS.add(cost.min(LONGEST_UNDOUBTED_NS.max(2 * slot.walk_cost_ns.get())));
    stack
}

/// From the postponed job: takes the sample that a signal could not.
pub fn at_safe_point(slot: SlotId) {
    let mut running_ns = slot.deferred_ns.replace(0);
    let (mut gc_ns, mut stalled_ns) = (0, 0);
    if let Some(cpu) = WITHOUT_SIGNALS.get().then(|| clock::thread_cpu(0)).flatten() {
        let unsampled = cpu.saturating_sub(slot.sampled_cpu_ns.get());
        stalled_ns = stall_before_now(slot, unsampled);
        if affordable_period(slot).is_some_and(|period| unsampled >= period / 2) {
            slot.sampled_cpu_ns.set(cpu);
            gc_ns = slot.deferred_gc_ns.replace(0).min(unsampled);
            running_ns += unsampled - gc_ns;
        }
    }
    if running_ns + gc_ns + stalled_ns > 0 {
        let (mut writer, now) = (ring::lock(), clock::monotonic());
        let stack = if gc::is_running() { Stack::LostToGc } else { timed_walk(slot, &mut writer, now) };
        for (state, weight) in [(State::Gc, gc_ns), (State::Running, running_ns)] {
            if weight > 0 {
                writer.push(Record::new(slot, Event::Tick, state, stack, now, weight));
            }
        }
        if stalled_ns > 0 {
            writer.push(Record::new(slot, Event::Stall, State::Blocked, stack, now, stalled_ns));
        }
    }
}

/// The portable build cannot poll for a C call that blocks with the GVL. The job runs as soon as such a call returns, so
/// the time that the thread has lost since the job last ran goes to that call's line.
fn stall_before_now(slot: SlotId, cpu_ns: u64) -> u64 {
    let Some(acquired_at) = slot.holds_gvl_since().filter(|_| platform::IS_PORTABLE && vm::HAS_GVL_HOOKS) else {
        return 0;
    };
    let now = clock::monotonic();
    let lost_ns = now.saturating_sub(slot.checked_at.replace(now).max(acquired_at)).saturating_sub(cpu_ns);
    if lost_ns >= SHORTEST_STALL_NS && slot.is_wanted() { lost_ns } else { 0 }
}
