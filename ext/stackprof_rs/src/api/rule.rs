//! `Native::Rule`: one of an injector's rules, with its count of hits.

use std::sync::atomic::Ordering::Relaxed;

use magnus::{Error, RArray, RModule, RString, Ruby, TypedData, Value, function, method, prelude::*};
use stackprof_linux::tracer::{Action, Condition, Glob, Moment, Rule};

use crate::vm;

#[magnus::wrap(class = "StackprofRs::Native::Rule", free_immediately)]
pub struct NativeRule(pub Rule);

pub fn define(ruby: &Ruby, native: RModule) -> Result<(), Error> {
    let class = native.define_class("Rule", ruby.class_object())?;
    // Looked up now, because `Native` is about to become a private constant.
    NativeRule::class(ruby);
    class.define_singleton_method("new", function!(NativeRule::new, 4))?;
    class.define_method("when", method!(NativeRule::when, 3))?;
    class.define_method("hits", method!(|this: &NativeRule| this.0.hits.load(Relaxed), 0))
}

impl NativeRule {
    /// For every call that matches. An `error` is given as its negated errno.
    fn new(ruby: &Ruby, syscalls: Vec<u32>, action: String, value: Value, paths: Vec<String>) -> Result<Self, Error> {
        let moment = if action.ends_with("_exit") { Moment::Exit } else { Moment::Entry };
        let action = match action.as_str() {
            "error" | "retval" => Action::Return(i64::try_convert(value)?),
            "syscall" => Action::Replace(u64::try_convert(value)?),
            "signal" => Action::Signal(i32::try_convert(value)?),
            "delay_enter" | "delay_exit" => Action::Delay(moment, u64::try_convert(value)?),
            _ => Action::Poke(moment, RArray::try_convert(value)?.into_iter().map(poke).collect::<Result<_, _>>()?),
        };
        let paths = paths.iter().map(|glob| Glob::new(glob)).collect::<Result<_, _>>();
        let paths = paths.map_err(|cause| Error::new(ruby.exception_arg_error(), cause.msg))?;
        let condition = Condition { first: 1, last: u64::MAX, step: 1 };
        Ok(Self(Rule { syscalls: syscalls.into_iter().collect(), action, condition, paths, hits: Default::default() }))
    }

    fn when(&self, first: u64, last: u64, step: u64) -> Self {
        Self(Rule { condition: Condition { first, last, step }, ..self.0.clone() })
    }
}

fn poke(pair: Value) -> Result<(usize, Vec<u8>), Error> {
    let (index, bytes) = <(usize, RString)>::try_convert(pair)?;
    Ok((index, vm::with_bytes(bytes, <[u8]>::to_vec)))
}
