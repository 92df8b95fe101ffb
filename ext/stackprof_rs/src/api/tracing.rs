//! `Native::Tracing`: a running session of the tracer, behind both `tracer` and `Injector#run`.

use std::cell::{OnceCell, RefCell};
use std::sync::Arc;

use magnus::gc::{Compactor, Marker};
use magnus::{DataTypeFunctions, Error, RArray, RModule, Ruby, TypedData, function, method, prelude::*};
use stackprof_linux::sys::{clock, own_work};
use stackprof_linux::tracer::{self, Log, Lost, Plan, Recording, Refusal, StackReader, Tracing};
use stackprof_profile::model::Window;

use super::error;
use super::rule::NativeRule;
use super::trace::NativeTrace;
use crate::vm::gc::Phase;
use crate::vm::stack::{self, Room};
use crate::vm::{self, SeenFrames, StoppedWalker};

/// All threads, new threads, and children.
type Reach = (bool, bool, bool);
/// The numbers of the only calls wanted, the most events, the most bytes of a buffer, and whether only commands.
type Limits = (Option<Vec<u32>>, usize, usize, bool);

#[derive(Default, TypedData)]
#[magnus(class = "StackprofRs::Native::Tracing", free_immediately, mark, compact)]
struct NativeTracing {
    running: RefCell<Option<(Tracing, Window)>>,
    frames: OnceCell<Arc<SeenFrames>>,
}

impl DataTypeFunctions for NativeTracing {
    fn mark(&self, marker: &Marker) {
        self.frames.get().into_iter().for_each(|frames| frames.mark(marker));
    }

    fn compact(&self, compactor: &Compactor) {
        self.frames.get().into_iter().for_each(|frames| frames.follow_moves(compactor));
    }
}

impl Drop for NativeTracing {
    fn drop(&mut self) {
        stack::on_spare(|| own_work::unseen(|| drop((self.running.take(), self.frames.take()))));
    }
}

pub fn define(ruby: &Ruby, native: RModule) -> Result<(), Error> {
    let class = native.define_class("Tracing", ruby.class_object())?;
    // Looked up now, because `Native` is about to become a private constant.
    NativeTracing::class(ruby);
    class.define_singleton_method("new", function!(NativeTracing::default, 0))?;
    class.define_singleton_method(
        "syscalls",
        function!(|ruby: &Ruby| ruby.ary_from_iter(tracer::known_syscalls()), 0),
    )?;
    class.define_method("start", method!(NativeTracing::start, 4))?;
    class.define_method("snapshot", method!(NativeTracing::snapshot, 0))?;
    class.define_method("stop", method!(NativeTracing::stop, 0))
}

impl NativeTracing {
    /// Without limits, nothing is recorded.
    fn start(
        ruby: &Ruby,
        this: &Self,
        (all_threads, new_threads, children): Reach,
        limits: Option<Limits>,
        rules: RArray,
        timeout_ns: u64,
    ) -> Result<(), Error> {
        stack::ensure(ruby, Room::ToBegin)?;
        let phase = Phase::new(ruby)?;
        let rules = rules.into_iter().map(|rule| <&NativeRule>::try_convert(rule).map(|rule| rule.0.clone()));
        let rules = rules.collect::<Result<_, _>>()?;
        let recording = limits.map(|(only, max_events, string_limit, only_commands)| {
            let stacks = (!only_commands).then(|| own_work::unseen(|| StoppedWalker::new(phase))).flatten().map(
                |(walker, frames)| {
                    this.frames.get_or_init(|| frames);
                    Box::new(walker) as Box<dyn StackReader>
                },
            );
            Recording { only: only.map(FromIterator::from_iter), only_commands, max_events, string_limit, stacks }
        });
        let plan = Plan { all_threads, new_threads, children, pools_threads: vm::POOLS_THREADS, recording, rules };
        let window =
            Window { start_monotonic_ns: clock::monotonic(), start_unix_ns: Some(clock::unix()), duration_ns: None };
        let tracing = Tracing::start(plan, timeout_ns).map_err(|refusal| {
            let class = match refusal {
                Refusal::Unsupported | Refusal::NoProc => "UnsupportedError",
                _ if refusal.is_about_permission() => "PermissionError",
                _ => "Error",
            };
            error(ruby, class, format!("cannot trace system calls: {refusal}"))
        })?;
        this.running.replace(Some((tracing, window)));
        Ok(())
    }

    /// Nil unless it is running, as with `stop`.
    fn snapshot(ruby: &Ruby, this: &Self) -> Result<Option<NativeTrace>, Error> {
        stack::ensure(ruby, Room::ForCall)?;
        let copy = this.running.borrow().as_ref().map(|(tracing, window)| (tracing.snapshot(), *window));
        copy.map(|(log, window)| this.trace(ruby, log, window)).transpose()
    }

    fn stop(ruby: &Ruby, this: &Self) -> Result<Option<NativeTrace>, Error> {
        stack::ensure(ruby, Room::ForCall)?;
        this.running.take().map(|(tracing, window)| this.trace(ruby, tracing.stop(), window)).transpose()
    }

    fn trace(&self, ruby: &Ruby, log: Result<Log, Lost>, window: Window) -> Result<NativeTrace, Error> {
        let window = Window { duration_ns: Some(clock::monotonic() - window.start_monotonic_ns), ..window };
        let cause = match log {
            Ok(log) => return Ok(own_work::unseen(|| NativeTrace::new(ruby, log, self.frames.get(), window))),
            Err(Lost::Forked) => return Ok(NativeTrace::new(ruby, Log::default(), None, window)),
            Err(Lost::HelperKilled) => {
                "the tracer's helper process was killed, and later calls went unseen; run it again"
            }
            Err(Lost::OutOfMemory) => "there is no memory for a copy of the trace; raise `ulimit -v`",
        };
        Err(error(ruby, "Error", cause.into()))
    }
}
