//! Carrying on in a forked child, however it was forked.
//!
//! Every lock is held across `fork`, so that the child finds whole tables. Most children only `exec`, so the child's
//! handler does the least that it must, and leaves the rest to the postponed job or the next call, whichever is first.

use std::cell::RefCell;
use std::sync::{Mutex, MutexGuard, PoisonError};

use magnus::Ruby;

use crate::platform::{self, Tid, clock, spare_stack, tick_signal};
use crate::sampler::capture::flags::{ACTIVE, FORKED_FROM, MAIN_AFTER_FORK};
use crate::sampler::capture::{self, ring};
use crate::sampler::recordings::notes;
use crate::sampler::state::{self, Locked, Sampler};
use crate::sampler::unwinder::{self, Unwinder};
use crate::sampler::{memory, worker};
use crate::vm::thread::Living;
use crate::vm::{self, postponed};

const LONGEST_WAIT_FOR_HANDLERS_NS: u64 = 20_000_000;

static FORK_GATE: Mutex<()> = Mutex::new(());

fn close_gate() -> MutexGuard<'static, ()> {
    FORK_GATE.lock().unwrap_or_else(PoisonError::into_inner)
}

/// For a thread without the GVL that takes other locks than the sampler's, which a child would find held for ever.
pub fn holding_off_forks<T>(work: impl FnOnce() -> T) -> T {
    let _gate = close_gate();
    work()
}

struct Held {
    _gate: MutexGuard<'static, ()>,
    unwinder: MutexGuard<'static, Unwinder>,
    sampler: Locked,
    writer: ring::WriterGuard,
    tid: Tid,
}

thread_local! {
    static HELD: RefCell<Option<Held>> = const { RefCell::new(None) };
}

pub(super) fn install() {
    platform::on_fork(before, in_parent, in_child);
}

extern "C" fn before() {
    let (_gate, unwinder, mut sampler, tid) = (close_gate(), unwinder::lock(), state::lock(), platform::current_tid());
    // A tick can catch a thread that holds one of Ruby's locks, and a page fault in the handler then waits for the
    // whole fork. The child inherits the lock held, and on Ruby 3.4 hangs on it. So no other thread ticks meanwhile.
    set_others_ticking(&mut sampler, tid, false);
    let deadline = clock::monotonic() + LONGEST_WAIT_FOR_HANDLERS_NS;
    while tick_signal::is_being_handled() && clock::monotonic() < deadline {
        std::thread::yield_now();
    }
    let held = Held { _gate, unwinder, sampler, writer: ring::lock(), tid };
    drop(HELD.try_with(|cell| cell.replace(Some(held))));
}

extern "C" fn in_parent() {
    if let Ok(Some(Held { mut sampler, writer, tid, .. })) = HELD.try_with(RefCell::take) {
        drop(writer);
        platform::keep_errno(|| set_others_ticking(&mut sampler, tid, true));
    }
}

fn set_others_ticking(sampler: &mut Sampler, own: Tid, ticking: bool) {
    sampler.threads().iter_mut().filter(|thread| thread.tid() != own).for_each(|it| it.timers().set_ticking(ticking));
}

extern "C" fn in_child() {
    capture::forget_tids_after_fork();
    tick_signal::forget_handlers_after_fork();
    spare_stack::free_all_after_fork();
    let Ok(Some(mut held)) = HELD.try_with(RefCell::take) else { return };
    // `Process.daemon` forks twice before any Ruby runs.
    if FORKED_FROM.get() == 0 {
        FORKED_FROM.set(held.tid as u64);
    }
    MAIN_AFTER_FORK.set(platform::current_tid() as u64);
    held.unwinder.forget_mappings();
    held.sampler.threads().retain(|_| false);
    worker::forget(&held.sampler);
    if ACTIVE.get() {
        postponed::request();
    }
}

/// The sampler's lock, for callers with the GVL. In a new child, first drops all of the parent's samples and restarts.
#[inline]
pub fn lock_in_this_process(ruby: &Ruby) -> Locked {
    let mut sampler = state::lock();
    if FORKED_FROM.get() != 0 {
        restart(ruby, &mut sampler, FORKED_FROM.replace(0) as Tid);
    }
    sampler
}

#[cold]
fn restart(ruby: &Ruby, sampler: &mut Sampler, forking_tid: Tid) {
    // The forking thread is now the main thread.
    let main = Living { thread: vm::thread::main(ruby), tid: MAIN_AFTER_FORK.get() as Tid, wants_gvl: false };
    sampler.forget_parents_samples();
    sampler.recordings().all().for_each(|recording| recording.restart_in_child(forking_tid, main.tid));
    memory::after_fork(sampler);
    ACTIVE.set(sampler.recordings().active().next().is_some());
    if !ACTIVE.get() {
        return;
    }
    sampler.arm_all(false);
    // A shared native thread that forked may go on to run other Ruby threads.
    if sampler.threads().only_tid() == Some(forking_tid) {
        sampler.threads().admit_only(main.tid);
    }
    sampler.track(ruby, &main, None);
    if worker::start(sampler).is_err() {
        sampler.recordings().note(notes::NO_WORKER);
    }
}
