//! Watched calls. Watchers and fibers go by number, so that a wrapped method needs no object that a Ractor may not see.

use std::cell::RefCell;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use foldhash::HashMap;
use magnus::r_hash::ForEach;
use magnus::{Error, IntoValue, RArray, RHash, RModule, RString, Ruby, TypedData, function, method, prelude::*};
use stackprof_profile::model::{Metric, Span, State};
use stackprof_profile::recorder::label_all;

use super::profile::NativeProfile;
use super::{in_sampler, json, symbol_hash};
use crate::platform::unseen;
use crate::sampler::calls::{self, Ended, Owner, Terms};
use crate::vm::stack::{self, Room};
use crate::{requests, sampler, vm};

/// Lives as long as its fiber, which may be dropped in the middle of a call.
#[magnus::wrap(class = "StackprofRs::Native::Scope", free_immediately)]
struct Scope(u64);

impl Drop for Scope {
    fn drop(&mut self) {
        stack::on_spare(|| {
            requests::forget_scope(self.0);
            calls::forget(self.0);
        });
    }
}

/// A slow call's profile, until it has been described.
#[magnus::wrap(class = "StackprofRs::Native::SlowCall", free_immediately)]
pub struct SlowCall(RefCell<Option<Ended>>);

pub fn define(ruby: &Ruby, native: RModule) -> Result<(), Error> {
    vm::thread::claim_ractor(ruby);
    let slow_call = native.define_class("SlowCall", ruby.class_object())?;
    native.define_class("Scope", ruby.class_object())?;
    // Looked up now, because `Native` is about to become a private constant.
    _ = (SlowCall::class(ruby), Scope::class(ruby));
    slow_call.define_method("describe", method!(SlowCall::describe, 4))?;
    slow_call.define_method("events", method!(SlowCall::events, 0))?;
    vm::ractor_safe(ruby, || {
        native.define_singleton_method("free_scope", function!(free_scope, 1))?;
        native.define_singleton_method("home_ractor?", function!(vm::thread::is_in_claimed_ractor, 0))
    })?;
    native.define_singleton_method("enter", function!(enter, 3))?;
    native.define_singleton_method("pool_wait", function!(pool_wait, 2))?;
    native.define_singleton_method("wall_by_state", function!(wall_by_state, 1))?;
    native.define_singleton_method("leave", function!(leave, 3))
}

/// The running fiber's number, if it has room to begin a call.
pub fn own_scope(ruby: &Ruby) -> Option<u64> {
    static LAST_SCOPE: AtomicU64 = AtomicU64::new(0);
    if !stack::has(ruby, Room::ToBegin) {
        return None;
    }
    vm::thread::fiber_scope(ruby).or_else(|| {
        let scope = vm::thread::is_in_claimed_ractor(ruby).then(|| LAST_SCOPE.fetch_add(1, Relaxed) + 1)?;
        vm::thread::give_fiber_scope(ruby, scope, Scope(scope).into_value_with(ruby)).ok().map(|()| scope)
    })
}

/// The same, if it may begin a call of this watcher.
fn free_scope(ruby: &Ruby, watcher: u64) -> Option<u64> {
    own_scope(ruby).filter(|&scope| unseen(|| calls::may_watch(ruby, scope, watcher)))
}

fn enter(ruby: &Ruby, scope: u64, watcher: u64, threshold_ns: u64) {
    let terms = Terms {
        owner: Owner::Watch(watcher),
        watcher: Some(watcher),
        threshold_ns,
        frequency_hz: None,
        endpoint: None,
    };
    unseen(|| calls::enter(ruby, scope, terms));
}

/// Naming frames needs Ruby, and so room on this stack. Without it the call ends as if it had been fast.
fn leave(ruby: &Ruby, scope: u64, watcher: u64, slower_than_ns: u64) -> Option<SlowCall> {
    let leave = |slower_than_ns| unseen(|| calls::leave_watch(ruby, scope, watcher, slower_than_ns));
    let profile =
        if stack::has(ruby, Room::ForCall) { leave(slower_than_ns) } else { stack::on_spare(|| leave(u64::MAX)) };
    profile.map(SlowCall::new)
}

