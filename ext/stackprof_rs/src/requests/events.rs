//! ActiveSupport's events, for the request that the running fiber works for and the watched call that it is in.
//!
//! They are timed by the real clock, since ActiveSupport's own timing follows a mocked one.

use std::sync::OnceLock;

use magnus::value::Opaque;
use magnus::{Fixnum, RHash, RString, Ruby, StaticSymbol, Value, prelude::*};
use stackprof_profile::model::Origin;

use super::open::with_current;
use super::request::{Request, push_text};
use super::spans::{Kind, Span, Spans};
use super::watched;
use crate::platform::clock;
use crate::vm::{self, Object, Verdict, plain};

/// A statement can be megabytes long. Ruby shows one character less than this, and so knows that there was more.
const MOST_SQL_CHARACTERS: usize = 2001;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Source {
    Query,
    View,
    Cache,
    Controller,
    Records,
}

/// Of payloads. They lie together, since a query meets them with cold caches.
struct Keys([Opaque<StaticSymbol>; 12]);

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
    RowCount,
    RecordCount,
    Exception,
}

static KEYS: OnceLock<Keys> = OnceLock::new();

pub(super) fn prepare(ruby: &Ruby) {
    let names = [
        "sql",
        "name",
        "connection",
        "async",
        "cached",
        "controller",
        "action",
        "identifier",
        "hit",
        "row_count",
        "record_count",
        "exception_object",
    ];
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
    watched::with_current(ruby, |_| ()).is_none() && with_current(ruby, misses).unwrap_or(true)
}

#[inline]
pub fn start(ruby: &Ruby, source: Source, payload: Value) {
    if source == Source::Records {
        return count_records(ruby, payload);
    }
    watched::with_current(ruby, |spans| spans.open(Object::any(payload), clock::monotonic()));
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

fn count_of(ruby: &Ruby, payload: RHash, key: Key) -> Option<u32> {
    Fixnum::from_value(field(ruby, payload, key))?.to_i64().try_into().ok()
}

fn count_records(ruby: &Ruby, payload: Value) {
    if let Some(rows) = RHash::from_value(payload).and_then(|payload| count_of(ruby, payload, Key::RecordCount)) {
        watched::with_current(ruby, |spans| spans.count_rows(rows));
        with_current(ruby, |request| request.buffers.spans.count_rows(rows));
    }
}

/// The app's innermost line. What is around the middleware is a server's.
#[cold]
fn call_site(ruby: &Ruby) -> Option<(Object, Option<u32>)> {
    vm::find_caller(ruby, |file| match std::str::from_utf8(file).map_or(Origin::App, Origin::of_file) {
        Origin::App => Verdict::Take,
        Origin::Gem("stackprof_rs") if file.ends_with(b"middleware.rb") => Verdict::GiveUp,
        _ => Verdict::Skip,
    })
}

#[inline]
pub fn finish(ruby: &Ruby, source: Source, event: Value, payload: Value) {
    let Some(fields) = RHash::from_value(payload).filter(|_| source != Source::Records) else { return };
    let span = describe(ruby, source, event, fields);
    // A walk of the stack costs more than a fast request may pay for each query.
    let add = |spans: &mut Spans, wants_site: bool| {
        if let Some(start_ns) = spans.close(Object::any(payload)) {
            let site = (wants_site && span.kind == Kind::Query).then(|| call_site(ruby)).flatten();
            spans.add(Span { start_ns, site, ..span });
        }
    };
    watched::with_current(ruby, |spans| add(spans, true));
    let error = (source == Source::Controller).then(|| field(ruby, fields, Key::Exception)).filter(|it| it.to_bool());
    with_current(ruby, |request| {
        // In development, Rails shows the exception's page and leaves no other trace of it.
        if let Some(error) = error {
            request.held.error = Object::of(plain::class_of(error));
        }
        add(&mut request.buffers.spans, request.hears_from.is_some_and(|from| from <= span.end_ns))
    });
}

/// For an event that was timed on another thread, as a query of `load_async` is.
pub fn publish(ruby: &Ruby, source: Source, event: Value, payload: RHash, times: [f64; 2]) {
    if source == Source::Records {
        return;
    }
    let span = describe(ruby, source, event, payload);
    let kind = if span.kind == Kind::Query && field(ruby, payload, Key::Async).to_bool() {
        Kind::AsyncQuery
    } else {
        span.kind
    };
    with_current(ruby, |request| {
        let spans = &mut request.buffers.spans;
        if let Some([start_ns, end_ns]) =
            request.hears_from.and_then(|_| spans.times_of(times, request.began.at, clock::monotonic()))
        {
            spans.add(Span { kind, start_ns, end_ns, ..span });
        }
    });
}

/// The query that is going on with this payload, if it is one, as if it ended now. Allocates no Ruby object.
pub(super) fn unended_query(ruby: &Ruby, (payload, start_ns): (Object, u64), now: u64) -> Option<Span> {
    let payload = RHash::from_value(payload.value(ruby))?;
    let [name, sql, connection] = [Key::Name, Key::Sql, Key::Connection].map(|key| field(ruby, payload, key));
    let objects = [name, RString::from_value(sql)?.as_value(), plain::class_of(connection)].map(Object::any);
    Some(Span { kind: Kind::Query, start_ns, end_ns: now, objects, site: None, rows: None })
}

/// As a span that begins and ends now. May allocate.
#[inline]
fn describe(ruby: &Ruby, source: Source, event: Value, payload: RHash) -> Span {
    let (get, nil) = (|key| field(ruby, payload, key), ruby.qnil().as_value());
    let (kind, values) = match source {
        Source::Query => {
            let sql = get(Key::Sql);
            let long = RString::from_value(sql).filter(|sql| sql.len() >= MOST_SQL_CHARACTERS);
            let sql = long.map_or(sql, |sql| plain::first_characters(sql, MOST_SQL_CHARACTERS));
            let kind = if get(Key::Cached).to_bool() { Kind::CachedQuery } else { Kind::Query };
            (kind, [get(Key::Name), sql, plain::class_of(get(Key::Connection))])
        }
        Source::View => (Kind::View, [get(Key::Identifier), nil, nil]),
        // Not the key, which may be a session's id.
        Source::Cache => (Kind::Cache, [event, get(Key::Hit), nil]),
        Source::Controller | Source::Records => (Kind::Controller, [get(Key::Controller), get(Key::Action), nil]),
    };
    let (now, rows) =
        (clock::monotonic(), (kind == Kind::Query).then(|| count_of(ruby, payload, Key::RowCount)).flatten());
    Span { kind, start_ns: now, end_ns: now, objects: values.map(Object::any), site: None, rows }
}
