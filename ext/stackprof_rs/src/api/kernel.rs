//! `Native::KernelSources`: the scheduler and tracepoints of a recording, found and tried before it starts.

use std::io;
use std::sync::Arc;

use magnus::{Error, RModule, Ruby, TypedData, function, prelude::*};
use stackprof_linux::kernel::{FormatError, read_format};
use stackprof_linux::sys::own_work::unseen;

use super::error;
use crate::sampler::{self, Feed, KernelSource};
use crate::vm;

const SCHEDULER_REMEDY: &str = "it needs kernel.perf_event_paranoid at 2 or less, room under `ulimit -l`, \
    and in a container a seccomp profile that allows perf_event_open";
const TRACEPOINT_REMEDY: &str = "run as root, or with CAP_PERFMON and read access to /sys/kernel/tracing";

#[magnus::wrap(class = "StackprofRs::Native::KernelSources", free_immediately)]
pub struct KernelSources(pub Vec<KernelSource>);

pub fn define(ruby: &Ruby, native: RModule) -> Result<(), Error> {
    let class = native.define_class("KernelSources", ruby.class_object())?;
    // Looked up now, because `Native` is about to become a private constant.
    KernelSources::class(ruby);
    class.define_singleton_method("new", function!(KernelSources::new, 2))
}

impl KernelSources {
    /// Each tracepoint is a system and a name.
    fn new(ruby: &Ruby, scheduler: bool, tracepoints: Vec<(String, String)>) -> Result<Self, Error> {
        let mut sources = Vec::from_iter(scheduler.then_some(KernelSource::Scheduler));
        for (system, name) in tracepoints {
            let format =
                unseen(|| read_format(&system, &name)).map_err(|cause| unknown(ruby, &system, &name, cause))?;
            sources.push(KernelSource::Tracepoint(Arc::new(format)));
        }
        let tid = unseen(sampler::own_tid);
        for source in &sources {
            // The kernel takes tens of milliseconds to let go of a tracepoint.
            let tried = vm::gvl::without(ruby, || unseen(|| Feed::open(source.clone(), tid).map(drop)));
            tried.map_err(|cause| match source.format() {
                Some(format) => refusal(ruby, &format.full_name(), &cause, TRACEPOINT_REMEDY),
                None => refusal(ruby, "the scheduler", &cause, SCHEDULER_REMEDY),
            })?;
        }
        Ok(Self(sources))
    }
}

fn unknown(ruby: &Ruby, system: &str, name: &str, cause: FormatError) -> Error {
    let event = format!("{system}:{name}");
    match cause {
        FormatError::NoSuchEvent => {
            let message =
                format!("kernel_events must be tracepoints that `perf list tracepoint` shows, not \"{event}\"");
            Error::new(ruby.exception_arg_error(), message)
        }
        FormatError::Unreadable(cause) => refusal(ruby, &event, &cause, TRACEPOINT_REMEDY),
        FormatError::NotUnderstood => error(
            ruby,
            "UnsupportedError",
            format!("cannot record {event}: its format is not understood; leave it out"),
        ),
    }
}

fn refusal(ruby: &Ruby, what: &str, cause: &io::Error, remedy: &str) -> Error {
    let class = if cause.kind() == io::ErrorKind::PermissionDenied { "PermissionError" } else { "UnsupportedError" };
    error(ruby, class, format!("cannot record {what}: {cause}; {remedy}"))
}
