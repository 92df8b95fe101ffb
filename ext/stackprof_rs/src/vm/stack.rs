//! Keeps our code from overflowing the machine's stack.
//!
//! Ruby turns an overflow into `SystemStackError` by a jump, which skips Rust's destructors and so leaves locks held.
//! Code that needs Ruby first asks whether there is room. Code that does not moves to a spare stack.

use std::hint::black_box;
use std::mem::MaybeUninit;
use std::panic::resume_unwind;

use magnus::{Error, Ruby};

use crate::platform::spare_stack;

/// Ruby's own check says whether 16 KiB are left, so it is safe to go this much deeper and ask again.
const STEP_BYTES: usize = 12 << 10;

/// How much of the stack must be left. Each is a number of steps past Ruby's own margin.
#[derive(Clone, Copy)]
pub enum Room {
    ForHook = 0,
    ForCall = 2,
    /// More than for a call, so that whatever could be begun can also be ended from a few frames deeper.
    ToBegin = 3,
    ForReadingOrWriting = 4,
}

#[inline]
pub fn has(_gvl: &Ruby, room: Room) -> bool {
    has_steps(room as usize)
}

pub fn ensure(ruby: &Ruby, room: Room) -> Result<(), Error> {
    if has(ruby, room) { Ok(()) } else { Err(Error::new(ruby.exception_sys_stack_error(), "stack level too deep")) }
}

/// The same, and then `work`. That gets a frame of its own, because the caller's is taken before the check.
pub fn within<T>(ruby: &Ruby, room: Room, work: impl FnOnce() -> T) -> Result<T, Error> {
    #[inline(never)]
    fn in_own_frame<T>(work: impl FnOnce() -> T) -> T {
        work()
    }
    ensure(ruby, room).map(|()| in_own_frame(work))
}

#[inline]
fn has_steps(steps: usize) -> bool {
    // SAFETY: compares addresses, on a Ruby thread.
    let has_margin = unsafe { rb_sys::ruby_stack_check() == 0 };
    has_margin && (steps == 0 || one_step_deeper(steps - 1))
}

#[inline(never)]
fn one_step_deeper(steps: usize) -> bool {
    let step = MaybeUninit::<[u8; STEP_BYTES]>::uninit();
    let answer = has_steps(steps);
    black_box(&step);
    answer
}

/// For work that allocates no Ruby object and runs no Ruby code.
#[inline]
pub fn on_spare<T>(work: impl FnOnce() -> T) -> T {
    let mut outcome = None;
    spare_stack::run(|| outcome = Some(work()));
    outcome.unwrap_or_else(|| resume_unwind(Box::new("the sampler panicked")))
}