fn pool_wait(ruby: &Ruby, size: u64, owners: RArray) -> Result<(), Error> {
    in_sampler(ruby, || calls::note_pool_wait(ruby, size, &owners.into_iter().collect::<Vec<_>>()))
}

/// Each is a kind, a start, an end, the span's three objects, and for a query its file, line and rows.
pub fn events(ruby: &Ruby, spans: &[requests::Span]) -> Result<RArray, Error> {
    ruby.ary_try_from_iter(spans.iter().map(|span| {
        let [name, detail, adapter] = span.objects.map(|object| object.value(ruby));
        let (file, line) = span.site.map_or((None, None), |(file, line)| (Some(file.value(ruby)), line));
        Ok((ruby.sym_new(span.kind.name()), span.start_ns, span.end_ns, name, detail, adapter, file, line, span.rows))
    }))
}

/// The states that this Ruby can tell apart. Nil if the samples have none.
fn wall_by_state(ruby: &Ruby, of: &NativeProfile) -> Result<Option<RHash>, Error> {
    let profile = of.profile();
    let has_states = profile.samples.iter().all(|sample| sample.key.state.is_some());
    let Some(wall) = profile.metric_index(Metric::WALL).filter(|_| has_states) else { return Ok(None) };
    let sums = State::ALL.map(|state| {
        let in_state = profile.samples.iter().filter(|sample| sample.key.state == Some(state));
        (state, in_state.map(|sample| i128::from(sample.values[wall])).sum::<i128>())
    });
    let known = sums.into_iter().filter(|&(state, sum)| vm::HAS_GVL_HOOKS || state != State::GvlWait || sum > 0);
    symbol_hash(ruby, known.map(|(state, sum)| (state.name(), sum))).map(Some)
}

impl SlowCall {
    pub fn new(call: Ended) -> Self {
        Self(RefCell::new(Some(call)))
    }

    /// For a watched call, on its own fiber: its ActiveSupport events, and how many more spans and queries there were.
    fn events(ruby: &Ruby, this: &Self) -> Result<(RArray, (u64, u64)), Error> {
        let began_at = this.0.borrow().as_ref().map_or(u64::MAX, |call| call.profile.window.start_monotonic_ns);
        let (spans, dropped) = in_sampler(ruby, || requests::watched_spans(ruby, began_at))?;
        Ok((events(ruby, &spans)?, (dropped.spans, dropped.queries)))
    }

    /// Each span is a kind, a monotonic start and end, and attributes. `thread_names` is by id, and has that of the
    /// call's own thread under nil. Gives the profile once.
    fn describe(
        ruby: &Ruby,
        this: &Self,
        thread_names: RHash,
        labels: RHash,
        spans: RArray,
        metadata: RHash,
    ) -> Result<Option<NativeProfile>, Error> {
        let Some(Ended { mut profile, others }) = this.0.take() else { return Ok(None) };
        profile.metadata = json::object_from_ruby(ruby, metadata)?;
        let mut names = HashMap::default();
        thread_names.foreach(|id: Option<u64>, name: RString| {
            names.insert(id.unwrap_or(0), vm::from_ruby_text(ruby, name));
            Ok(ForEach::Continue)
        })?;
        profile.threads[0].name = names.remove(&0);
        others.blame(&mut profile, &names);
        label_all(&mut profile, &sampler::label_set(ruby, labels));
        for span in spans {
            let (kind, start_ns, end_ns, attributes) = <(RString, u64, u64, RHash)>::try_convert(span)?;
            profile.spans.push(Span {
                kind: vm::from_ruby_text(ruby, kind),
                thread: 0,
                start_ns,
                duration_ns: end_ns.saturating_sub(start_ns),
                attributes: profile.label_sets.intern(&sampler::label_set(ruby, attributes)),
            });
        }
        Ok(Some(NativeProfile::new(profile)))
    }
}
