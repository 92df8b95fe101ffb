//! `Native::Record`, which is behind `stackprof-rs record`.

use std::cell::RefCell;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::time::Duration;

use magnus::{Error, IntoValue, RArray, RHash, RModule, RString, Ruby, TryConvert, TypedData};
use magnus::{function, method, prelude::*};
use stackprof_linux::perf::{BinaryHistogram, Event, Failure, ProcessSummary, Recording, Settings, Target, Within};
use stackprof_profile::format::gmon::Split;
use stackprof_profile::model::Profile;

use super::profile::NativeProfile;
use super::{error, json, symbol_hash};
use crate::vm;

/// Ruby runs its signal handlers only between two waits.
const LONGEST_WAIT: Duration = Duration::from_millis(20);

#[magnus::wrap(class = "StackprofRs::Native::Record", free_immediately)]
struct NativeRecord {
    recording: RefCell<Option<Recording>>,
    split: Option<Split>,
    decoded_event: String,
}

pub fn define(ruby: &Ruby, native: RModule) -> Result<(), Error> {
    let class = native.define_class("Record", ruby.class_object())?;
    // Looked up now, because `Native` is about to become a private constant.
    NativeRecord::class(ruby);
    class.define_singleton_method("event_names", function!(Event::names, 0))?;
    class.define_singleton_method("new", function!(NativeRecord::new, 1))?;
    class.define_method("decoded_event", method!(|this: &NativeRecord| this.decoded_event.clone(), 0))?;
    class.define_method("advance", method!(NativeRecord::advance, 0))?;
    class.define_method("ended?", method!(NativeRecord::has_ended, 0))?;
    class.define_method("finish", method!(NativeRecord::finish, 1))
}

fn exception(ruby: &Ruby, failure: Failure) -> Error {
    match failure {
        Failure::Usage(message) => Error::new(ruby.exception_arg_error(), message),
        Failure::Denied(message) => error(ruby, "PermissionError", message),
        Failure::Unsupported(message) => error(ruby, "UnsupportedError", message),
        Failure::Other(message) => error(ruby, "Error", message),
    }
}

fn option<T: TryConvert>(ruby: &Ruby, options: RHash, name: &str) -> Result<T, Error> {
    options.lookup(ruby.to_symbol(name))
}

fn path(bytes: RString) -> PathBuf {
    vm::with_bytes(bytes, |bytes| OsStr::from_bytes(bytes).into())
}

fn each<T>(array: RArray, convert: impl Fn(RString) -> T) -> Result<Vec<T>, Error> {
    array.into_iter().map(|element| RString::try_convert(element).map(&convert)).collect()
}

fn target(ruby: &Ruby, options: RHash) -> Result<Target, Error> {
    let command = option::<Option<_>>(ruby, options, "command_pid")?.map(Target::Command);
    let process = option::<Option<_>>(ruby, options, "pid")?.map(Target::Process);
    let cgroup = option::<Option<_>>(ruby, options, "cgroup")?.map(|folder| Target::Cgroup(path(folder)));
    let system = option::<bool>(ruby, options, "all")?.then_some(Target::System);
    command.or(process).or(cgroup).or(system).ok_or_else(|| Error::new(ruby.exception_arg_error(), "no target"))
}

fn within(ruby: &Ruby, options: RHash) -> Result<Option<Within>, Error> {
    let Some(patterns) = option(ruby, options, "within")? else { return Ok(None) };
    Ok(Some(Within {
        patterns: each(patterns, |pattern| vm::from_ruby_text(ruby, pattern))?,
        slower_than_ns: option(ruby, options, "slower_than_ns")?,
        files: each(option(ruby, options, "files")?, path)?,
    }))
}

