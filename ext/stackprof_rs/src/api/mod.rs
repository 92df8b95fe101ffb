//! `StackprofRs::Native`, the private module that the Ruby side calls. Arguments arrive already checked.

mod archive;
mod calls;
mod clock;
mod comparison;
mod counters;
mod endpoints;
mod event_writer;
mod export;
mod findings;
mod json;
#[cfg(feature = "linux")]
mod kernel;
mod listeners;
#[cfg(feature = "linux")]
mod live;
mod machine;
mod profile;
#[cfg(feature = "linux")]
mod record;
mod response;
#[cfg(feature = "linux")]
mod rule;
mod slow_request;
mod stackprof;
mod subscription;
#[cfg(feature = "linux")]
mod trace;
mod trace_dat;
#[cfg(feature = "linux")]
mod tracing;
mod tracker;

use magnus::{Error, ExceptionClass, RHash, RModule, RString, Ruby, function, prelude::*};

use crate::platform::{IS_PORTABLE, unseen};
use crate::vm::stack::{self, Room};
use crate::{sampler, vm};

pub fn define(ruby: &Ruby) -> Result<(), Error> {
    let native = ruby.define_module("StackprofRs")?.define_module("Native")?;
    native.const_set("PORTABLE", IS_PORTABLE)?;
    native.const_set("LABELS_KEY", ruby.to_symbol(vm::thread::LABELS_KEY))?;
    // In another Ractor these find no sampled thread and do nothing, so labelled code still runs there.
    vm::ractor_safe(ruby, || {
        native.define_singleton_method("labels_changed", function!(sampler::labels_changed, 0))?;
        native.define_singleton_method("wants_spans?", function!(sampler::wants_spans, 0))?;
        native.define_singleton_method("unless_returned", function!(vm::unless_returned, 1))?;
        native.define_singleton_method("give_up_signal", function!(give_up_signal, 1))
    })?;
    native.define_singleton_method("add_span", function!(add_span, 4))?;
    native.define_singleton_method("own_folder=", function!(set_own_folder, 1))?;
    native.define_singleton_method("park", function!(sampler::set_parked, 1))?;
    native.define_singleton_method("pid", function!(pid, 0))?;
    native.define_singleton_method("machine", function!(machine::describe, 0))?;
    native.define_singleton_method("memory_obstacle", function!(vm::objects::obstacle, 0))?;
    archive::define(native)?;
    calls::define(ruby, native)?;
    clock::define(ruby, native)?;
    counters::define(ruby, native)?;
    endpoints::define(ruby, native)?;
    event_writer::define(ruby, native)?;
    comparison::define(native)?;
    export::define(native)?;
    findings::define(native)?;
    listeners::define(ruby, native)?;
    profile::define(ruby, native)?;
    stackprof::define(ruby, native)?;
    trace_dat::define(native)?;
    tracker::define(ruby, native)?;
    #[cfg(feature = "linux")]
    define_for_linux(ruby, native)?;
    subscription::define(ruby, native)
}

#[cfg(feature = "linux")]
fn define_for_linux(ruby: &Ruby, native: RModule) -> Result<(), Error> {
    kernel::define(ruby, native)?;
    live::define(native)?;
    record::define(ruby, native)?;
    rule::define(ruby, native)?;
    trace::define(ruby, native)?;
    tracing::define(ruby, native)
}

fn add_span(ruby: &Ruby, kind: RString, start_ns: u64, end_ns: u64, attributes: RHash) {
    if stack::has(ruby, Room::ForCall) {
        unseen(|| sampler::add_span(ruby, &vm::from_ruby_text(ruby, kind), start_ns, end_ns, attributes));
    }
}

fn give_up_signal(ruby: &Ruby, signal: i32) {
    if vm::thread::is_in_claimed_ractor(ruby) && stack::has(ruby, Room::ForCall) {
        unseen(|| sampler::give_up_signal(ruby, signal));
        #[cfg(feature = "linux")]
        unseen(|| crate::live::give_up_signal(signal));
    }
}

fn set_own_folder(ruby: &Ruby, folder: RString) {
    sampler::set_own_folder(vm::from_ruby_text(ruby, folder));
}

/// For work that takes the sampler's lock: it must not overflow the stack, and its system calls are not the program's.
fn in_sampler<T>(ruby: &Ruby, work: impl FnOnce() -> T) -> Result<T, Error> {
    stack::within(ruby, Room::ForCall, || unseen(work))
}

/// Before Ruby 3.3, `Process.pid` is a system call, which a trace would show as the program's.
fn pid() -> u32 {
    unseen(std::process::id)
}

/// An error of one of the classes that `lib/stackprof_rs/runtime/errors.rb` defines.
fn error(ruby: &Ruby, class: &str, message: String) -> Error {
    let class = ruby.class_object().const_get("StackprofRs").and_then(|gem: RModule| gem.const_get(class));
    class.map_or_else(|missing| missing, |class: ExceptionClass| Error::new(class, message))
}

/// Of options that Ruby passes as a Hash with Symbol keys.
fn field<T: magnus::TryConvert>(ruby: &Ruby, options: RHash, name: &str) -> Result<T, Error> {
    options.fetch(ruby.sym_new(name))
}

/// A Hash with Symbol keys.
fn symbol_hash<K: AsRef<str>, V: magnus::IntoValue>(
    ruby: &Ruby,
    pairs: impl IntoIterator<Item = (K, V)>,
) -> Result<RHash, Error> {
    let hash = ruby.hash_new();
    for (key, value) in pairs {
        // From a String, so that Ruby may collect it: keys come from users' files.
        hash.aset(vm::dynamic_symbol(ruby, key.as_ref()), value)?;
    }
    Ok(hash)
}
