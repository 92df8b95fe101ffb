//! Beginning and ending calls: of watched methods, and requests and jobs. Needs the GVL.
//!
//! A fast call makes no system call but to read its thread's CPU clock.

use std::sync::Arc;

use foldhash::HashSet;
use magnus::{Ruby, Value};
use stackprof_profile::findings::blame::{Actor, PoolOwners};
use stackprof_profile::model::{Function, LabelSetId, Metric, Profile, Sample, SampleKey, Samples, Thread, Window};

pub use super::capture::Sums;
use super::capture::flags::{REQUEST_SAMPLES, WATCHING};
use super::capture::{SlotId, own_tid, ring};
use super::lifecycle::lock_in_this_process;
use super::recordings::{Call, Phase, notes};
pub use super::recordings::{Others, Owner, Terms};
use super::state::{self, Locked, Sampler, naming};
use crate::platform::{self, clock};
use crate::vm::thread::Living;
use crate::vm::{self, Object};

/// A call that spent less than this off the CPU was not held up by anyone.
const SHORTEST_HOLD_UP_NS: u64 = 10_000_000;

/// A slow call's own samples, and what others did meanwhile.
pub struct Ended {
    pub profile: Profile,
    pub others: Others,
}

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
pub fn leave_watch(ruby: &Ruby, scope: u64, watcher: u64, slower_than_ns: u64) -> Option<Ended> {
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
) -> Option<(Option<Sums>, Option<Ended>)> {
    if with_profile {
        naming::name_open_requests(ruby);
    }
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

/// `None` if its thread cannot be sampled.
pub fn used_so_far(ruby: &Ruby, scope: u64, request: u64, now: u64) -> Option<Sums> {
    lock_in_this_process(ruby).calls().0.scope(scope)?.used_so_far(Owner::Request(request), now)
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
) -> Option<(Option<Sums>, Option<Ended>)> {
    let slot = catch_up(&mut sampler, scope, now)?;
    let (call, used) = close(&mut sampler, scope, owner, true, now)?;
    let measured = slot.zip(used);
    Some((used, profile_of(ruby, sampler, (scope, call), measured, now)))
}

/// The profile of a request that stays open, as if it ended now.
pub fn request_so_far(ruby: &Ruby, scope: u64, request: u64, now: u64) -> Option<(Sums, Ended)> {
    naming::name_open_requests(ruby);
    let mut sampler = lock_in_this_process(ruby);
    let slot = catch_up(&mut sampler, scope, now)??;
    let (call, used) = sampler.calls().0.scope(scope)?.as_it_stands(Owner::Request(request), now)?;
    Some((used, profile_of(ruby, sampler, (scope, call), Some((slot, used)), now)?))
}

/// The same without the GVL, and so without labels, for a request that has it. The waits of any other request cannot
/// be recorded from outside, and would pass for time without a CPU.
pub fn gvl_holders_request_so_far(scope: u64, request: u64) -> Option<Profile> {
    let (mut sampler, now) = (state::lock(), clock::monotonic());
    sampler.drain();
    let fiber = sampler.calls().0.scope(scope)?;
    let slot = fiber.slot().filter(|slot| slot.owns_gvl() && slot.scope() == scope)?;
    let (call, used) = fiber.as_it_stands(Owner::Request(request), now)?;
    let preempted_ns = call.preempted_ns(platform::run_delay_ns(slot.tid()));
    let (watcher, window) = (sampler.recordings().get(call.watcher()?)?, window_of(&call, now));
    let mut recorder = call.into_cut(watcher, slot.tid(), used, window)?.recorder;
    sampler.raw().0.with_hasty_names(ring::lock().guard()?, None, |raw| recorder.settle(raw));
    drop(sampler);
    as_capture(Profile { pid: Some(std::process::id()), ..recorder.finish(window) }, preempted_ns)
}

/// Records the waits that concern the scope's calls and are still going on. Gives its slot, if it has one.
fn catch_up(sampler: &mut Sampler, scope: u64, now: u64) -> Option<Option<SlotId>> {
    let slot = sampler.calls().0.scope(scope)?.slot();
    if let Some(slot) = slot {
        sampler.catch_up(slot, true, now);
        if slot.scope() == scope {
            sampler.drain_feeds_of(slot, scope, Some(now));
        }
    }
    catch_up_with_pool_owners(sampler, scope, now);
    Some(slot)
}

/// A thread that still waits with a connection has yet to leave a sample of that wait.
fn catch_up_with_pool_owners(sampler: &mut Sampler, scope: u64, now: u64) {
    let owners = sampler.calls().0.meanwhile().pool_waits(scope, 0).flat_map(|pool| &pool.owners);
    let slots: HashSet<SlotId> =
        owners.filter(|it| it.thread != 0).filter_map(|it| SlotId::of_tid(it.thread as _)).collect();
    for slot in slots {
        sampler.catch_up(slot, true, now);
    }
}

/// The running fiber is about to wait for one of a pool's connections. Each owner is a Thread or a Fiber.
pub fn note_pool_wait(ruby: &Ruby, size: u64, owners: &[Value]) {
    let Some(scope) = vm::thread::fiber_scope(ruby) else { return };
    let actor = |&owner: &Value| match SlotId::of_thread(Object::of(owner)) {
        Some(slot) => Some(Actor { thread: slot.tid() as u64, fiber: 0, request: slot.labels().request }),
        None => vm::thread::scope_of(ruby, owner).map(|fiber| Actor { fiber, ..Actor::default() }),
    };
    let owners = PoolOwners { time_ns: clock::monotonic(), size, owners: owners.iter().filter_map(actor).collect() };
    lock_in_this_process(ruby).calls().0.meanwhile().note_pool_wait(scope, owners);
}

/// When the scope's outermost call of a watch began.
pub fn watched_since(ruby: &Ruby, scope: u64) -> Option<u64> {
    lock_in_this_process(ruby).calls().0.scope(scope)?.watched_since()
}

fn profile_of(
    ruby: &Ruby,
    mut sampler: Locked,
    (scope, call): (u64, Call),
    measured: Option<(SlotId, Sums)>,
    now: u64,
) -> Option<Ended> {
    let (watcher, window) = (sampler.recordings().get(call.watcher()?)?, window_of(&call, now));
    let Some((slot, used)) = measured else {
        return Some(Ended { profile: length_alone(window), others: Others::default() });
    };

    let preempted_ns = call.preempted_ns(platform::run_delay_ns(slot.tid()));
    let (cut, mut others) = (call.into_cut(watcher, slot.tid(), used, window)?, Others::default());
    if used.wall_ns - used.cpu_ns >= SHORTEST_HOLD_UP_NS {
        sampler = naming::name_all(ruby, sampler);
        others =
            sampler.others(Actor { thread: slot.tid() as u64, fiber: scope, request: 0 }, window.start_monotonic_ns);
    }
    Some(Ended { profile: as_capture(naming::finish(ruby, sampler, cut), preempted_ns)?, others })
}

fn window_of(call: &Call, now: u64) -> Window {
    let start_monotonic_ns = call.began_at();
    let start_unix_ns = Some(clock::unix() - clock::monotonic().saturating_sub(start_monotonic_ns) as i64);
    Window { start_monotonic_ns, start_unix_ns, duration_ns: Some(now.saturating_sub(start_monotonic_ns)) }
}

fn as_capture(mut profile: Profile, preempted_ns: u64) -> Option<Profile> {
    // Without the kernel's word, it could as well be a C call that blocked with the GVL.
    let measured_ns = (!platform::IS_PORTABLE).then_some(preempted_ns);
    (profile.default_metric, profile.stats.preempted_ns) = (profile.metric_index(Metric::WALL)?, measured_ns);
    Some(profile)
}

fn length_alone(window: Window) -> Profile {
    let elapsed_ns = window.duration_ns.unwrap_or(0);
    let (metrics, threads) = (vec![Metric::new(Metric::WALL, Metric::NANOSECONDS)], vec![Thread::default()]);
    let pid = Some(std::process::id());
    let mut profile = Profile { metrics, threads, samples: Samples::new(1), window, pid, ..Profile::default() };
    let stack = profile.stacks.synthetic_stack(Function::UNSAMPLED);
    let key = SampleKey { stack, thread: 0, labels: LabelSetId::EMPTY, state: None };
    profile.samples.push(Sample { key, time_ns: None, values: &[elapsed_ns as i64] });
    profile.stats.notes.push(notes::THREAD_NOT_SAMPLED.into());
    profile
}
