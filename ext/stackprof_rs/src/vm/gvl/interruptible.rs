//! Work without the GVL that `Timeout`, `Thread#raise`, `Thread#kill` and signals can end.
//!
//! Ruby only says that it wants the thread, not why. So the work pauses where it is, takes the GVL, and lets Ruby
//! handle its interrupts. If that raises, the work is cancelled. Otherwise it goes on, and has lost nothing.

use std::cell::Cell;
use std::ffi::c_void;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::ptr;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use magnus::rb_sys::protect;
use magnus::{Error, Ruby};
use stackprof_profile::task::{self, Stopped, Supervisor};

use crate::vm::stack::{self, Room};

/// Once a process has other threads, Ruby 3.1 may not tell the main thread of a signal. So that one also pauses unasked.
const SHORTEST_STRETCH: Duration = Duration::from_millis(100);
const LONGEST_STRETCH: Duration = Duration::from_secs(1);
/// Beside busy threads a pause waits for the GVL, and the work then goes on for this many times as long.
const WORK_PER_PAUSE: u32 = 4;

/// Lives on the Ruby thread's stack, where the collector finds the exception.
#[derive(Default)]
struct Interrupts {
    is_wanted: AtomicBool,
    /// Only on the main thread.
    next_pause: Cell<Option<Instant>>,
    raised: Cell<Option<Error>>,
}

/// Runs `work`, which must not touch Ruby, as a task. The outer error is the interrupt, to be passed on to Ruby.
/// Traps run meanwhile, so the caller must hold no lock or borrow that Ruby code could want.
pub fn interruptible<T>(ruby: &Ruby, work: impl FnOnce() -> T + Send) -> Result<Result<T, Stopped>, Error> {
    stack::ensure(ruby, Room::ForReadingOrWriting)?;
    let interrupts = Interrupts::default();
    // SAFETY: the caller holds the GVL.
    let is_main = unsafe { rb_sys::rb_thread_current() == rb_sys::rb_thread_main() };
    interrupts.next_pause.set(is_main.then(|| Instant::now() + SHORTEST_STRETCH));
    let supervisor = Supervisor { wants_to_cancel, token: ptr::from_ref(&interrupts).expose_provenance() };
    let (mut work, mut outcome) = (Some(work), None);
    while outcome.is_none() {
        check_interrupts()?;
        let mut run = || {
            outcome = work.take().map(|work| catch_unwind(AssertUnwindSafe(|| task::run(Some(supervisor), work))));
        };
        // Ruby makes no call if another interrupt has come by now.
        release_gvl(&mut run, &interrupts.is_wanted)?;
    }
    match (interrupts.raised.take(), outcome) {
        (Some(raised), _) => Err(raised),
        (None, Some(Err(panic))) => resume_unwind(panic),
        (None, Some(Ok(result))) => Ok(result),
        (None, None) => unreachable!("the loop ends with an outcome"),
    }
}

fn check_interrupts() -> Result<(), Error> {
    protect(|| {
        // SAFETY: callers hold the GVL, and `protect` catches what this raises.
        unsafe { rb_sys::rb_thread_check_ints() };
        rb_sys::Qnil.into()
    })
    .map(drop)
}

/// On its way out of a pause, Ruby looks for interrupts once more. One that comes in the instant between our look and
/// that one jumps straight to here: it is delivered, but the work's memory is not freed.
fn release_gvl(mut run: &mut dyn FnMut(), is_wanted: &AtomicBool) -> Result<(), Error> {
    unsafe extern "C" fn call(run: *mut c_void) -> *mut c_void {
        // SAFETY: `release_gvl` passes a pointer to this very type, and waits.
        unsafe { (*run.cast::<&mut dyn FnMut()>())() };
        ptr::null_mut()
    }
    /// Ruby calls this from other threads and from signal handlers.
    unsafe extern "C" fn wake(is_wanted: *mut c_void) {
        // SAFETY: Ruby calls this only until `rb_nogvl` returns.
        unsafe { &*is_wanted.cast::<AtomicBool>() }.store(true, Ordering::Relaxed);
    }

    // Without the second flag, Ruby before 3.3 would start a thread to call `wake`.
    let flags = (rb_sys::RB_NOGVL_INTR_FAIL | rb_sys::RB_NOGVL_UBF_ASYNC_SAFE) as i32;
    let (run, is_wanted) = ((&raw mut run).cast(), ptr::from_ref(is_wanted).cast_mut().cast());
    protect(|| {
        // SAFETY: both pointers outlive the call.
        unsafe { rb_sys::rb_nogvl(Some(call), run, Some(wake), is_wanted, flags) };
        rb_sys::Qnil.into()
    })
    .map(drop)
}

fn wants_to_cancel(token: usize) -> bool {
    unsafe extern "C" fn pause(raised: *mut c_void) -> *mut c_void {
        // SAFETY: `wants_to_cancel` passes a pointer to this very type, and waits.
        unsafe { &*raised.cast::<Cell<Option<Error>>>() }.set(check_interrupts().err());
        ptr::null_mut()
    }

    // SAFETY: the token is the address of the `Interrupts` in `interruptible`, which waits for the task.
    let interrupts = unsafe { &*ptr::with_exposed_provenance::<Interrupts>(token) };
    let (began, due) = (Instant::now(), interrupts.next_pause.get());
    if !interrupts.is_wanted.swap(false, Ordering::Relaxed) && due.is_none_or(|due| began < due) {
        return false;
    }
    // SAFETY: tasks run on a Ruby thread that has released the GVL.
    unsafe { rb_sys::rb_thread_call_with_gvl(Some(pause), ptr::from_ref(&interrupts.raised).cast_mut().cast()) };
    let stretch = (began.elapsed() * WORK_PER_PAUSE).clamp(SHORTEST_STRETCH, LONGEST_STRETCH);
    interrupts.next_pause.set(due.map(|_| Instant::now() + stretch));
    let raised = interrupts.raised.take();
    let is_cancelled = raised.is_some();
    interrupts.raised.set(raised);
    is_cancelled
}
