//! ActiveSupport's events, for the request that the running fiber works for.
//!
//! They are timed by the real clock, since ActiveSupport's own timing follows a mocked one.

use magnus::value::LazyId;
use magnus::{RHash, RString, Ruby, StaticSymbol, Value, prelude::*};

use super::open::with_current;
use super::request::{Request, push_text};
use super::spans::{Kind, Span};
use crate::platform::clock;
use crate::vm::{Object, plain};

/// Of a statement, which can be megabytes long. Ruby shows one less, and so knows that there was more.
const MOST_SQL_CHARACTERS: usize = 2001;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Source {
    Query,
    View,
    Cache,
    Controller,
}

static ACTION: LazyId = LazyId::new("action");
static ASYNC: LazyId = LazyId::new("async");
static CACHED: LazyId = LazyId::new("cached");
static CONNECTION: LazyId = LazyId::new("connection");
static CONTROLLER: LazyId = LazyId::new("controller");
static HIT: LazyId = LazyId::new("hit");
static IDENTIFIER: LazyId = LazyId::new("identifier");
static NAME: LazyId = LazyId::new("name");
static SQL: LazyId = LazyId::new("sql");

fn field(ruby: &Ruby, payload: RHash, name: &LazyId) -> Value {
    plain::entry(payload, StaticSymbol::from(LazyId::get_inner_with(name, ruby)))
}

/// Whether Rails may skip reporting a view or a cache call that begins now.
pub fn is_silenced(ruby: &Ruby) -> bool {
    let misses = |request: &mut Request| {
        let is_early = request.hears_from.map(|from| from != 0 && clock::monotonic() < from);
        request.has_missed_events |= is_early == Some(true);
        is_early != Some(false)
    };
    with_current(ruby, misses).unwrap_or(true)
}

pub fn start(ruby: &Ruby, source: Source, payload: Value) {
    let action = RHash::from_value(payload).filter(|_| source == Source::Controller);
    let action = action.map(|payload| [&CONTROLLER, &ACTION].map(|name| field(ruby, payload, name)));
    with_current(ruby, |request| {
        // The first controller names it: one that shows an error page may follow.
        if let Some([controller, action]) = action.filter(|_| request.buffers.name.is_empty()) {
            push_text(ruby, &mut request.buffers.name, controller);
            request.buffers.name.push(b'#');
            push_text(ruby, &mut request.buffers.name, action);
        }
        if request.hears_from.is_some() {
            request.buffers.spans.open(Object::any(payload), clock::monotonic());
        }
    });
}

pub fn finish(ruby: &Ruby, source: Source, event: Value, payload: Value) {
    let start_ns = with_current(ruby, |request| request.buffers.spans.close(Object::any(payload))).flatten();
    if let Some((start_ns, payload)) = start_ns.zip(RHash::from_value(payload)) {
        add(ruby, source, event, payload, [start_ns, clock::monotonic()]);
    }
}

/// For an event that was timed on another thread, as a query of `load_async` is.
pub fn publish(ruby: &Ruby, source: Source, event: Value, payload: RHash, times: [f64; 2]) {
    let times_of = |request: &mut Request| {
        request.hears_from?;
        request.buffers.spans.times_of(times, request.began.at, clock::monotonic())
    };
    if let Some(times) = with_current(ruby, times_of).flatten() {
        add(ruby, source, event, payload, times);
    }
}

fn add(ruby: &Ruby, source: Source, event: Value, payload: RHash, [start_ns, end_ns]: [u64; 2]) {
    let (get, nil) = (|name| field(ruby, payload, name), ruby.qnil().as_value());
    let (kind, values) = match source {
        Source::Query => {
            let kind = if get(&ASYNC).to_bool() { Kind::AsyncQuery } else { Kind::Query };
            let long = RString::from_value(get(&SQL)).filter(|sql| sql.len() >= MOST_SQL_CHARACTERS);
            let sql = long.map_or_else(|| get(&SQL), |sql| plain::first_characters(sql, MOST_SQL_CHARACTERS));
            // A query that was answered from the cache has `true` for its name.
            let name = if get(&CACHED).to_bool() { ruby.qtrue().as_value() } else { get(&NAME) };
            (kind, [name, sql, plain::class_of(get(&CONNECTION))])
        }
        Source::View => (Kind::View, [get(&IDENTIFIER), nil, nil]),
        // Not the key, which may be a session's id.
        Source::Cache => (Kind::Cache, [event, get(&HIT), nil]),
        Source::Controller => (Kind::Controller, [get(&CONTROLLER), get(&ACTION), nil]),
    };
    with_current(ruby, |request| {
        request.buffers.spans.add(Span { kind, start_ns, end_ns, objects: values.map(Object::any) })
    });
}
