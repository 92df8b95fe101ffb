//! The global VM lock.

use std::ffi::{c_int, c_void};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use magnus::Ruby;

use super::stack::{self, Room};

mod interruptible;

pub use interruptible::interruptible;

unsafe extern "C" {
    safe fn ruby_thread_has_gvl_p() -> c_int;
}

/// Whether the calling thread is inside `rb_thread_call_without_gvl`. A thread that sleeps or waits for its turn is
/// not. Safe in a signal handler.
pub fn in_blocking_region() -> bool {
    ruby_thread_has_gvl_p() == 0
}

/// Stands for a marked thread where its object may not be read, because a compaction could have hidden its page.
/// Needs the GVL.
#[cfg(ruby_lt_3_2)]
pub use super::before_3_3::context_address as token_of;
/// Whether the thread with this token was the last to take the GVL, where no hook says so. Safe in a signal handler.
#[cfg(ruby_lt_3_2)]
pub use super::before_3_3::ran_last as was_taken_last_by;

#[cfg(ruby_lt_3_2)]
pub use super::before_3_3::owns_gvl as is_owned_by;

#[cfg(ruby_gte_3_2)]
pub fn is_owned_by(_token: usize) -> Option<bool> {
    None
}

#[cfg(ruby_gte_3_2)]
pub fn token_of(_thread: super::Object) -> usize {
    0
}

#[cfg(ruby_gte_3_2)]
pub fn was_taken_last_by(_token: usize) -> Option<bool> {
    None
}

/// Lets other threads run during `work`, which must not touch Ruby. An interrupt waits until it is done, and if one
/// is pending at the start, the GVL is kept. Work that can take long belongs in `interruptible`.
pub fn without<T>(ruby: &Ruby, work: impl FnOnce() -> T + Send) -> T {
    unsafe extern "C" fn call(run: *mut c_void) -> *mut c_void {
        // SAFETY: `without` passes a pointer to this very type, and waits.
        unsafe { (*run.cast::<&mut dyn FnMut()>())() };
        std::ptr::null_mut()
    }

    let has_room = stack::has(ruby, Room::ForReadingOrWriting);
    let work = move || if has_room { work() } else { stack::on_spare(work) };
    let (mut work, mut outcome) = (Some(work), None);
    let mut run = || {
        if let Some(work) = work.take() {
            outcome = Some(catch_unwind(AssertUnwindSafe(work)));
        }
    };
    let mut run: &mut dyn FnMut() = &mut run;
    // SAFETY: `run` outlives the call. This variant never raises, so it never jumps over Rust frames.
    unsafe { rb_sys::rb_thread_call_without_gvl2(Some(call), (&raw mut run).cast(), None, std::ptr::null_mut()) };
    // If an interrupt was pending, Ruby did not make the call.
    run();
    match outcome {
        Some(Ok(result)) => result,
        Some(Err(panic)) => resume_unwind(panic),
        None => unreachable!("`run` has been called"),
    }
}
