//! `Native::Trace`: a finished trace. Its events stay here, and Ruby reads a field at a time.

use std::sync::Arc;

use magnus::{DataTypeFunctions, Error, RArray, RModule, Ruby, TypedData, method, prelude::*};
use stackprof_linux::sys::own_work;
use stackprof_linux::tracer::{EventKind, Log, Trace};
use stackprof_profile::model::{Function, Window};

use super::profile::NativeProfile;
use crate::sampler::function_of;
use crate::vm::{self, SeenFrames};

#[derive(TypedData)]
#[magnus(class = "StackprofRs::Native::Trace", free_immediately, size)]
pub struct NativeTrace {
    pub trace: Trace,
    /// Each frame's path and label, as in a backtrace.
    places: Vec<(Option<String>, String)>,
}

impl DataTypeFunctions for NativeTrace {
    fn size(&self) -> usize {
        size_of::<Self>() + self.trace.log.bytes()
    }
}

impl Drop for NativeTrace {
    fn drop(&mut self) {
        vm::gc::count_memory(-(self.trace.log.bytes() as isize));
        own_work::unseen(|| drop(std::mem::take(&mut self.trace.log)));
    }
}

pub fn define(ruby: &Ruby, native: RModule) -> Result<(), Error> {
    let class = native.define_class("Trace", ruby.class_object())?;
    // Looked up now, because `Native` is about to become a private constant.
    NativeTrace::class(ruby);

    macro_rules! field {
        ($name:literal, |$trace:pat_param, $event:ident| $read:expr) => {
            let read = method!(
                |this: &NativeTrace, index: usize| {
                    let $trace = &this.trace;
                    this.trace.log.events().get(index).map(|$event| $read)
                },
                1
            );
            class.define_method($name, read)?;
        };
    }
    field!("signal?", |_, event| event.kind == EventKind::Signal);
    field!("name", |_, event| event.name().into_owned());
    field!("text", |trace, event| trace.log.text(event));
    field!("retval", |_, event| event.return_value());
    field!("errno", |_, event| event.errno().map(String::from));
    field!("result", |_, event| event.result_text());
    field!("start_ns", |trace, event| trace.window.unix_ns(event.start_ns));
    field!("duration_ns", |_, event| event.duration_ns());
    field!("pid", |_, event| event.pid);
    field!("tid", |_, event| event.tid);
    field!("stack", |_, event| event.stack);

    class.define_method("size", method!(|this: &NativeTrace| this.trace.log.events().len(), 0))?;
    class.define_method("dropped", method!(|this: &NativeTrace| this.trace.log.dropped, 0))?;
    class.define_method("backtrace", method!(NativeTrace::backtrace, 1))?;
    class.define_method("location", method!(NativeTrace::location, 1))?;
    class.define_method("app_location", method!(NativeTrace::app_location, 1))?;
    class.define_method("tallies", method!(NativeTrace::tallies, 0))?;
    class.define_method("to_profile", method!(NativeTrace::to_profile, 0))
}

impl NativeTrace {
    pub fn new(ruby: &Ruby, log: Log, frames: Option<&Arc<SeenFrames>>, window: Window) -> Self {
        let objects = frames.into_iter().flat_map(|frames| (0..frames.count()).map(|number| frames.get(number)));
        let (places, functions) = (objects.map(|object| match vm::describe_frame(ruby, object) {
            Some(frame) => ((frame.path.clone(), frame.backtrace_label()), function_of(frame)),
            None => ((None, Function::STACK_LOST.into()), Function::synthetic(Function::STACK_LOST)),
        }))
        .unzip();
        vm::gc::count_memory(log.bytes() as isize);
        // A command's trace has no frames, and none of this process's calls.
        let command = log.events().first().filter(|_| frames.is_none());
        let pid = command.map_or_else(std::process::id, |event| event.pid as u32);
        Self { trace: Trace { log, functions, window, pid }, places }
    }

    fn backtrace(&self, stack: u32) -> Vec<String> {
        let frames = self.trace.log.walk(stack).map(|(frame, line)| (&self.places[frame as usize], line));
        vm::backtrace(frames.map(|((path, label), line)| (path.as_deref(), line, label.as_str())).collect())
    }

    fn location(&self, stack: u32) -> Option<String> {
        self.in_words(self.trace.location(stack)?)
    }

    fn app_location(&self, stack: u32) -> Option<String> {
        self.in_words(self.trace.app_location(stack)?)
    }

    fn in_words(&self, (frame, line): (u32, u32)) -> Option<String> {
        Some(format!("{}:{line}", self.places[frame as usize].0.as_ref()?))
    }

    /// Name, stack, calls, errors and nanoseconds.
    fn tallies(ruby: &Ruby, this: &Self) -> RArray {
        ruby.ary_from_iter(this.trace.tallies().map(|tally| {
            (tally.example.name().into_owned(), tally.example.stack, tally.calls, tally.errors, tally.duration_ns)
        }))
    }

    fn to_profile(ruby: &Ruby, this: &Self) -> NativeProfile {
        NativeProfile::new(vm::gvl::without(ruby, || this.trace.to_profile()))
    }
}
