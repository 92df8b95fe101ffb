//! An `ensure` that runs only when its block does not return.

use magnus::block::Proc;
use magnus::rb_sys::{AsRawValue, FromRawValue, protect};
use magnus::{Error, Ruby, Value};
use rb_sys::VALUE;

/// Yields, and calls `undo` if the block raises, throws or is killed. Written in Ruby, this would have a last line at
/// which an interrupt could land after the choice was made.
pub fn unless_returned(_gvl: &Ruby, undo: Proc) -> Result<Value, Error> {
    const DONE: VALUE = rb_sys::Qnil as VALUE;

    unsafe extern "C" fn run_block(pending: VALUE) -> VALUE {
        // SAFETY: `pending` is the address of the caller's local, and this frame has nothing to drop.
        unsafe {
            let value = rb_sys::rb_yield_values2(0, std::ptr::null());
            *(pending as *mut VALUE) = DONE;
            value
        }
    }
    unsafe extern "C" fn run_undo(pending: VALUE) -> VALUE {
        // SAFETY: as above, and it holds a Proc unless the block has returned.
        unsafe {
            match *(pending as *const VALUE) {
                DONE => DONE,
                undo => rb_sys::rb_proc_call_with_block(undo, 0, std::ptr::null(), DONE),
            }
        }
    }

    let mut pending = undo.as_raw();
    let pending = (&raw mut pending) as VALUE;
    // SAFETY: `rb_ensure` keeps the state of a throw or a kill while `undo` runs, and `protect` catches every jump.
    unsafe {
        protect(|| rb_sys::rb_ensure(Some(run_block), pending, Some(run_undo), pending))
            .map(|value| Value::from_raw(value))
    }
}
