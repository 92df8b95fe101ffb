//! One callback that Ruby runs at its next check for interrupts, on the thread that holds the GVL.
//!
//! Asking for it throws a running loop out of YJIT code for good, so ask rarely, or when the thread is in C anyway.
//! The callback must not call Ruby methods: an exception that reached it from another thread would be swallowed.

use std::ffi::c_void;
use std::sync::OnceLock;

use magnus::Ruby;

use super::stack::{self, Room};
use super::{contain_panic, ruby_in_callback};

static JOB: OnceLock<fn(&Ruby)> = OnceLock::new();
#[cfg(ruby_gte_3_3)]
static HANDLE: OnceLock<rb_sys::rb_postponed_job_handle_t> = OnceLock::new();

unsafe extern "C" fn run(_: *mut c_void) {
    let ruby = ruby_in_callback();
    // Whatever the job is wanted for stays wanted, and is asked for again.
    if let Some(job) = JOB.get().filter(|_| stack::has(&ruby, Room::ForCall)) {
        contain_panic(|| job(&ruby));
    }
}

pub fn install(_gvl: &Ruby, job: fn(&Ruby)) {
    JOB.get_or_init(|| job);
    #[cfg(ruby_gte_3_3)]
    // SAFETY: `run` lives as long as the process.
    HANDLE.get_or_init(|| unsafe { rb_sys::rb_postponed_job_preregister(0, Some(run), std::ptr::null_mut()) });
    // Ruby's queue counts an entry before it is filled in. This leaves the first one holding a valid function.
    #[cfg(ruby_lt_3_3)]
    request();
}

/// Safe in a signal handler and on any thread.
#[cfg(ruby_gte_3_3)]
pub fn request() {
    const TABLE_WAS_FULL: rb_sys::rb_postponed_job_handle_t = rb_sys::rb_postponed_job_handle_t::MAX;
    if let Some(&handle) = HANDLE.get().filter(|&&handle| handle != TABLE_WAS_FULL) {
        // SAFETY: the handle is one that Ruby gave.
        unsafe { rb_sys::rb_postponed_job_trigger(handle) };
    }
}

#[cfg(ruby_lt_3_3)]
pub fn request() {
    // SAFETY: `run` lives as long as the process.
    unsafe { rb_sys::rb_postponed_job_register_one(0, Some(run), std::ptr::null_mut()) };
}