fn process_row(ruby: &Ruby, row: &ProcessSummary) -> Result<RHash, Error> {
    let hash = symbol_hash(ruby, [("name", &*row.name), ("unwound_by", row.unwound_by())])?;
    let (pid, deepest) = (row.pid.map(|pid| pid as u64), row.deepest as u64);
    let numbers = [("samples", row.samples), ("cut", row.cut), ("deepest", deepest)].map(|(name, it)| (name, Some(it)));
    hash.update(symbol_hash(ruby, numbers.into_iter().chain([("pid", pid), ("lost", row.lost)]))?)?;
    Ok(hash)
}

fn binary_row(ruby: &Ruby, binary: &BinaryHistogram, split: Split) -> Result<RHash, Error> {
    let bytes = |path: &Option<PathBuf>| path.as_ref().map(|path| ruby.str_from_slice(path.as_os_str().as_bytes()));
    let hash = symbol_hash(ruby, [("id", binary.id.as_str())])?;
    hash.aset(ruby.to_symbol("path"), bytes(&binary.path))?;
    hash.aset(ruby.to_symbol("debug_path"), bytes(&binary.debug_path))?;
    hash.aset(ruby.to_symbol("samples"), binary.histogram.samples())?;
    hash.aset(ruby.to_symbol("arcs"), binary.histogram.arcs())?;
    hash.aset(ruby.to_symbol("gmon"), ruby.str_from_slice(&binary.histogram.write(split)))?;
    Ok(hash)
}

impl NativeRecord {
    fn new(ruby: &Ruby, options: RHash) -> Result<Self, Error> {
        let split = option::<Option<String>>(ruby, options, "split")?.as_deref().and_then(Split::from_name);
        let event = vm::from_ruby_text(ruby, option(ruby, options, "event")?);
        let settings = Settings {
            target: target(ruby, options)?,
            event: Event::parse(&event, option(ruby, options, "frequency")?).map_err(|it| exception(ruby, it))?,
            max_frames: option(ruby, options, "max_frames")?,
            stack_bytes: option(ruby, options, "stack_size")?,
            verbosity: option(ruby, options, "verbosity")?,
            within: within(ruby, options)?,
            for_gmon: split.is_some(),
        };
        let decoded_event = settings.event.decoded.clone();
        let recording = vm::gvl::without(ruby, || Recording::start(settings)).map_err(|it| exception(ruby, it))?;
        Ok(Self { recording: RefCell::new(Some(recording)), split, decoded_event })
    }

    /// Records for a moment, and gives what there is to print.
    fn advance(ruby: &Ruby, this: &Self) -> Vec<String> {
        let Some(mut recording) = this.recording.take() else { return Vec::new() };
        let messages = vm::gvl::without(ruby, || recording.advance(LONGEST_WAIT));
        this.recording.replace(Some(recording));
        messages
    }

    fn has_ended(&self) -> bool {
        self.recording.borrow().as_ref().is_none_or(Recording::has_ended)
    }

    /// Gives the results once.
    fn finish(ruby: &Ruby, this: &Self, metadata: RHash) -> Result<Option<RHash>, Error> {
        let metadata = json::object_from_ruby(ruby, metadata)?;
        let Some(recording) = this.recording.take() else { return Ok(None) };
        let outcome = vm::gvl::without(ruby, || recording.finish());
        if let Some(failure) = outcome.failure {
            return Err(exception(ruby, failure));
        }
        let hash = symbol_hash(ruby, [("notes", outcome.notes), ("messages", outcome.messages)])?;
        let set = |name, value| hash.aset(ruby.to_symbol(name), value);
        set("lost", outcome.lost.into_value_with(ruby))?;
        set("profile", outcome.profile.map(|it| NativeProfile::new(Profile { metadata, ..it })).into_value_with(ruby))?;
        set("processes", ruby.ary_try_from_iter(outcome.processes.iter().map(|it| process_row(ruby, it)))?.as_value())?;
        let binaries = outcome.binaries.iter().filter_map(|binary| Some(binary_row(ruby, binary, this.split?)));
        set("binaries", ruby.ary_try_from_iter(binaries)?.as_value())?;
        Ok(Some(hash))
    }
}
