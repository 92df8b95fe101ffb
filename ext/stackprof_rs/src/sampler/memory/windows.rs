//! Short windows in which the allocation hook is on, at random moments.
//!
//! The worker asks for the postponed job, which opens one. Two things keep every object's chance the same:
//!
//! - A window is fixed in the program's own time, so it is lengthened by what the hook costs. A window of so many
//!   objects would favour slow allocators.
//! - The job runs only at an interrupt check, so a window cannot open within a C call. So it does not close within
//!   one either: the stretch between two checks is seen whole if it begins in a window, and otherwise not at all.

use magnus::Ruby;

use crate::platform::clock;
use crate::sampler::capture::flags::{Flag, WAKEUP, Word, unobserved};
use crate::sampler::capture::own_tid;
use crate::vm::{objects, postponed};

/// The hook is on for one part in this many of the time.
pub const PERIOD_TO_WINDOW: u64 = 64;
/// Objects closer together than this are taken to be from one stretch.
const DENSE_NS: u64 = 2_000;
/// Asking for the job tells when a stretch ends. It is too costly to do for every object.
const OBJECTS_BETWEEN_REQUESTS: u64 = 32;
const JOB_TO_HOOK_COST: u64 = 3;

/// The mean time between windows, or 0 while there are to be none.
static PERIOD_NS: Word = Word::new();
/// When the worker asked for a window that has not opened yet.
static ASKED_AT: Word = Word::new();
/// The thread that last ran the job, and its CPU clock when the worker asked.
static LAST_THREAD: Word = Word::new();
static CPU_WHEN_ASKED: Word = Word::new();
/// A whole period went by without an interrupt check.
static WAS_HELD_UP: Flag = Flag::new();
static NEXT_AT: Word = Word::new();
/// 0 while none is open.
static CLOSES_AT: Word = Word::new();
static LAST_OBJECT_AT: Word = Word::new();
/// In the last window.
static OBJECTS: Word = Word::new();
/// The job has been asked for, and has not run.
static IN_ONE_STRETCH: Flag = Flag::new();
static HOOK_COST_NS: Word = Word::new();

/// Turns the allocation hook on or off.
pub type SetHook = fn(&Ruby, bool);

/// The worker's sleep, during which it asks for windows.
pub fn sleep(ticket: u32, pause_ns: u64) {
    let mut now = clock::monotonic();
    let until = now.saturating_add(pause_ns);
    while now < until && WAKEUP.ticket() == ticket {
        let period = PERIOD_NS.get();
        if period == 0 {
            return WAKEUP.sleep(ticket, until - now);
        }
        if now >= NEXT_AT.get() {
            NEXT_AT.set(now + period / 2 + fastrand::Rng::with_seed(now).u64(..period));
            CPU_WHEN_ASKED.set(clock::thread_cpu(LAST_THREAD.get() as _).unwrap_or(0));
            // The sleep follows at once, because this thread may have the program's CPU.
            if ASKED_AT.replace(clock::monotonic()) != 0 {
                WAS_HELD_UP.set(true);
            }
            postponed::request();
        }
        WAKEUP.sleep(ticket, NEXT_AT.get().min(until) - now);
        now = clock::monotonic();
    }
}

pub fn set_period(period_ns: u64) {
    if PERIOD_NS.replace(period_ns) == 0 && period_ns != 0 {
        NEXT_AT.set(0);
        WAKEUP.wake();
    }
}

pub fn are_in_use() -> bool {
    PERIOD_NS.get() != 0
}

pub fn is_open() -> bool {
    CLOSES_AT.get() != 0
}

pub fn extend(ns: u64) {
    CLOSES_AT.set(CLOSES_AT.get() + ns);
}

/// Whether the object that is being made counts. All do while the hook is on for good.
#[inline]
pub fn admits(ruby: &Ruby, set_hook: SetHook) -> bool {
    if !is_open() {
        return true;
    }
    let now = clock::monotonic();
    let is_dense = now.saturating_sub(LAST_OBJECT_AT.get()) < DENSE_NS;
    LAST_OBJECT_AT.set(now);
    extend(HOOK_COST_NS.get());
    let is_over = now > CLOSES_AT.get();
    if is_over && !is_dense && !IN_ONE_STRETCH.get() {
        close(ruby, set_hook);
        return false;
    }
    OBJECTS.set(OBJECTS.get() + 1);
    if !IN_ONE_STRETCH.get() && (is_over || !is_dense || OBJECTS.get().is_multiple_of(OBJECTS_BETWEEN_REQUESTS)) {
        IN_ONE_STRETCH.set(true);
        extend(if is_over { 0 } else { JOB_TO_HOOK_COST * HOOK_COST_NS.get() });
        postponed::request();
    }
    true
}

pub fn close(ruby: &Ruby, set_hook: SetHook) {
    if CLOSES_AT.replace(0) != 0 {
        set_hook(ruby, false);
    }
}

/// From the postponed job. Closes a window whose time is over, and says when the next was asked for, if it was.
pub fn at_check(ruby: &Ruby, set_hook: SetHook, now: u64) -> Option<u64> {
    IN_ONE_STRETCH.set(false);
    if now > CLOSES_AT.get() {
        close(ruby, set_hook);
    }
    Some(ASKED_AT.get()).filter(|&at| at != 0).inspect(|_| ASKED_AT.set(0))
}

/// Returns false if the window's time is already over.
pub fn open(ruby: &Ruby, set_hook: SetHook, late_ns: u64, cpu_ns: u64) -> bool {
    // Time without a CPU is not the program's own, or a busy machine would leave few windows.
    let tid = own_tid() as u64;
    let is_same_thread = LAST_THREAD.replace(tid) == tid;
    let ran_ns = cpu_ns.checked_sub(CPU_WHEN_ASKED.get()).filter(|_| is_same_thread);
    let late_ns = late_ns.min(ran_ns.unwrap_or(u64::MAX));
    let Some(left_ns) = (PERIOD_NS.get() / PERIOD_TO_WINDOW).checked_sub(late_ns) else { return false };
    set_hook(ruby, true);
    LAST_OBJECT_AT.set(clock::monotonic());
    CLOSES_AT.set(LAST_OBJECT_AT.get() + left_ns);
    true
}

pub fn take_held_up() -> bool {
    WAS_HELD_UP.take()
}

pub fn take_object_count() -> u64 {
    OBJECTS.replace(0)
}

/// Finds what an object costs more in a window, once for the process. The hook must be off.
pub fn calibrate(ruby: &Ruby, set_hook: SetHook) {
    const ROUNDS: usize = 32;
    /// Few enough that most batches touch no new page.
    const BATCH: u64 = 32;
    if HOOK_COST_NS.get() != 0 {
        return;
    }
    let time_batch = || {
        let began = clock::monotonic();
        unobserved(|| objects::allocate(ruby, BATCH));
        clock::monotonic() - began
    };
    // Page faults and sweeping add to either kind of batch, and can outweigh the hook. So each kind's fastest counts.
    let (mut bare, mut hooked) = (u64::MAX, u64::MAX);
    for _ in 0..ROUNDS {
        bare = bare.min(time_batch());
        set_hook(ruby, true);
        CLOSES_AT.set(u64::MAX / 2);
        hooked = hooked.min(time_batch());
        close(ruby, set_hook);
    }
    take_object_count();
    HOOK_COST_NS.set((hooked.saturating_sub(bare) / BATCH).max(1));
}
