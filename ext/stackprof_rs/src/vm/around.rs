//! Methods that yield to the program, and do work of their own however the block ends.
//!
//! Written in Ruby, such a method has lines at which another thread's exception can land, and guarding them costs more
//! than the work. Here nothing can land between `begin`, the block and `end`. An exception, a throw or a kill passes
//! through untouched: no frame on its way has anything to drop.

use std::ffi::{CStr, c_int};
use std::panic::{AssertUnwindSafe, catch_unwind};

use magnus::rb_sys::{AsRawId, AsRawValue, FromRawValue};
use magnus::value::{Lazy, LazyId};
use magnus::{Error, RHash, Ruby, Value};
use rb_sys::VALUE;

use super::ruby_in_callback;
use crate::platform::unseen;

const NIL: VALUE = rb_sys::Qnil as VALUE;

#[derive(Clone, Copy)]
pub enum Outcome {
    /// `end` may replace the value.
    Returned(Value),
    /// With the exception, unless it was a throw or a kill.
    Left(Option<Value>),
}

/// Whether Ruby methods may be called, which takes deferring interrupts first.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum MayCall {
    No,
    Yes,
}

pub enum Unfinished {
    /// `end` is to be called again, with `MayCall::Yes`.
    NeedsRuby,
    /// By a trap handler, inside a method that `end` called.
    Raised(Error),
}

impl From<Error> for Unfinished {
    fn from(error: Error) -> Self {
        Self::Raised(error)
    }
}

pub trait Around: Copy {
    /// Returns what to yield, and itself unless there is nothing to end. Calls no Ruby method.
    fn begin(ruby: &Ruby, receiver: Value, arguments: &[Value]) -> (Value, Option<Self>);
    fn end(self, ruby: &Ruby, outcome: &mut Outcome, may_call: MayCall) -> Result<(), Unfinished>;
}

struct Frame<A> {
    around: A,
    yielded: VALUE,
    outcome: Option<Outcome>,
}

/// Defines a method of `class`, which takes any arguments and a block.
pub fn define<A: Around>(class: Value, name: &CStr) {
    type Method = unsafe extern "C" fn(c_int, *const VALUE, VALUE) -> VALUE;
    // SAFETY: with an arity of -1, Ruby casts the function back to its own type.
    unsafe {
        let method = std::mem::transmute::<Method, unsafe extern "C" fn() -> VALUE>(call::<A>);
        rb_sys::rb_define_method(class.as_raw(), name.as_ptr(), Some(method), -1);
    }
}

unsafe extern "C" fn call<A: Around>(count: c_int, arguments: *const VALUE, receiver: VALUE) -> VALUE {
    // SAFETY: Ruby passes `count` values, and a `Value` is a transparent `VALUE`. The frame outlives `rb_ensure`.
    unsafe {
        let arguments = std::slice::from_raw_parts(arguments.cast::<Value>(), count as usize);
        let begin = || unseen(|| A::begin(&ruby_in_callback(), Value::from_raw(receiver), arguments));
        let (yielded, around) = catch_unwind(AssertUnwindSafe(begin)).map_or((NIL, None), |it| (it.0.as_raw(), it.1));
        let Some(around) = around else { return rb_sys::rb_yield(yielded) };
        let mut frame = Frame { around, yielded, outcome: None };
        let address = (&raw mut frame) as VALUE;
        rb_sys::rb_ensure(Some(run_block::<A>), address, Some(run_end::<A>), address);
        if let Some(Outcome::Returned(value)) = frame.outcome { value.as_raw() } else { NIL }
    }
}

unsafe extern "C" fn run_block<A: Around>(frame: VALUE) -> VALUE {
    // SAFETY: `call` passes its frame, and waits.
    unsafe {
        let frame = frame as *mut Frame<A>;
        let value = Value::from_raw(rb_sys::rb_yield((*frame).yielded));
        (*frame).outcome = Some(Outcome::Returned(value));
    }
    NIL
}

fn end<A: Around>(frame: &mut Frame<A>, may_call: MayCall) -> Result<(), Unfinished> {
    let outcome = frame.outcome.get_or_insert_with(|| {
        // SAFETY: reads a field of the running fiber.
        let error = unsafe { rb_sys::rb_errinfo() };
        // SAFETY: Ruby returned it. For a throw or a kill it is no ordinary object.
        Outcome::Left(unsafe {
            rb_sys::RB_TYPE_P(error, rb_sys::ruby_value_type::RUBY_T_OBJECT).then(|| Value::from_raw(error))
        })
    });
    catch_unwind(AssertUnwindSafe(|| frame.around.end(&ruby_in_callback(), outcome, may_call))).unwrap_or(Ok(()))
}

unsafe extern "C" fn run_end<A: Around>(frame: VALUE) -> VALUE {
    static HANDLE_INTERRUPT: LazyId = LazyId::new("handle_interrupt");
    static DEFER_ALL: Lazy<RHash> =
        Lazy::new(|ruby| ruby.hash_from_iter([(ruby.class_object(), ruby.sym_new("never"))]));

    // SAFETY: `call` passes its frame, and waits. Nothing here needs dropping when Ruby is called.
    unsafe {
        if matches!(end(&mut *(frame as *mut Frame<A>), MayCall::No), Err(Unfinished::NeedsRuby)) {
            let ruby = ruby_in_callback();
            let (method, mask) =
                (LazyId::get_inner_with(&HANDLE_INTERRUPT, &ruby).as_raw(), ruby.get_inner(&DEFER_ALL).as_raw());
            rb_sys::rb_block_call(rb_sys::rb_cThread, method, 1, &mask, Some(run_end_with_ruby::<A>), frame);
        }
    }
    NIL
}

unsafe extern "C" fn run_end_with_ruby<A: Around>(
    _: VALUE,
    frame: VALUE,
    _: c_int,
    _: *const VALUE,
    _: VALUE,
) -> VALUE {
    // SAFETY: as in `run_end`.
    unsafe {
        if let Err(Unfinished::Raised(error)) = end(&mut *(frame as *mut Frame<A>), MayCall::Yes) {
            magnus::rb_sys::resume_error(error);
        }
    }
    NIL
}
