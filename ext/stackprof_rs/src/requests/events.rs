//! ActiveSupport's events, for the request that the running fiber works for.
//!
//! They are timed by the real clock, since ActiveSupport's own timing follows a mocked one.

use std::sync::OnceLock;

use magnus::value::Opaque;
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

/// Of payloads. They lie together, since a query meets them with cold caches.
struct Keys([Opaque<StaticSymbol>; 9]);

#[derive(Clone, Copy)]
enum Key {
    Sql,
    Name,
    Connection,
    Async,
    Cached,
    Controller,
    Action,
    Identifier,
    Hit,
}

static KEYS: OnceLock<Keys> = OnceLock::new();

pub(super) fn prepare(ruby: &Ruby) {
    let names = ["sql", "name", "connection", "async", "cached", "controller", "action", "identifier", "hit"];
    let keys = Keys(names.map(|name| ruby.sym_new(name).into()));
    KEYS.get_or_init(|| keys);
}

#[inline]
fn field(ruby: &Ruby, payload: RHash, key: Key) -> Value {
    KEYS.get().map_or(ruby.qnil().as_value(), |keys| plain::entry(payload, ruby.get_inner(keys.0[key as usize])))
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

#[inline]
pub fn start(ruby: &Ruby, source: Source, payload: Value) {
    with_current(ruby, |request| {
        if source == Source::Controller {
            name_after_action(ruby, &mut request.buffers.name, payload);
        }
        if request.hears_from.is_some() {
            request.buffers.spans.open(Object::any(payload), clock::monotonic());
        }
    });
}

/// The first controller names a request: one that shows an error page may follow.
fn name_after_action(ruby: &Ruby, name: &mut Vec<u8>, payload: Value) {
    if let Some(payload) = RHash::from_value(payload).filter(|_| name.is_empty()) {
        push_text(ruby, name, field(ruby, payload, Key::Controller));
        name.push(b'#');
        push_text(ruby, name, field(ruby, payload, Key::Action));
    }
}

#[inline]
pub fn finish(ruby: &Ruby, source: Source, event: Value, payload: Value) {
    let Some(fields) = RHash::from_value(payload) else { return };
    let (kind, objects) = describe(ruby, source, event, fields);
    with_current(ruby, |request| {
        if let Some(start_ns) = request.buffers.spans.close(Object::any(payload)) {
            request.buffers.spans.add(Span { kind, start_ns, end_ns: clock::monotonic(), objects });
        }
    });
}

/// For an event that was timed on another thread, as a query of `load_async` is.
pub fn publish(ruby: &Ruby, source: Source, event: Value, payload: RHash, times: [f64; 2]) {
    let (kind, objects) = describe(ruby, source, event, payload);
    let kind = if kind == Kind::Query && field(ruby, payload, Key::Async).to_bool() { Kind::AsyncQuery } else { kind };
    with_current(ruby, |request| {
        let spans = &mut request.buffers.spans;
        if let Some([start_ns, end_ns]) =
            request.hears_from.and_then(|_| spans.times_of(times, request.began.at, clock::monotonic()))
        {
            spans.add(Span { kind, start_ns, end_ns, objects });
        }
    });
}

/// May allocate.
#[inline]
fn describe(ruby: &Ruby, source: Source, event: Value, payload: RHash) -> (Kind, [Object; 3]) {
    let (get, nil) = (|key| field(ruby, payload, key), ruby.qnil().as_value());
    let (kind, values) = match source {
        Source::Query => {
            let sql = get(Key::Sql);
            let long = RString::from_value(sql).filter(|sql| sql.len() >= MOST_SQL_CHARACTERS);
            let sql = long.map_or(sql, |sql| plain::first_characters(sql, MOST_SQL_CHARACTERS));
            // A query that was answered from the cache has `true` for its name.
            let name = if get(Key::Cached).to_bool() { ruby.qtrue().as_value() } else { get(Key::Name) };
            (Kind::Query, [name, sql, plain::class_of(get(Key::Connection))])
        }
        Source::View => (Kind::View, [get(Key::Identifier), nil, nil]),
        // Not the key, which may be a session's id.
        Source::Cache => (Kind::Cache, [event, get(Key::Hit), nil]),
        Source::Controller => (Kind::Controller, [get(Key::Controller), get(Key::Action), nil]),
    };
    (kind, values.map(Object::any))
}
