//! Deciding whether a request is followed, beginning it, and labelling the fiber that works for it.

use std::sync::Arc;

use magnus::r_hash::ForEach;
use magnus::{RHash, RString, Ruby, Value, prelude::*};
use stackprof_profile::recorder::ENDPOINT_LABEL;

use super::hanging::Hang;
use super::request::{Counts, Held, Request, Stage, push_text};
use super::tracker::{Session, Tracker};
use super::{ending, endpoint_names, env, open, queue_time};
use crate::sampler;
use crate::sampler::calls::{self, Owner, Terms};
use crate::vm::{self, Object, gc};

pub enum Way {
    Follow(Session),
    Ignore,
    /// The tracker has yet to start, or the request is for the dashboard or asks for a profile, or a rule is in Ruby.
    AskRuby,
}

pub fn way_of(ruby: &Ruby, tracker: &Tracker, env: RHash) -> Way {
    let Some((rules, session)) = tracker.rules().filter(|rules| !rules.needs_ruby).zip(tracker.session()) else {
        return Way::AskRuby;
    };
    let is_under =
        |folder: &Vec<u8>| env::with_bytes(ruby, env, &env::PATH_INFO, |it| endpoint_names::is_under(it, folder));
    if rules.mount_at.as_ref().is_some_and(is_under) || env::asks_for_profile(ruby, env) {
        return Way::AskRuby;
    }
    let mut path = Vec::new();
    if !rules.ignored_paths.is_empty() {
        push_path(ruby, &mut path, env);
    }
    if rules.ignored_paths.iter().any(|rule| endpoint_names::is_under(&path, rule)) {
        Way::Ignore
    } else {
        Way::Follow(session)
    }
}

fn push_path(ruby: &Ruby, path: &mut Vec<u8>, env: RHash) {
    for key in [&env::SCRIPT_NAME, &env::PATH_INFO] {
        env::with_bytes(ruby, env, key, |bytes| path.extend(bytes));
    }
}

#[derive(Clone, Copy)]
pub enum Subject {
    Env(RHash),
    Job(RString),
}

pub struct Start<'a> {
    pub tracker: &'a Arc<Tracker>,
    /// The Ruby object around it.
    pub owner: Value,
    /// `None` for a tracker without rules.
    pub session: Option<Session>,
    pub subject: Subject,
    pub scope: u64,
    /// `GC.total_time`.
    pub gc_ns: u64,
    pub unit: Object,
    /// Where it is known already, and not from the rules.
    pub threshold_ns: Option<u64>,
    /// For a request that is sampled at this rate from its start.
    pub frequency_hz: Option<f64>,
}

/// What a fiber was labelled with before it worked for a request.
#[derive(Clone, Copy)]
pub struct Outer {
    labels: Object,
    request: u64,
}

impl Outer {
    fn read(ruby: &Ruby) -> Self {
        let thread = vm::thread::current(ruby);
        Self { labels: vm::thread::labels(ruby, thread), request: vm::thread::request(ruby, thread) }
    }

    /// Returns false if the thread is frozen.
    pub fn restore(self, ruby: &Ruby) -> bool {
        let is_set = vm::thread::set_labels_and_request(ruby, self.labels, self.request);
        sampler::labels_changed(ruby);
        is_set
    }
}

/// The request's own endpoint takes the place of one from outside it.
fn without_endpoint(ruby: &Ruby, labels: Object) -> Object {
    let Some(outer) = RHash::from_value(labels.value(ruby)) else { return labels };
    let is_endpoint = |name: Value| {
        RString::from_value(name).is_some_and(|it| vm::with_bytes(it, |it| it == ENDPOINT_LABEL.as_bytes()))
    };
    if env::get(ruby, outer, &env::ENDPOINT_LABEL).is_none() {
        return labels;
    }
    let others = ruby.hash_new();
    drop(outer.foreach(|name: Value, value: Value| {
        if !is_endpoint(name) {
            others.aset(name, value)?;
        }
        Ok(ForEach::Continue)
    }));
    others.freeze();
    Object::of(others.as_value())
}

