//! Walking a stack that may be changing, behind the fault handler of `guarded_walk.c`. Safe in a signal handler.

use std::ffi::{c_int, c_void};
use std::ptr::null_mut;

use super::Object;
use crate::platform::tick_signal;

#[repr(C)]
struct Target {
    thread: usize,
    own_context: *mut *mut c_void,
    target_context: *mut *mut c_void,
}

unsafe extern "C" {
    safe fn stackprof_rs_install_guard(on_crash: extern "C" fn());
    safe fn stackprof_rs_guard_is_installed() -> c_int;
    fn stackprof_rs_walk(target: &Target, limit: c_int, frames: *mut Object, lines: *mut c_int) -> c_int;
    fn stackprof_rs_copy_stack(from: usize, into: *mut u8, limit: usize) -> usize;
    fn stackprof_rs_is_frame(frame: usize) -> c_int;
}

pub fn install_guard() {
    /// Ruby's report nearly fills the signal stack. A tick that did not fit would end the process before the report did.
    extern "C" fn before_crash_report() {
        tick_signal::block_in_this_thread();
    }
    stackprof_rs_install_guard(before_crash_report);
}

/// False while Ruby compacts its heap, which takes SIGSEGV for a read barrier, and after a library has taken it.
/// Only a stack that is known to be whole may then be walked.
pub fn is_guarded() -> bool {
    stackprof_rs_guard_is_installed() != 0
}

pub fn copy_stack(from: u64, into: &mut [u8]) -> usize {
    // SAFETY: `into` is valid for writing, and faults are caught in C.
    unsafe { stackprof_rs_copy_stack(from as usize, into.as_mut_ptr(), into.len()) }
}

/// For what a walk gave, and has been marked since.
pub fn is_frame(object: Object) -> bool {
    // SAFETY: the walk has read this object's flags.
    unsafe { stackprof_rs_is_frame(object.0) != 0 }
}

/// Call on a thread that is not Ruby's before it walks others.
pub fn prepare_thread() {
    #[cfg(ruby_lt_3_3)]
    super::before_3_3::prepare_thread();
}

/// Returns the depth. `lines` is as long as `frames`.
#[inline]
pub fn walk(thread: Option<Object>, frames: &mut [Object], lines: Option<&mut [c_int]>) -> Option<usize> {
    let (own_context, target_context) = match thread {
        #[cfg(ruby_lt_3_3)]
        Some(thread) => super::before_3_3::contexts(thread)?,
        _ => (null_mut(), null_mut()),
    };
    let target = Target { thread: thread.map_or(0, Object::address), own_context, target_context };
    let lines = lines.map_or(null_mut(), <[c_int]>::as_mut_ptr);
    // SAFETY: both buffers hold the limit, the thread is marked, and faults are caught in C.
    unsafe { stackprof_rs_walk(&target, frames.len() as c_int, frames.as_mut_ptr(), lines) }.try_into().ok()
}
