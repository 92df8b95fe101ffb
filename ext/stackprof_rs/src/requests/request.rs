//! One open request or job.

use std::sync::Arc;

use magnus::{RHash, RString, Ruby, Symbol, Value};
use stackprof_profile::model::lossless_text;

use super::hanging::Hang;
use super::spans::Spans;
use super::tracker::{Session, Tracker};
use super::{endpoint_names, env};
use crate::sampler::calls::Began;
use crate::vm::gc::Collector;
use crate::vm::{self, Object, plain};

/// Paths and verbs are cut to this, since visitors make them up.
const LONGEST_TEXT: usize = 300;
const ROUTING: &str = "(routing)";
const NOT_FOUND: &str = "(not found)";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    /// The app has not returned.
    Running,
    /// Since that time, its body has been with the server.
    Answered(u64),
    /// The request has been counted. It is kept while its body streams, so that its samples go on getting its name.
    Recorded,
}

/// The Ruby objects that it keeps alive.
#[derive(Clone, Copy)]
pub struct Held {
    /// The `Native::Tracker`.
    pub tracker: Object,
    /// `NONE` for a job.
    pub env: Object,
    /// What Ruby has to add if it is slow, or `NONE`.
    pub unit: Object,
    pub labels: Object,
    pub thread: Object,
    /// The class of the exception that ended it.
    pub error: Object,
}

/// The process's counts when it began.
#[derive(Clone, Copy, Default)]
pub struct Counts {
    pub allocations: u64,
    pub collections: u64,
    pub gc_ns: u64,
}

impl Counts {
    /// What they have grown by, except that of GC time, which stays as it was.
    pub fn growth(self, ruby: &Ruby) -> Self {
        let allocations = vm::gc::allocations(ruby).unwrap_or(0).saturating_sub(self.allocations);
        Self { allocations, collections: vm::gc::count() - self.collections, ..self }
    }
}

/// A request's buffers, which the next request uses again.
#[derive(Default)]
pub struct Buffers {
    /// The app may change the env, so what the visitor asked for is copied first.
    pub verb: Vec<u8>,
    pub path: Vec<u8>,
    /// The controller and action, or the name that the app chose. Empty if there is neither.
    pub name: Vec<u8>,
    pub spans: Spans,
}

impl Buffers {
    pub fn clear(&mut self) {
        const MOST_KEPT_BYTES: usize = 1024;
        for bytes in [&mut self.verb, &mut self.path, &mut self.name] {
            bytes.clear();
            bytes.shrink_to(MOST_KEPT_BYTES);
        }
        self.spans.clear();
    }
}

pub struct Request {
    pub tracker: Arc<Tracker>,
    /// `None` if it is only labelled and timed.
    pub session: Option<Session>,
    pub scope: u64,
    pub stage: Stage,
    pub began: Began,
    pub counts: Counts,
    pub held: Held,
    pub buffers: Buffers,
    /// Once it is certain.
    pub endpoint: Option<Arc<str>>,
    pub status: Option<i64>,
    pub threshold_ns: u64,
    pub queued_ns: Option<u64>,
    /// The visitor asked for a profile, so the request is captured however fast it is.
    pub is_asked_for: bool,
    /// From when its templates, cache calls and call sites are wanted. `None` if it has no spans.
    pub hears_from: Option<u64>,
    pub has_missed_events: bool,
    /// How many are reading its body, and whether anyone ever has.
    pub readers: u32,
    pub was_read: bool,
    /// The body was still being read when the request was recorded.
    pub outlives_record: bool,
    /// Once it has been promised to somebody, or written under.
    pub capture_id: Option<String>,
    pub hang: Hang,
}

/// Appends a String or a Symbol as UTF-8, and returns false for anything else. Allocates no Ruby object.
pub fn push_text(ruby: &Ruby, bytes: &mut Vec<u8>, text: Value) -> bool {
    let Some(text) = RString::from_value(Symbol::from_value(text).map_or(text, plain::symbol_text)) else {
        return false;
    };
    if !vm::needs_converting(ruby, text) {
        vm::with_bytes(text, |own| bytes.extend(own));
    } else {
        bytes.extend(vm::from_ruby_text(ruby, text).bytes());
    }
    true
}

impl Request {
    pub fn env(&self, ruby: &Ruby) -> Option<RHash> {
        RHash::from_value(self.held.env.value(ruby))
    }

    /// How many have reached the database, if they are heard.
    pub fn queries(&self, session: Option<&Session>) -> Option<u64> {
        (self.hears_from.is_some() && session?.has_active_record).then(|| self.buffers.spans.queries())
    }

    pub fn admit(&self, name: &[u8]) -> Arc<str> {
        let name = String::from_utf8_lossy(name);
        self.session.as_ref().map_or_else(|| name.as_ref().into(), |session| session.endpoints.admit(&name))
    }

    fn name_by_path(&self) -> Arc<str> {
        let mut name = Vec::with_capacity(64);
        endpoint_names::push_by_path(&mut name, &self.buffers.verb, &self.buffers.path);
        self.admit(&name)
    }

    /// The name as it stands.
    pub fn present_endpoint(&self, ruby: &Ruby) -> Arc<str> {
        if let Some(endpoint) = &self.endpoint {
            return Arc::clone(endpoint);
        }
        let mut chosen = Vec::new();
        match self.env(ruby).and_then(|env| env::chosen_endpoint(ruby, env)) {
            Some(name) if push_text(ruby, &mut chosen, name) => self.admit(&chosen),
            _ if !self.buffers.name.is_empty() => self.admit(&self.buffers.name),
            _ if self.session.as_ref().is_some_and(|session| session.is_under_rails) => ROUTING.into(),
            _ => self.name_by_path(),
        }
    }

    /// The same without the GVL, and so without a name that the app has put in the env.
    pub fn known_endpoint(&self) -> String {
        let mut name = self.endpoint.as_ref().map_or_else(|| self.buffers.name.clone(), |it| it.as_bytes().to_vec());
        if name.is_empty() {
            endpoint_names::push_by_path(&mut name, &self.buffers.verb, &self.buffers.path);
        }
        String::from_utf8_lossy(&name).into()
    }

    /// The HTTP method and the path. A job has neither.
    pub fn address(&self) -> [Option<String>; 2] {
        let text = |bytes: &Vec<u8>| lossless_text(&bytes[..bytes.len().min(LONGEST_TEXT)]).into();
        [&self.buffers.verb, &self.buffers.path].map(|bytes| (self.held.env != Object::NONE).then(|| text(bytes)))
    }

    /// Whether the app is working on it, or streaming its body.
    pub fn is_in_flight(&self) -> bool {
        self.stage == Stage::Running || self.readers > 0
    }

    /// Once the app has returned. `chosen` is a String or a Symbol.
    pub fn settle_endpoint(&mut self, ruby: &Ruby, chosen: Option<Value>) {
        if let Some(name) = chosen {
            self.buffers.name.clear();
            push_text(ruby, &mut self.buffers.name, name);
        }
        self.endpoint = Some(match self.status {
            _ if chosen.is_some() || !self.buffers.name.is_empty() => self.admit(&self.buffers.name),
            Some(404) => self.admit(NOT_FOUND.as_bytes()),
            _ => self.name_by_path(),
        });
    }

    pub fn pin(&self, collector: &Collector) {
        let Held { tracker, env, unit, labels, thread, error } = self.held;
        [tracker, env, unit, labels, thread, error].into_iter().for_each(|object| collector.pin(object));
        self.buffers.spans.pin(collector);
    }
}
