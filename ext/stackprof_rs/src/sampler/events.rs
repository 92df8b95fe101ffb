//! What the sampler does when the VM calls: hooks, collections and the postponed job.

use magnus::{Error, Ruby};
use stackprof_linux::sys::clock;
use stackprof_profile::model::State;

use super::flags::{ACTIVE, LABELS_USED, WATCHING};
use super::fork::lock_in_this_process;
use super::ring::{self, Event, Record, Stack};
use super::slots::{self, SlotId};
use super::tracked::Tracked;
use super::{memory, parking, settling, state, ticks, waits, watching};
use crate::vm::gc::{Collector, Root};
use crate::vm::hooks::{GvlEvent, Listener};
use crate::vm::thread::Living;
use crate::vm::{self, Object, postponed};

/// Lazy sweeping pauses thousands of times a second, for microseconds. Samples account for those.
const SHORTEST_GC_SPAN_NS: u64 = 100_000;

pub struct Events;

impl Listener for Events {
    fn thread_began(ruby: &Ruby) -> Result<(), Error> {
        if !ACTIVE.get() {
            return Ok(());
        }
        let living = Living { thread: vm::thread::current(ruby), tid: slots::own_tid(), wants_gvl: false };
        // Ruby 3.1 and 3.2 reuse the native thread of one that was killed.
        if let Some(last_tenant) = SlotId::own().filter(|slot| slot.thread() != living.thread) {
            waits::end(last_tenant);
        }
        let named = name_threads(ruby, SlotId::has_ended);
        lock_in_this_process(ruby).track(ruby, &living);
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
        if WATCHING.get() {
            watching::fiber_switched(ruby);
        }
    }

    #[inline]
    fn gvl(event: GvlEvent, thread: Option<Object>) {
        if !slots::any_in_use() {
            return;
        }
        let Some(slot) = thread.map_or_else(SlotId::own, SlotId::of_thread).filter(|slot| !slot.has_ended()) else {
            return;
        };
        waits::on_gvl_event(slot, event);
        if event == GvlEvent::ThreadExited {
            // No holder of the sampler's lock waits for the scheduler's, which this thread holds.
            state::lock().threads.get_mut(&slot).into_iter().for_each(Tracked::disarm);
        }
    }

    fn gc_pause(beginning: bool) {
        let Some(slot) = SlotId::own() else { return };
        let now = clock::monotonic();
        let began = slot.gc_began_at.replace(if beginning { now } else { 0 });
        if beginning || began == 0 {
            return;
        }
        slot.gc_ns.add(now - began);
        if now - began >= SHORTEST_GC_SPAN_NS && slot.is_wanted() {
            ring::lock().push(Record::new(slot, Event::GcPause, State::Gc, Stack::AsBefore, now, now - began));
        }
    }
}

impl Root for Events {
    fn mark(collector: &Collector) {
        let mut sampler = state::lock();
        sampler.mark(collector);
        memory::on_collection(&mut sampler, collector.was_asked_for());
        // Whoever calls `GC.start` expects what is unreachable to go, and is not in a hot loop.
        if !sampler.raw.is_empty() && (collector.was_asked_for() || sampler.raw.is_large()) {
            sampler.release_wanted = true;
            postponed::request();
        }
    }

    fn mark_old(collector: &Collector) {
        state::lock().raw.pin_old(collector);
    }

    fn compacted(collector: &Collector) {
        let mut sampler = state::lock();
        drop(ring::lock());
        sampler.drain();
        sampler.raw.follow_moves(collector);
        memory::follow_moves(&mut sampler, collector);
    }

    fn vm_exiting() {
        let mut sampler = state::lock();
        sampler.vm_exiting = true;
        state::reconfigure(sampler);
    }
}

pub fn postponed_job(ruby: &Ruby) {
    if let Some(slot) = SlotId::own() {
        ticks::at_safe_point(slot);
    }
    let sampler = lock_in_this_process(ruby);
    if sampler.release_wanted {
        settling::release(ruby, sampler);
    } else {
        drop(sampler);
    }
    memory::at_safe_point(ruby);
    parking::wake_parked(ruby);
}

pub fn refresh_labels(ruby: &Ruby) {
    if let Some(slot) = SlotId::own() {
        slot.labels.set(vm::thread::labels(ruby, slot.thread()).0 as u64);
    }
}

/// Reads the names of the chosen threads, which may have changed, and retires those of them that have ended.
/// Calls Ruby; if that raises, the threads are retired all the same.
pub fn name_threads(ruby: &Ruby, chosen: impl Fn(SlotId) -> bool) -> Result<(), Error> {
    let slots: Vec<(SlotId, u64)> = {
        let sampler = lock_in_this_process(ruby);
        sampler.threads.keys().filter(|&&slot| chosen(slot)).map(|&slot| (slot, slot.serial.get())).collect()
    };
    let mut outcome = Ok(());
    for (slot, serial) in slots {
        // Other threads run in between, and may have let go of this one.
        let is_unchanged = || slot.serial.get() == serial && slot.thread() != Object::NONE;
        let mut name = None;
        if is_unchanged() && outcome.is_ok() {
            outcome = vm::thread::name(ruby, slot.thread().value(ruby)).map(|read| name = Some(read));
        }
        let mut sampler = state::lock();
        if let Some(thread) = sampler.threads.get_mut(&slot).filter(|_| is_unchanged()) {
            thread.name = name.unwrap_or_else(|| thread.name.take());
            if slot.has_ended() {
                sampler.retire(slot);
            }
        }
    }
    outcome
}
