//! Beginning and ending calls: of watched methods, and requests and jobs. Needs the GVL.
//!
//! A fast call makes no system call but to read its thread's CPU clock.

use std::sync::Arc;

use magnus::Ruby;
use stackprof_profile::model::{Function, LabelSetId, Metric, Profile, Sample, SampleKey, Samples, Thread, Window};

pub use super::capture::Sums;
use super::capture::flags::{REQUEST_SAMPLES, WATCHING};
use super::capture::{SlotId, own_tid};
use super::lifecycle::lock_in_this_process;
use super::recordings::{Call, Phase, notes};
pub use super::recordings::{Owner, Terms};
use super::state::{self, Locked, Sampler, naming};
use crate::platform::clock;
use crate::vm;
use crate::vm::thread::Living;

/// When a request began, and how many samples of requests had been taken by then.
#[derive(Clone, Copy, Default)]
pub struct Began {
    pub at: u64,
    request_samples: u64,
}

/// Whether the watcher runs, and the scope is in none of its calls.
pub fn may_watch(ruby: &Ruby, scope: u64, watcher: u64) -> bool {
    let mut sampler = lock_in_this_process(ruby);
    let (calls, recordings) = sampler.calls();
    let is_inside = calls.scope(scope).is_some_and(|fiber| fiber.call(Owner::Watch(watcher)).is_some());
    !is_inside && recordings.get(watcher).is_some_and(|watcher| watcher.phase() == Phase::Running)
}

/// `scope` is the calling fiber's.
pub fn enter(ruby: &Ruby, scope: u64, terms: Terms) -> Began {
    let mut sampler = lock_in_this_process(ruby);
    if let Some(watcher) = terms.watcher {
        follow_caller(ruby, &mut sampler, watcher);
    }
    WATCHING.set(true);
    let (slot, began) = (SlotId::own(), Began { request_samples: REQUEST_SAMPLES.get(), at: clock::monotonic() });
    let (calls, recordings) = sampler.calls();
    calls.enter(recordings, scope, slot, terms, began.at);
    if let Some(slot) = slot {
        sampler.follow_scope(slot, scope);
    }
    began
}

/// A thread gets its slot at its first call.
fn follow_caller(ruby: &Ruby, sampler: &mut Sampler, watcher: u64) {
    let tid = own_tid();
    if sampler.recordings().get_mut(watcher).is_some_and(|watcher| watcher.add_caller(tid)) {
        sampler.track(ruby, &Living { thread: vm::thread::current(ruby), tid, wants_gvl: false }, None);
        if let Some(slot) = SlotId::own() {
            sampler.arm(slot);
        }
    }
}

/// From any thread. Gives the profile of a call that was slow, unless its watcher has stopped.
pub fn leave_watch(ruby: &Ruby, scope: u64, watcher: u64, slower_than_ns: u64) -> Option<Profile> {
    let (owner, mut sampler, now) = (Owner::Watch(watcher), lock_in_this_process(ruby), clock::monotonic());
    let began_at = sampler.calls().0.scope(scope)?.call(owner)?.began_at();
    if now.saturating_sub(began_at) <= slower_than_ns {
        close(&mut sampler, scope, owner, false, now);
        return None;
    }
    drop(sampler);
    naming::name_open_requests(ruby);
    close_with_profile(ruby, state::lock(), scope, owner, now)?.1
}

/// From any thread. Gives what the request used, if its thread could be sampled, and its profile if that is wanted.
/// `None` if no such request is open, as after a fork.
pub fn leave_request(
    ruby: &Ruby,
    request: Named<'_>,
    began: Began,
    now: u64,
    with_profile: bool,
) -> Option<(Option<Sums>, Option<Profile>)> {
    let (owner, mut sampler) = (Owner::Request(request.number), lock_in_this_process(ruby));
    *sampler.calls().0.scope(request.scope)?.call(owner)?.endpoint() = Some(Arc::clone(request.endpoint));
    if with_profile {
        sampler.raw().0.raw_labels().name_request(request.number, request.endpoint);
        return close_with_profile(ruby, sampler, request.scope, owner, now);
    }
    let (_, used) = close(&mut sampler, request.scope, owner, true, now)?;
    // Most requests have no sample, and leave nothing behind.
    if REQUEST_SAMPLES.get() != began.request_samples {
        sampler.raw().0.raw_labels().name_request(request.number, request.endpoint);
    }
    Some((used, None))
}

