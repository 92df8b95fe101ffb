//! Carrying on in a forked child, however it was forked.
//!
//! Both locks are held across `fork`, so that the child finds whole tables. Most children only `exec`, so the child's
//! handler does the least that it must, and leaves the rest to the postponed job or the next call, whichever is first.

use std::cell::RefCell;
use std::sync::MutexGuard;

use magnus::Ruby;
use stackprof_linux::Tid;
use stackprof_linux::sys::{clock, process, spare_stack, tick_signal};

use super::calls::Calls;
use super::flags::ACTIVE;
use super::native::Native;
use super::raw_stacks::RawStacks;
use super::ring::{self, WriterGuard};
use super::state::{self, Sampler};
use super::subscription::{Phase, Threads};
use super::watchdog::Watchdog;
use super::{memory, notes, slots};
use crate::vm::thread::Living;
use crate::vm::{self, postponed};

const LONGEST_WAIT_FOR_HANDLERS_NS: u64 = 20_000_000;

thread_local! {
    static HELD: RefCell<Option<(MutexGuard<'static, Sampler>, WriterGuard, Tid)>> = const { RefCell::new(None) };
}

pub fn install() {
    state::lock().pid = std::process::id();
    process::on_fork(before, in_parent, in_child);
}

extern "C" fn before() {
    let (sampler, tid) = (state::lock(), process::current_tid());
    // A tick can catch a thread that holds one of Ruby's locks, and a page fault in the handler then waits for the
    // whole fork. The child inherits the lock held, and on Ruby 3.4 hangs on it. So no other thread ticks meanwhile.
    set_others_ticking(&sampler, tid, false);
    let deadline = clock::monotonic() + LONGEST_WAIT_FOR_HANDLERS_NS;
    while tick_signal::is_being_handled() && clock::monotonic() < deadline {
        std::thread::yield_now();
    }
    let held = (sampler, ring::lock(), tid);
    drop(HELD.try_with(|cell| cell.replace(Some(held))));
}

extern "C" fn in_parent() {
    if let Ok(Some((sampler, writer, tid))) = HELD.try_with(RefCell::take) {
        drop(writer);
        process::keep_errno(|| set_others_ticking(&sampler, tid, true));
    }
}

fn set_others_ticking(sampler: &Sampler, own: Tid, ticking: bool) {
    sampler.threads.values().filter(|thread| thread.tid != own).for_each(|thread| thread.set_ticking(ticking));
}

extern "C" fn in_child() {
    slots::forget_tids_after_fork();
    tick_signal::forget_handlers_after_fork();
    spare_stack::free_all_after_fork();
    let Ok(Some((mut sampler, _writer, forking_tid))) = HELD.try_with(RefCell::take) else { return };
    // `Process.daemon` forks twice before any Ruby runs.
    sampler.forked_from.get_or_insert(forking_tid);
    sampler.threads.clear();
    sampler.namers = 0;
    // Its thread does not exist here, so it can be neither joined nor detached.
    std::mem::forget(sampler.watchdog.take());
    if ACTIVE.get() {
        postponed::request();
    }
}

/// The sampler's lock, for callers with the GVL. In a new child, first drops all of the parent's samples and restarts.
pub fn lock_in_this_process(ruby: &Ruby) -> MutexGuard<'static, Sampler> {
    let mut sampler = state::lock();
    if let Some(forking_tid) = sampler.forked_from.take() {
        restart(ruby, &mut sampler, forking_tid);
    }
    sampler
}

fn restart(ruby: &Ruby, sampler: &mut Sampler, forking_tid: Tid) {
    sampler.pid = std::process::id();
    // The forking thread is now the main thread, whose id is the process's.
    let main = Living { thread: vm::thread::main(ruby), tid: sampler.pid as Tid, wants_gvl: false };
    sampler.drain();
    sampler.native.iter_mut().for_each(Native::forget_mappings);
    sampler.calls = Calls::default();
    sampler.raw = RawStacks::default();
    sampler.raw_since = clock::monotonic();
    for subscription in sampler.subscriptions.values_mut() {
        subscription.start_afresh();
        subscription.options.threads = match subscription.options.threads {
            Threads::Only(tid) if tid == forking_tid => Threads::Only(main.tid),
            Threads::Only(_) => Threads::None,
            other => other,
        };
        match subscription.phase {
            Phase::Running => subscription.resume(&[]),
            // Whoever was starting it has stayed behind.
            _ => subscription.phase = Phase::Stopped,
        }
    }
    memory::after_fork(sampler);
    ACTIVE.set(sampler.active().next().is_some());
    if !ACTIVE.get() {
        return;
    }
    sampler.arm_all();
    // A shared native thread that forked may go on to run other Ruby threads.
    if sampler.only_sampled_tid.is_none_or(|tid| tid == forking_tid) {
        sampler.only_sampled_tid = sampler.only_sampled_tid.and(Some(main.tid));
        sampler.track(ruby, &main);
    }
    match Watchdog::start() {
        Ok(watchdog) => sampler.watchdog = Some(watchdog),
        Err(_) => sampler.note(notes::NO_WATCHDOG),
    }
}
