//! Waits that no hook reports, found by looking at threads from outside.
//!
//! That is a C call that blocks while holding the GVL, and on Ruby 3.1 every wait. A poll has three steps, so that the
//! worker can take the slow one without the sampler's lock:
//!
//! 1. `for_wait` or `for_stall` reads the thread's clocks, and may find it a `Suspect`.
//! 2. `Suspect::ask_kernel` tells sleeping from waiting for a CPU.
//! 3. `Suspect::conclude` walks its stack. The thread may wake at any moment, so the walk counts only if its CPU clock
//!    has still not moved.

use stackprof_profile::model::State;

use super::Registry;
use super::thread::{Clocks, SampledThread};
use crate::platform::unwind::Registers;
use crate::platform::{self, Tid, clock};
use crate::sampler::capture::flags::TIMELINE;
use crate::sampler::capture::waits::Standing;
use crate::sampler::capture::{Event, Record, SlotId, Stack, own_tid, ring, ticks, waits};
use crate::vm::{self, gc, walk};

pub enum Poll {
    Running,
    /// In the wait that the last poll found. That has been recorded.
    StillWaiting,
    Unsure(Suspect),
}

impl Poll {
    pub fn suspect(self) -> Option<Suspect> {
        if let Self::Unsure(suspect) = self { Some(suspect) } else { None }
    }
}

pub struct Suspect {
    slot: SlotId,
    serial: u64,
    tid: Tid,
    polled_before: Clocks,
    clocks: Clocks,
    weight_ns: u64,
    is_asleep: bool,
}

enum Finding {
    Running,
    Waiting(Stack),
    /// Waiting, but its stack cannot be read just now.
    Later,
}

impl Suspect {
    fn has_not_run(&self) -> bool {
        clock::thread_cpu(self.tid) == Some(self.clocks.cpu_ns)
    }

    /// The thread has run since the last poll, and nobody looks closely. Without `ask_kernel` it counts as running.
    pub fn may_be_passed_over(&self) -> bool {
        self.clocks.cpu_ns != self.polled_before.cpu_ns && !self.slot.is_in_detail() && !TIMELINE.get()
    }

    pub fn ask_kernel(&mut self) {
        self.is_asleep = self.has_not_run() && platform::is_runnable(self.tid) != Some(true);
    }

    /// Bills the thread's stack if it is waiting, and returns whether it is.
    pub fn conclude(self, threads: &mut Registry) -> bool {
        // Another poll may have come in between.
        let thread = threads.tenant(self.slot, self.serial).filter(|thread| thread.polled == self.polled_before);
        let Some(thread) = thread.filter(|_| !self.slot.has_ended()) else { return false };
        let finding = if self.is_asleep { self.look() } else { Finding::Running };
        if !matches!(finding, Finding::Later) {
            thread.was_waiting = matches!(finding, Finding::Waiting(Stack::Walked));
            thread.polled = self.clocks;
        }
        if self.slot.has_ended() {
            thread.timers().disarm();
        }
        !matches!(finding, Finding::Running)
    }

    fn look(&self) -> Finding {
        let (slot, mut writer) = (self.slot, ring::lock());
        if gc::is_running() {
            return Finding::Later;
        }
        if !self.has_not_run() {
            return Finding::Running;
        }
        if vm::thread::ended_silently(slot.thread()) {
            waits::end(slot);
            return Finding::Running;
        }
        let stack = if walk::is_guarded() { writer.walk(Some(slot.thread())) } else { Stack::LostUnguarded };
        if !self.has_not_run() {
            return Finding::Running;
        }
        // It has come back from native code and waits for the GVL, so its stack is still the one that those ticks hit.
        ticks::bill_unwalked(slot, &mut writer, stack);
        writer.push(Record::new(slot, Event::Stall, State::Blocked, stack, self.clocks.wall_ns, self.weight_ns));
        Finding::Waiting(stack)
    }
}

fn poll(thread: &mut SampledThread, clocks: Clocks, weight_ns: u64) -> Poll {
    let (slot, tid, polled_before) = (thread.slot(), thread.tid(), thread.polled);
    let in_same_wait = thread.was_waiting && clocks.cpu_ns == polled_before.cpu_ns;
    if !in_same_wait || thread.last_stack(State::Blocked).is_none() {
        let serial = slot.serial();
        return Poll::Unsure(Suspect { slot, serial, tid, polled_before, clocks, weight_ns, is_asleep: false });
    }
    let record = Record::new(slot, Event::StallGoesOn, State::Blocked, Stack::AsBefore, clocks.wall_ns, weight_ns);
    ring::lock().push(record);
    thread.polled = clocks;
    Poll::StillWaiting
}

