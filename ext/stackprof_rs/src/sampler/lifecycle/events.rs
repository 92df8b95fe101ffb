//! What the sampler does when the VM calls: hooks, collections and the postponed job.

use magnus::{Error, Ruby};
use stackprof_profile::model::State;

use super::fork::lock_in_this_process;
use super::{VM_IS_EXITING, parking};
use crate::platform::clock;
use crate::sampler::capture::flags::{ACTIVE, LABELS_USED, WATCHING};
use crate::sampler::capture::{self, Event, Record, SlotId, Stack, gc_pauses, ring, ticks, waits};
use crate::sampler::memory;
use crate::sampler::state::{self, callbacks, naming};
use crate::vm::gc::{self, Collector, Root};
use crate::vm::hooks::{GvlEvent, Listener};
use crate::vm::thread::Living;
use crate::vm::{self, Object};

pub struct Events;

impl Listener for Events {
    fn thread_began(ruby: &Ruby) -> Result<(), Error> {
        let thread = vm::thread::current(ruby);
        let made_at = capture::take_birth(thread);
        if !ACTIVE.get() {
            return Ok(());
        }
        // Ruby 3.1 and 3.2 reuse the native thread of one that was killed.
        if let Some(last_tenant) = SlotId::own().filter(|slot| slot.thread() != thread) {
            waits::end(last_tenant);
        }
        let named = name_threads(ruby, SlotId::has_ended);
        lock_in_this_process(ruby).track(ruby, &Living { thread, tid: capture::own_tid(), wants_gvl: false }, made_at);
        named
    }

    fn thread_ending(ruby: &Ruby) {
        if let Some(slot) = SlotId::of_thread(vm::thread::current(ruby)) {
            waits::end(slot);
            // An exception sent to a thread that is ending is lost whether or not we run.
            drop(name_threads(ruby, SlotId::has_ended));
        }
    }

    fn fiber_switched(ruby: &Ruby) {
        if LABELS_USED.get() {
            refresh_labels(ruby);
        }
        let Some(slot) = WATCHING.get().then(SlotId::own).flatten() else { return };
        slot.count_fiber_switch();
        let (leaving, arriving) = (slot.scope(), vm::thread::fiber_scope(ruby).unwrap_or(0));
        if leaving != 0 || arriving != 0 {
            slot.set_scope(0, 0, None);
            vm::stack::on_spare(|| change_scope(ruby, slot, leaving, arriving));
        }
    }

    #[inline]
    fn gvl(event: GvlEvent, thread: Option<Object>) {
        if !capture::any_in_use() {
            return;
        }
        if event == GvlEvent::ThreadMade {
            return capture::note_birth(thread);
        }
        let Some(slot) = thread.map_or_else(SlotId::own, SlotId::of_thread).filter(|slot| !slot.has_ended()) else {
            return;
        };
        waits::on_gvl_event(slot, event);
        if event == GvlEvent::ThreadExited {
            disarm(slot);
        }
    }

    fn gc_pause(beginning: bool) {
        gc_pauses::on_pause(beginning);
    }
}

/// No holder of the sampler's lock waits for the scheduler's, which the caller holds.
#[inline(never)]
fn disarm(slot: SlotId) {
    if let Some(thread) = state::lock().threads().get(slot) {
        thread.timers().disarm();
    }
}

/// On the fiber that now runs.
fn change_scope(ruby: &Ruby, slot: SlotId, leaving: u64, arriving: u64) {
    let (mut sampler, now) = (lock_in_this_process(ruby), clock::monotonic());
    sampler.drain_feeds_of(slot, leaving, Some(now));
    let (calls, recordings) = sampler.calls();
    if let Some(fiber) = calls.scope(leaving) {
        fiber.go_away(now);
    }
    let weight = calls.scope(arriving).filter(|fiber| !fiber.is_idle()).and_then(|it| it.come_back(recordings, now));
    sampler.follow_scope(slot, arriving);
    // The stack is still the one that the fiber left from.
    if let Some(weight) = weight {
        let mut writer = ring::lock();
        let stack = if gc::is_running() { Stack::LostToGc } else { ticks::timed_walk(slot, &mut writer, now) };
        writer.push(Record::new(slot, Event::Away, State::Blocked, stack, now, weight));
    }
}

impl Root for Events {
    fn mark(collector: &Collector) {
        let mut sampler = state::lock();
        sampler.mark(collector);
        memory::on_collection(&mut sampler, collector.was_asked_for());
        sampler.ask_for_release_after(collector.was_asked_for());
    }

    fn mark_old(collector: &Collector) {
        state::lock().mark_old(collector);
    }

    fn compacted(collector: &Collector) {
        let mut sampler = state::lock();
        sampler.follow_moves(collector);
        memory::follow_moves(&mut sampler, collector);
    }

    fn vm_exiting() {
        VM_IS_EXITING.set(true);
        callbacks::run(&callbacks::AT_EXIT);
        super::reconfigure(state::lock());
    }
}

pub fn postponed_job(ruby: &Ruby) {
    if let Some(slot) = SlotId::own() {
        ticks::at_safe_point(slot);
    }
    drop(lock_in_this_process(ruby));
    callbacks::run(&callbacks::AT_SAFE_POINT);
    naming::release_if_wanted(ruby);
    memory::at_safe_point(ruby);
    parking::wake_parked(ruby);
}

pub fn refresh_labels(ruby: &Ruby) {
    if let Some(slot) = SlotId::own() {
        slot.set_labels(vm::thread::labels(ruby, slot.thread()), vm::thread::request(ruby, slot.thread()));
    }
}

/// Reads the names of the chosen threads, which may have changed, and retires those of them that have ended.
/// Calls Ruby; if that raises, the threads are retired all the same.
pub fn name_threads(ruby: &Ruby, chosen: impl Fn(SlotId) -> bool) -> Result<(), Error> {
    let slots = lock_in_this_process(ruby).threads().slots();
    let slots: Vec<(SlotId, u64)> = slots.into_iter().filter(|&it| chosen(it)).map(|it| (it, it.serial())).collect();
    let mut outcome = Ok(());
    for (slot, serial) in slots {
        // Other threads run in between, and may have let go of this one.
        let mut name = None;
        if slot.serial() == serial && slot.thread() != Object::NONE && outcome.is_ok() {
            outcome = vm::thread::name(ruby, slot.thread().value(ruby)).map(|read| name = Some(read));
        }
        let mut sampler = state::lock();
        let Some(thread) = sampler.threads().tenant(slot, serial) else { continue };
        if let Some(name) = name {
            thread.set_name(name);
        }
        if slot.has_ended() {
            sampler.retire(slot);
        }
    }
    outcome
}