/// Gives the new request's number. `None` inside another request, which this one is then part of.
pub fn begin(ruby: &Ruby, start: Start<'_>) -> Option<(u64, Outer)> {
    let (outer, is_captured) = (Outer::read(ruby), start.session.is_some());
    if outer.request != 0
        && open::lock().get(outer.request).is_some_and(|it| it.tracker.rules().is_some() || !is_captured)
    {
        return None;
    }
    let labels = without_endpoint(ruby, outer.labels);
    let counts = Counts { allocations: gc::allocations(ruby).ok()?, collections: gc::count(), gc_ns: start.gc_ns };
    let (number, buffers, before) = open::lock().prepare(start.scope);
    if !(Outer { labels, request: number }).restore(ruby) {
        return None;
    }
    let mut open = open::lock();
    // Its body was never closed, so nobody knows when it ended.
    if let Some(before) = before.filter(|&it| open.get(it).is_some_and(|it| matches!(it.stage, Stage::Answered(_)))) {
        ending::abandon_in(ruby, &mut open, before);
    }

    let (rules, tracker) = (start.tracker.rules(), start.tracker);
    let known_threshold_ns = start.threshold_ns.or(rules.and_then(|rules| rules.threshold_ns));
    let env = if let Subject::Env(env) = start.subject { Object::of(env.as_value()) } else { Object::NONE };
    let (owner, thread) = (Object::of(start.owner), vm::thread::current(ruby));
    let mut request = Request {
        tracker: Arc::clone(tracker),
        session: start.session,
        scope: start.scope,
        stage: Stage::Running,
        began: calls::Began::default(),
        counts,
        held: Held { tracker: owner, env, unit: start.unit, labels, thread, error: Object::NONE },
        buffers,
        endpoint: None,
        status: None,
        threshold_ns: known_threshold_ns.or(rules.map(|rules| rules.usual_threshold_ns)).unwrap_or(u64::MAX),
        queued_ns: None,
        is_asked_for: false,
        hears_from: None,
        has_missed_events: false,
        readers: 0,
        was_read: false,
        outlives_record: false,
        capture_id: None,
        hang: Hang::after(known_threshold_ns),
    };
    describe(ruby, &mut request, start.subject);
    let shortest_ns = known_threshold_ns.unwrap_or_else(|| tracker.shortest_threshold_ns());
    // Time in the queue brings it nearer to being slow, but a forged header must not buy the full rate outright.
    let shortest_ns = shortest_ns.saturating_sub(request.queued_ns.unwrap_or(0)).max(shortest_ns / 4);
    let terms = Terms {
        owner: Owner::Request(number),
        watcher: request.session.as_ref().map(|session| session.watcher),
        threshold_ns: if start.frequency_hz.is_some() { 0 } else { shortest_ns },
        frequency_hz: start.frequency_hz,
        endpoint: request.endpoint.clone(),
    };
    let lead_ns = terms.lead_ns();
    request.began = calls::enter(ruby, start.scope, terms);
    if let Some(session) = request.session.as_ref().filter(|_| rules.is_some_and(|rules| rules.spans)) {
        let is_heard_whole = session.is_in_development || lead_ns == 0 || tracker.may_hear_whole(request.began.at);
        request.hears_from = Some(if is_heard_whole { 0 } else { request.began.at.saturating_add(lead_ns) });
    }
    open.insert(number, request);
    Some((number, outer))
}

fn describe(ruby: &Ruby, request: &mut Request, subject: Subject) {
    let buffers = &mut request.buffers;
    match subject {
        Subject::Env(env) => {
            env::with_bytes(ruby, env, &env::VERB, |verb| buffers.verb.extend(verb));
            push_path(ruby, &mut buffers.path, env);
            if request.tracker.rules().is_some_and(|rules| rules.queue_time) {
                request.queued_ns = queue_time::read(ruby, env);
            }
        }
        Subject::Job(name) => {
            push_text(ruby, &mut buffers.name, name.as_value());
            request.endpoint = Some(request.admit(&request.buffers.name));
        }
    }
}

/// Has the running fiber work for a request that has been answered. `is_reading` is for its body.
pub fn enter(ruby: &Ruby, number: u64, is_reading: bool) -> Option<Outer> {
    let labels = open::lock().get(number).map(|request| {
        request.readers += u32::from(is_reading);
        request.was_read |= is_reading;
        request.held.labels
    })?;
    let outer = Outer::read(ruby);
    Outer { labels, request: number }.restore(ruby);
    Some(outer)
}
