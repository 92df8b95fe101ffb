//! ActiveSupport's events inside watched calls, which need not be in any request.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use magnus::Ruby;

use super::open;
use super::spans::{Dropped, Span, Spans};
use crate::sampler::calls;
use crate::vm;

static IS_LISTENING: AtomicBool = AtomicBool::new(false);

/// One fiber's, since its outermost watched call began. They stay until its next call has an event.
#[derive(Default)]
pub struct Watched {
    since: u64,
    pub spans: Spans,
}

pub fn listen_for_watches(ruby: &Ruby, is_listening: bool) {
    open::install(ruby);
    IS_LISTENING.store(is_listening, Relaxed);
    if !is_listening {
        open::lock().watched().clear();
    }
}

/// Runs `work` if the running fiber is in a watched call. It may not allocate a Ruby object.
#[inline]
pub fn with_current<T>(ruby: &Ruby, work: impl FnOnce(&mut Spans) -> T) -> Option<T> {
    IS_LISTENING.load(Relaxed).then(|| in_watched_call(ruby, work))?
}

#[cold]
fn in_watched_call<T>(ruby: &Ruby, work: impl FnOnce(&mut Spans) -> T) -> Option<T> {
    let scope = vm::thread::fiber_scope(ruby)?;
    let (since, mut open) = (calls::watched_since(ruby, scope)?, open::lock());
    let watched = open.watched().entry(scope).or_default();
    if std::mem::replace(&mut watched.since, since) != since {
        watched.spans.clear();
    }
    Some(work(&mut watched.spans))
}

/// Of the running fiber's call that began then, and how many were dropped. Their objects stay alive until its next.
pub fn watched_spans(ruby: &Ruby, began_at: u64) -> (Vec<Span>, Dropped) {
    let (scope, mut open) = (vm::thread::fiber_scope(ruby), open::lock());
    let Some(Watched { spans, .. }) = scope.and_then(|scope| open.watched().get(&scope)) else {
        return Default::default();
    };
    let own: Vec<Span> = spans.ended().iter().filter(|span| span.start_ns >= began_at).copied().collect();
    let dropped = if spans.last_dropped_at() >= began_at { spans.dropped() } else { Dropped::default() };
    (own, dropped)
}
