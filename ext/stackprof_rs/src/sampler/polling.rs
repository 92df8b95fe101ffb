//! Waits that no hook reports, found by looking at threads from outside.
//!
//! That is a C call that blocks while holding the GVL, and on Ruby 3.1 every wait. Such a thread may wake at any
//! moment, so a walk counts only if the thread's CPU clock is the same after it as before.

use stackprof_linux::procfs;
use stackprof_linux::sys::clock;
use stackprof_profile::model::State;

use super::ring::{self, Event, Record, Stack};
use super::tracked::{Clocks, Tracked};
use super::{ticks, waits};
use crate::vm::{self, gc, walk};

enum Finding {
    Running,
    Waiting(Stack),
    /// Waiting, but its stack cannot be read just now.
    Later,
}

fn look(thread: &Tracked, clocks: Clocks, record: impl FnOnce(Stack) -> Record) -> Finding {
    let has_not_run = || clock::thread_cpu(thread.tid) == Some(clocks.cpu_ns);
    if !has_not_run() || procfs::is_runnable(thread.tid) == Some(true) {
        return Finding::Running;
    }
    let mut writer = ring::lock();
    if gc::is_running() {
        return Finding::Later;
    }
    if vm::thread::ended_silently(thread.slot.thread()) {
        waits::end(thread.slot);
        return Finding::Running;
    }
    let stack = if walk::is_guarded() { writer.walk(Some(thread.slot.thread())) } else { Stack::LostUnguarded };
    if !has_not_run() {
        return Finding::Running;
    }
    // It has come back from native code and waits for the GVL, so its stack is still the one that those ticks hit.
    ticks::bill_unwalked(thread.slot, &mut writer, stack);
    writer.push(record(stack));
    Finding::Waiting(stack)
}

/// Bills `weight_ns` to the thread's stack if it is waiting, and returns whether it is.
fn poll(thread: &mut Tracked, clocks: Clocks, weight_ns: u64) -> bool {
    let slot = thread.slot;
    let record = |event, stack| Record::new(slot, event, State::Blocked, stack, clocks.wall_ns, weight_ns);
    let in_same_wait = thread.was_waiting && clocks.cpu_ns == thread.polled.cpu_ns;
    if in_same_wait && thread.last_stacks[State::Blocked as usize].is_some() {
        ring::lock().push(record(Event::StallGoesOn, Stack::AsBefore));
        thread.polled = clocks;
        return true;
    }
    let finding = look(thread, clocks, |stack| record(Event::Stall, stack));
    if !matches!(finding, Finding::Later) {
        thread.was_waiting = matches!(finding, Finding::Waiting(Stack::Walked));
        thread.polled = clocks;
    }
    !matches!(finding, Finding::Running)
}

/// A thread that is changing fibers can seem so too.
fn seems_ended(thread: &Tracked) -> bool {
    let _no_collection_starts = ring::lock();
    !gc::is_running() && vm::thread::ended_silently(thread.slot.thread())
}

/// For Ruby 3.1: each poll that finds a thread waiting stands for the time since the poll before.
pub fn poll_for_wait(thread: &mut Tracked, now: u64) {
    if !thread.slot.is_wanted() && !seems_ended(thread) {
        (thread.polled.wall_ns, thread.was_waiting) = (now, false);
        return;
    }
    let clocks = thread.clocks(now);
    if !thread.slot.has_ended() {
        poll(thread, clocks, now.saturating_sub(thread.polled.wall_ns));
    }
    if thread.slot.has_ended() {
        thread.disarm();
    }
}

/// For Ruby 3.1, by the thread that is marking. Another thread in native code cannot walk its stack during the
/// collection, and no hook lets it do so afterwards. That stack cannot change meanwhile, so it is read here.
pub fn bookmark_stack(thread: &Tracked) {
    let slot = thread.slot;
    let is_idle = thread.was_waiting && clock::thread_cpu(thread.tid) == Some(thread.polled.cpu_ns);
    if !is_idle && !slot.has_ended() && !vm::thread::ended_silently(slot.thread()) {
        let mut writer = ring::lock();
        ticks::bill_unwalked(slot, &mut writer, Stack::AsBefore);
        let stack = writer.walk(Some(slot.thread()));
        writer.push(Record::new(slot, Event::Bookmark, State::Native, stack, 0, 0));
    }
}

/// For the thread that holds the GVL. Returns whether it is stalled. A `closely_watched` thread is polled often
/// enough for each poll to stand for its whole interval; otherwise only the time that it lost counts.
pub fn poll_for_stall(thread: &mut Tracked, now: u64, last_round: u64, closely_watched: bool) -> bool {
    let (clocks, before) = (thread.clocks(now), thread.polled);
    let lost_ns = now.saturating_sub(before.wall_ns).saturating_sub(clocks.cpu_ns.saturating_sub(before.cpu_ns));
    let interval_ns = now.saturating_sub(last_round);
    let held_ns = now.saturating_sub(thread.slot.acquired_at.get());
    let weight_ns = if closely_watched { interval_ns } else { interval_ns.min(lost_ns).min(held_ns) };
    if !closely_watched && lost_ns < interval_ns / 16 {
        thread.polled = clocks;
        thread.was_waiting = false;
        return false;
    }
    poll(thread, clocks, weight_ns)
}
