//! One middleware's rules, and what it samples and counts with while it runs.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::allowance::Allowance;
use super::endpoints::Endpoints;

/// Templates and cache calls cost Rails something to report, and a query's call site costs a walk of the stack. So many
/// requests a second have those from their start, and the others once they are on their way to being slow.
const HEARD_WHOLE_PER_SECOND: f64 = 4.0;
const HEARD_WHOLE_IN_A_BURST: f64 = 20.0;
/// Of the captures, at most this share is for requests that only their queue time made slow, since that can be forged.
const QUEUED_SHARE: f64 = 0.25;
/// For a threshold that a callable gives only afterwards, until it has given a shorter one.
const ASSUMED_THRESHOLD_NS: u64 = 100_000_000;

#[derive(Default)]
pub struct Rules {
    /// `None` if Ruby decides for each request.
    pub threshold_ns: Option<u64>,
    /// For a request for which Ruby could not decide.
    pub usual_threshold_ns: u64,
    /// Each request goes through Ruby.
    pub needs_ruby: bool,
    pub mount_at: Option<Vec<u8>>,
    pub ignored_paths: Vec<Vec<u8>>,
    pub spans: bool,
    pub queue_time: bool,
    pub captures_per_minute: f64,
    /// Where captures go, and the most that one may take there.
    pub folder: PathBuf,
    pub max_bytes: usize,
}

/// From a middleware's first request until it stops.
#[derive(Clone)]
pub struct Session {
    pub watcher: u64,
    pub endpoints: Arc<Endpoints>,
    /// A request has no name of its own before it is routed.
    pub is_under_rails: bool,
    /// Without it, a request that reports no query may still have made some.
    pub has_active_record: bool,
    /// Every request has all its spans, and one that may hold an N+1 goes to Ruby however fast it is.
    pub is_in_development: bool,
}

struct State {
    session: Option<Session>,
    shortest_threshold_ns: u64,
    captures: Allowance,
    queued_captures: Allowance,
    heard_whole: Allowance,
}

pub struct Tracker {
    /// `None` for one that only labels and times requests, for the recordings that run anyway.
    rules: Option<Rules>,
    state: Mutex<State>,
}

impl Tracker {
    pub fn new(rules: Option<Rules>) -> Self {
        let per_minute = rules.as_ref().map_or(0.0, |rules| rules.captures_per_minute);
        let state = State {
            session: None,
            shortest_threshold_ns: rules.as_ref().and_then(|rules| rules.threshold_ns).unwrap_or(ASSUMED_THRESHOLD_NS),
            captures: Allowance::new(per_minute, per_minute / 60.0),
            queued_captures: Allowance::new((per_minute * QUEUED_SHARE).ceil(), per_minute * QUEUED_SHARE / 60.0),
            heard_whole: Allowance::new(HEARD_WHOLE_IN_A_BURST, HEARD_WHOLE_PER_SECOND),
        };
        Self { rules, state: Mutex::new(state) }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn rules(&self) -> Option<&Rules> {
        self.rules.as_ref()
    }

    pub fn set_session(&self, session: Option<Session>) {
        self.state().session = session;
    }

    /// `None` until Ruby has started it, also after a fork.
    pub fn session(&self) -> Option<Session> {
        self.state().session.clone().filter(|session| session.endpoints.is_open())
    }

    /// What the sampler should be ready for, in a request whose own threshold is not known yet.
    pub(super) fn shortest_threshold_ns(&self) -> u64 {
        self.state().shortest_threshold_ns
    }

    pub(super) fn learn_threshold(&self, threshold_ns: u64) {
        let shortest = &mut self.state().shortest_threshold_ns;
        *shortest = threshold_ns.min(*shortest);
    }

    pub(super) fn may_capture(&self, is_slow_by_itself: bool, now: u64) -> bool {
        let mut state = self.state();
        (is_slow_by_itself || state.queued_captures.take(now)) && state.captures.take(now)
    }

    pub(super) fn may_hear_whole(&self, now: u64) -> bool {
        self.state().heard_whole.take(now)
    }
}
