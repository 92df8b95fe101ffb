//! All that Ruby needs to capture a request.

use std::sync::Arc;

use magnus::{RHash, Ruby, Value};

use super::env;
use super::request::{Counts, Held, Request};
use super::spans::{Dropped, Span};
use crate::sampler::calls::Ended;

/// How far a request has come.
pub struct Progress {
    /// `None` past the limit on captures.
    pub call: Option<Ended>,
    pub endpoint: Arc<str>,
    pub wall_ns: u64,
    pub cpu_ns: Option<u64>,
    pub counts: Counts,
    /// If it is not, and was not asked for, it may hold an N+1, or it has been written as one that hangs.
    pub is_slow: bool,
}

/// A request that is to be captured. Its Ruby objects are kept alive only until whoever made this returns.
pub struct Slow {
    pub progress: Progress,
    pub held: Held,
    pub address: [Option<String>; 2],
    pub status: Option<i64>,
    pub request_id: Option<Value>,
    pub spans: Vec<Span>,
    pub spans_dropped: Dropped,
    pub queued_ns: Option<u64>,
    pub is_asked_for: bool,
    pub capture_id: Option<String>,
    /// The request's number, if it is still open.
    pub unfinished: Option<u64>,
}

impl Slow {
    pub(super) fn of(ruby: &Ruby, request: &Request, mut progress: Progress) -> Self {
        if let Some((call, from)) = progress.call.as_mut().zip(request.hears_from.filter(|_| request.has_missed_events))
        {
            call.profile.stats.notes.push(missed_events_note(from - request.began.at));
        }
        let id_in = |env: RHash| {
            env::get(ruby, env, &env::RAILS_REQUEST_ID).or_else(|| env::get(ruby, env, &env::REQUEST_ID_HEADER))
        };
        Self {
            progress,
            held: request.held,
            address: request.address(),
            status: request.status,
            request_id: request.env(ruby).and_then(id_in),
            spans: request.buffers.spans.ended().to_vec(),
            spans_dropped: request.buffers.spans.dropped(),
            queued_ns: request.queued_ns,
            is_asked_for: request.is_asked_for,
            capture_id: request.capture_id.clone(),
            unfinished: None,
        }
    }
}

fn missed_events_note(lead_ns: u64) -> String {
    format!(
        "Templates and cache calls that began in the first {} ms have no spans: under load, Rails is asked for them only \
         once a request is on its way to being slow.",
        lead_ns / 1_000_000
    )
}
