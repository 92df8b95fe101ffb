//! `Native::Listeners`: a module for each kind of ActiveSupport event, to subscribe with.

use magnus::{Error, Float, RHash, RModule, Ruby, Value, function, prelude::*};

use crate::requests::events::{self, Source};
use crate::vm::stack::{self, Room};
use crate::{requests, vm};

macro_rules! listener {
    ($listeners:ident, $name:ident, $source:ident) => {{
        let listener = $listeners.define_module(stringify!($name))?;
        listener.define_singleton_method(
            "start",
            function!(
                |ruby: &Ruby, _event: Value, _id: Value, payload: Value| start(ruby, Source::$source, payload),
                3
            ),
        )?;
        listener.define_singleton_method(
            "finish",
            function!(
                |ruby: &Ruby, event: Value, _id: Value, payload: Value| finish(ruby, Source::$source, event, payload),
                3
            ),
        )?;
        listener.define_singleton_method(
            "publish",
            function!(|ruby: &Ruby, all: &[Value]| publish(ruby, Source::$source, all), -1),
        )?;
        listener
    }};
}

pub fn define(ruby: &Ruby, native: RModule) -> Result<(), Error> {
    let listeners = native.define_module("Listeners")?;
    native.define_singleton_method("listen_for_watches", function!(requests::listen_for_watches, 1))?;
    vm::ractor_safe(ruby, || {
        listener!(listeners, Query, Query);
        listener!(listeners, Records, Records);
        listener!(listeners, Controller, Controller);
        // A count of partials would be wrong if the first ones were missed.
        listener!(listeners, Partial, View);
        for optional in [listener!(listeners, View, View), listener!(listeners, Cache, Cache)] {
            optional.define_singleton_method("silenced?", function!(is_silenced, 1))?;
        }
        Ok(())
    })
}

fn is_silenced(ruby: &Ruby, _event: Value) -> bool {
    !stack::has(ruby, Room::ForHook) || events::is_silenced(ruby)
}

fn start(ruby: &Ruby, source: Source, payload: Value) {
    if stack::has(ruby, Room::ForHook) {
        events::start(ruby, source, payload);
    }
}

fn finish(ruby: &Ruby, source: Source, event: Value, payload: Value) {
    if stack::has(ruby, Room::ForHook) {
        events::finish(ruby, source, event, payload);
    }
}

/// Programs may publish any arguments.
fn publish(ruby: &Ruby, source: Source, arguments: &[Value]) {
    let &[event, start, end, _id, payload, ..] = arguments else { return };
    let times = Float::from_value(start).zip(Float::from_value(end)).map(|(start, end)| [start.to_f64(), end.to_f64()]);
    if let Some((times, payload)) = times.zip(RHash::from_value(payload)).filter(|_| stack::has(ruby, Room::ForHook)) {
        events::publish(ruby, source, event, payload, times);
    }
}