/// The request counts toward no endpoint.
pub fn abandon_request(ruby: &Ruby, scope: u64, request: u64) {
    let mut sampler = lock_in_this_process(ruby);
    close(&mut sampler, scope, Owner::Request(request), false, 0);
    sampler.raw().0.raw_labels().forget_request(request);
}

/// An open request, and its endpoint as it stands.
#[derive(Clone, Copy)]
pub struct Named<'a> {
    pub scope: u64,
    pub number: u64,
    pub endpoint: &'a Arc<str>,
}

pub fn name_request(request: Named<'_>) {
    let mut sampler = state::lock();
    if let Some(call) = sampler.calls().0.scope(request.scope).and_then(|it| it.call(Owner::Request(request.number))) {
        *call.endpoint() = Some(Arc::clone(request.endpoint));
    }
    sampler.raw().0.raw_labels().name_request(request.number, request.endpoint);
}

/// For a fiber that has been collected, perhaps in the middle of a call. Runs inside that collection.
pub fn forget(scope: u64) {
    state::lock().calls().0.forget(scope);
}

fn close(sampler: &mut Sampler, scope: u64, owner: Owner, measured: bool, now: u64) -> Option<(Call, Option<Sums>)> {
    let (calls, recordings) = sampler.calls();
    let fiber = calls.scope(scope)?;
    let (slot, left) = (fiber.slot(), fiber.leave(recordings, owner, measured, now)?);
    if let Some(slot) = slot.filter(|slot| slot.scope() == scope) {
        sampler.follow_scope(slot, scope);
    }
    Some(left)
}

fn close_with_profile(
    ruby: &Ruby,
    mut sampler: Locked,
    scope: u64,
    owner: Owner,
    now: u64,
) -> Option<(Option<Sums>, Option<Profile>)> {
    let slot = sampler.calls().0.scope(scope)?.slot();
    if let Some(slot) = slot {
        sampler.catch_up(slot, true, now);
        if slot.scope() == scope {
            sampler.drain_feeds_of(slot, scope, Some(now));
        }
    }
    let (call, used) = close(&mut sampler, scope, owner, true, now)?;
    let measured = slot.zip(used);
    Some((used, profile_of(ruby, sampler, call, measured, now)))
}

fn profile_of(
    ruby: &Ruby,
    mut sampler: Locked,
    call: Call,
    measured: Option<(SlotId, Sums)>,
    now: u64,
) -> Option<Profile> {
    let (watcher, start_monotonic_ns) = (sampler.recordings().get(call.watcher()?)?, call.began_at());
    let start_unix_ns = clock::unix() - clock::monotonic().saturating_sub(start_monotonic_ns) as i64;
    let elapsed_ns = now.saturating_sub(start_monotonic_ns);
    let window = Window { start_monotonic_ns, start_unix_ns: Some(start_unix_ns), duration_ns: Some(elapsed_ns) };
    let Some((slot, used)) = measured else { return Some(length_alone(window, elapsed_ns)) };

    let cut = call.into_cut(watcher, slot.tid(), used, window)?;
    let mut profile = naming::finish(ruby, sampler, cut);
    profile.default_metric = profile.metric_index(Metric::WALL)?;
    Some(profile)
}

fn length_alone(window: Window, elapsed_ns: u64) -> Profile {
    let (metrics, threads) = (vec![Metric::new(Metric::WALL, Metric::NANOSECONDS)], vec![Thread::default()]);
    let pid = Some(std::process::id());
    let mut profile = Profile { metrics, threads, samples: Samples::new(1), window, pid, ..Profile::default() };
    let stack = profile.stacks.synthetic_stack(Function::UNSAMPLED);
    let key = SampleKey { stack, thread: 0, labels: LabelSetId::EMPTY, state: None };
    profile.samples.push(Sample { key, time_ns: None, values: &[elapsed_ns as i64] });
    profile.stats.notes.push(notes::THREAD_NOT_SAMPLED.into());
    profile
}