/// A thread that is changing fibers can seem so too.
fn seems_ended(slot: SlotId) -> bool {
    let _no_collection_starts = ring::lock();
    !gc::is_running() && vm::thread::ended_silently(slot.thread())
}

/// For Ruby 3.1: each poll that finds a thread waiting stands for the time since the poll before.
pub fn for_wait(thread: &mut SampledThread, now: u64) -> Poll {
    if !thread.slot().is_wanted() && !seems_ended(thread.slot()) {
        (thread.polled.wall_ns, thread.was_waiting) = (now, false);
        return Poll::Running;
    }
    let clocks = thread.clocks(now);
    if thread.slot().has_ended() {
        thread.timers().disarm();
        return Poll::Running;
    }
    poll(thread, clocks, now.saturating_sub(thread.polled.wall_ns))
}

/// For the thread that holds the GVL. A `closely_watched` thread is polled often enough for each poll to stand for its
/// whole interval; otherwise only the time that it lost counts.
pub fn for_stall(thread: &mut SampledThread, now: u64, last_round: u64, closely_watched: bool) -> Poll {
    let (clocks, before) = (thread.clocks(now), thread.polled);
    let lost_ns = now.saturating_sub(before.wall_ns).saturating_sub(clocks.cpu_ns.saturating_sub(before.cpu_ns));
    let interval_ns = now.saturating_sub(last_round);
    let held_ns = now.saturating_sub(thread.slot().holds_gvl_since().unwrap_or(now));
    let weight_ns = if closely_watched { interval_ns } else { interval_ns.min(lost_ns).min(held_ns) };
    if !closely_watched && lost_ns < interval_ns / 16 {
        (thread.polled, thread.was_waiting) = (clocks, false);
        return Poll::Running;
    }
    poll(thread, clocks, weight_ns)
}

/// Records the wait that another thread is still in. The caller holds the GVL.
pub fn catch_up(threads: &mut Registry, slot: SlotId, now: u64) {
    let Some(thread) = threads.get(slot).filter(|thread| thread.tid() != own_tid() && !slot.has_ended()) else {
        return;
    };
    if vm::HAS_GVL_HOOKS {
        waits::record_so_far(slot, now);
    } else if let Some(mut suspect) = (!platform::IS_PORTABLE).then(|| for_wait(thread, now).suspect()).flatten() {
        suspect.ask_kernel();
        suspect.conclude(threads);
    }
}

/// Records a look at a thread that was asleep with this CPU time, unless it has run since. With `registers`, the look has
/// native frames.
pub fn look_at_sleeper(slot: SlotId, cpu_ns: u64, registers: Option<Registers>) {
    let (mut writer, has_not_run) = (ring::lock(), || clock::thread_cpu(slot.tid()) == Some(cpu_ns));
    if writer.guard().is_none() || !has_not_run() {
        return;
    }
    if vm::thread::ended_silently(slot.thread()) {
        return waits::end(slot);
    }
    let wants_gvl = vm::HAS_GVL_HOOKS && waits::standing(slot).0 == Standing::WantsGvl;
    let (state, now) = (if wants_gvl { State::GvlWait } else { State::Blocked }, clock::monotonic());
    if writer.walk(Some(slot.thread())) == Stack::Walked {
        let copied = writer.copy_native_stack(registers, now);
        if has_not_run() {
            writer.push(Record { copied, ..Record::new(slot, Event::Look, state, Stack::Walked, now, 0) });
        }
    }
}

/// For Ruby 3.1, by the thread that is marking. Another thread in native code cannot walk its stack during the
/// collection, and no hook lets it do so afterwards. That stack cannot change meanwhile, so it is read here.
pub fn bookmark_stack(thread: &SampledThread) {
    let slot = thread.slot();
    let is_idle = thread.was_waiting && clock::thread_cpu(thread.tid()) == Some(thread.polled.cpu_ns);
    if !platform::IS_PORTABLE && !is_idle && !slot.has_ended() && !vm::thread::ended_silently(slot.thread()) {
        let mut writer = ring::lock();
        ticks::bill_unwalked(slot, &mut writer, Stack::AsBefore);
        let stack = writer.walk(Some(slot.thread()));
        writer.push(Record::new(slot, Event::Bookmark, State::Native, stack, 0, 0));
    }
}
