//! `Native::EventWriter`, which is behind `to_tef`.

use std::cell::RefCell;

use magnus::{Error, RHash, RModule, RString, Ruby, TypedData, function, method, prelude::*};
use stackprof_profile::format::tef::{Event, EventWriter, Track};

use super::json;
use crate::vm;

#[derive(Default)]
#[magnus::wrap(class = "StackprofRs::Native::EventWriter", free_immediately)]
struct NativeWriter(RefCell<EventWriter>);

pub fn define(ruby: &Ruby, native: RModule) -> Result<(), Error> {
    let class = native.define_class("EventWriter", ruby.class_object())?;
    // Looked up now, because `Native` is about to become a private constant.
    NativeWriter::class(ruby);
    class.define_singleton_method("new", function!(NativeWriter::default, 0))?;
    class.define_method("add", method!(NativeWriter::add, 5))?;
    class.define_method("finish", method!(|this: &NativeWriter| this.0.take().finish(), 0))
}

impl NativeWriter {
    /// A signal has no duration.
    fn add(
        ruby: &Ruby,
        this: &Self,
        name: RString,
        (pid, tid): (u32, u32),
        start_ns: i64,
        duration_ns: Option<u64>,
        args: RHash,
    ) -> Result<(), Error> {
        let (name, args) = (&vm::from_ruby_text(ruby, name), &json::object_from_ruby(ruby, args)?.into());
        let event = Event { name, category: "syscall", track: Track { pid, tid }, start_ns, args };
        match duration_ns {
            Some(duration_ns) => this.0.borrow_mut().complete(event, duration_ns),
            None => this.0.borrow_mut().instant(Event { category: "signal", ..event }),
        }
        Ok(())
    }
}
