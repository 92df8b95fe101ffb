//! Beginning and ending watched calls, and following them across fibers. Needs the GVL.
//!
//! A fast call makes no system call but one reading of the CPU clock. A thread's timers are made at its first call and
//! kept; outside calls their ticks are ignored, and then stopped.

use std::sync::MutexGuard;

use magnus::Ruby;
use stackprof_linux::sys::clock;
use stackprof_profile::model::{
    Function, LabelSetId, Metric, Profile, Sample, SampleKey, Samples, State, Thread, Window,
};
use stackprof_profile::recorder::ThreadUsage;

pub use super::calls::Sums;
use super::calls::{Call, Gathered};
use super::fork::lock_in_this_process;
use super::ring::{self, Event, Record, Stack};
use super::slots::{self, SlotId};
use super::state::{self, Sampler};
use super::subscription::{Cut, Phase, Threads};
use super::{handle, notes, ticks};
use crate::vm::thread::Living;
use crate::vm::{self, gc};

/// For this long after a call begins, the watchdog stays ready for the next.
const LULL_NS: u64 = 1_000_000_000;

/// A call that has ended.
pub struct Ended {
    pub elapsed_ns: u64,
    /// `None` if its thread could not be sampled, or if nobody asked.
    pub used: Option<Sums>,
    /// Only if it was slow.
    pub profile: Option<Profile>,
}

/// Whether the watcher runs, and the scope is in none of its calls.
pub fn may_enter(ruby: &Ruby, scope: u64, watcher: u64) -> bool {
    let sampler = lock_in_this_process(ruby);
    let is_inside = sampler.calls.scopes.get(&scope).is_some_and(|s| s.open.iter().any(|call| call.watcher == watcher));
    !is_inside && sampler.subscriptions.get(&watcher).is_some_and(|watcher| watcher.phase == Phase::Running)
}

/// `scope` is the calling fiber's, and `may_enter` has allowed it.
pub fn enter(ruby: &Ruby, scope: u64, watcher: u64) {
    let mut sampler = lock_in_this_process(ruby);
    let slot = sampler.follow_caller(ruby, watcher);
    let now = clock::monotonic();
    if std::mem::replace(&mut sampler.calls.last_began_at, now) == 0 {
        ring::WAKEUP.wake();
    }
    let Sampler { calls, subscriptions, .. } = &mut *sampler;
    let fiber = calls.scopes.entry(scope).or_default();
    calls.open -= fiber.open.len();
    fiber.open.retain(|call| subscriptions.contains_key(&call.watcher));
    calls.open += fiber.open.len() + 1;
    if fiber.open.is_empty() {
        (fiber.thread, fiber.left) = (slot.map(|slot| (slot, slot.serial.get())), None);
        fiber.elsewhere = Sums::default();
    }
    let sums = slot.map_or(Sums { wall_ns: now, ..Sums::default() }, |slot| fiber.own_sums(Sums::read(slot, now)));
    fiber.open.push(Call::new(watcher, sums));
    if let Some(slot) = slot {
        sampler.run_scope(slot, scope);
    }
}

/// From any thread. `None` if no such call is open, as after a fork, or if its watcher has stopped.
pub fn leave(ruby: &Ruby, scope: u64, watcher: u64, slower_than_ns: u64, always_measure: bool) -> Option<Ended> {
    let mut sampler = lock_in_this_process(ruby);
    let now = clock::monotonic();
    let fiber = sampler.calls.scopes.get(&scope)?;
    let index = fiber.open.iter().position(|call| call.watcher == watcher)?;
    let (slot, elapsed_ns) = (fiber.slot(), now.saturating_sub(fiber.open[index].start.wall_ns));
    let is_slow = elapsed_ns > slower_than_ns;
    if is_slow {
        if let Some(thread) = slot.and_then(|slot| sampler.threads.get_mut(&slot)) {
            Sampler::catch_up(thread, now);
            thread.read_preemption();
        }
        sampler.drain();
        slot.filter(|slot| slot.scope.get() == scope)
            .into_iter()
            .for_each(|slot| sampler.drain_feeds_of(slot, scope, Some(now)));
    }

    sampler.calls.open -= 1;
    let fiber = sampler.calls.scopes.get_mut(&scope)?;
    let call = fiber.open.swap_remove(index);
    let used = slot.filter(|_| is_slow || always_measure).map(|slot| {
        let used = fiber.own_sums(Sums::read(slot, now)).since(call.start);
        Sums { cpu_ns: used.cpu_ns.min(elapsed_ns), ..used }
    });
    if let Some(slot) = slot.filter(|slot| fiber.open.is_empty() && slot.scope.get() == scope) {
        slot.scope.set(0);
    }
    if !is_slow {
        return Some(Ended { elapsed_ns, used, profile: None });
    }
    let profile = profile_of(ruby, sampler, call, slot.zip(used), elapsed_ns)?;
    Some(Ended { elapsed_ns, used, profile: Some(profile) })
}

fn profile_of(
    ruby: &Ruby,
    sampler: MutexGuard<'static, Sampler>,
    call: Call,
    measured: Option<(SlotId, Sums)>,
    elapsed_ns: u64,
) -> Option<Profile> {
    let watcher = sampler.subscriptions.get(&call.watcher)?;
    let start_monotonic_ns = call.start.wall_ns;
    let start_unix_ns = clock::unix() - clock::monotonic().saturating_sub(start_monotonic_ns) as i64;
    let window = Window { start_monotonic_ns, start_unix_ns: Some(start_unix_ns), duration_ns: Some(elapsed_ns) };
    let Some((slot, used)) = measured else { return Some(length_alone(window, elapsed_ns, sampler.pid)) };

    let Gathered { mut recorder, row, .. } = call.into_gathered(watcher);
    let notes = watcher.recorder.stats().notes.iter().map(String::as_str);
    notes.chain(watcher.standing_notes.into_iter().flatten()).for_each(|note| recorder.note(note));
    let usage = ThreadUsage {
        thread: Thread { tid: Some(slot.tid() as u32), name: None },
        cpu_ns: used.cpu_ns,
        wall_ns: elapsed_ns,
        preempted_ns: used.preempted_ns,
        counted_waits_ns: Some([used.blocked_ns, used.gvl_wait_ns]),
        ended: false,
    };
    recorder.close_thread(Some(row), usage);
    let cut = Cut { recorder, window, finish_unix_ns: 0, event_formats: watcher.event_formats() };
    let mut profile = handle::finish(ruby, sampler, Some(cut)).1?.profile;
    profile.default_metric = profile.metric_index(Metric::WALL)?;
    Some(profile)
}

fn length_alone(window: Window, elapsed_ns: u64, pid: u32) -> Profile {
    let (metrics, threads) = (vec![Metric::new(Metric::WALL, Metric::NANOSECONDS)], vec![Thread::default()]);
    let mut profile =
        Profile { metrics, threads, samples: Samples::new(1), window, pid: Some(pid), ..Profile::default() };
    let stack = profile.stacks.synthetic_stack(Function::UNSAMPLED);
    let key = SampleKey { stack, thread: 0, labels: LabelSetId::EMPTY, state: None };
    profile.samples.push(Sample { key, time_ns: None, values: &[elapsed_ns as i64] });
    profile.stats.notes.push(notes::THREAD_NOT_SAMPLED.into());
    profile
}

/// For a fiber that has been collected, perhaps in the middle of a call. Runs inside that collection.
pub fn forget(scope: u64) {
    let calls = &mut state::lock().calls;
    calls.open -= calls.scopes.remove(&scope).map_or(0, |fiber| fiber.open.len());
}

/// On the fiber that now runs.
pub(super) fn fiber_switched(ruby: &Ruby) {
    let Some(slot) = SlotId::own() else { return };
    let (leaving, arriving) = (slot.scope.replace(0), vm::thread::fiber_scope(ruby).unwrap_or(0));
    if leaving != 0 || arriving != 0 {
        vm::stack::on_spare(|| change_scope(ruby, slot, leaving, arriving));
    }
}

fn change_scope(ruby: &Ruby, slot: SlotId, leaving: u64, arriving: u64) {
    let (mut sampler, now) = (lock_in_this_process(ruby), clock::monotonic());
    sampler.drain_feeds_of(slot, leaving, Some(now));
    if let Some(fiber) = sampler.calls.scopes.get_mut(&leaving) {
        fiber.left = Some(Sums::read(slot, now));
    }
    let Some(fiber) = sampler.calls.scopes.get_mut(&arriving).filter(|fiber| !fiber.open.is_empty()) else { return };
    let away_ns = fiber.come_back(Sums::read(slot, now)).unwrap_or(0);
    let weight = fiber.away_thinner.offer_wait(away_ns, slot.period_ns.get(), now);
    sampler.run_scope(slot, arriving);
    // The stack is still the one that the fiber left from.
    if let Some(weight) = weight {
        let mut writer = ring::lock();
        let stack = if gc::is_running() { Stack::LostToGc } else { ticks::timed_walk(slot, &mut writer, now) };
        writer.push(Record::new(slot, Event::Away, State::Blocked, stack, now, weight));
    }
}

impl Sampler {
    /// The calling thread's slot, which is claimed at its first call.
    fn follow_caller(&mut self, ruby: &Ruby, watcher: u64) -> Option<SlotId> {
        let tid = slots::own_tid();
        if self.subscriptions.get_mut(&watcher)?.callers.insert(tid) {
            self.track(ruby, &Living { thread: vm::thread::current(ruby), tid, wants_gvl: false });
            self.arm(SlotId::own()?);
            self.give_task_clock(SlotId::own()?);
        }
        SlotId::own()
    }

    fn run_scope(&mut self, slot: SlotId, scope: u64) {
        slot.scope.set(scope);
        self.threads.get_mut(&slot).into_iter().for_each(|thread| thread.set_resting(false));
    }

    /// The shortest call that any watcher reports, unless there is a lull in calls.
    pub(super) fn shortest_call_lately(&mut self, now: u64) -> Option<u64> {
        if self.calls.open == 0 && now.saturating_sub(self.calls.last_began_at) > LULL_NS {
            self.calls.last_began_at = 0;
            return None;
        }
        let shortest =
            |threads| if let Threads::Callers { shortest_call_ns } = threads { Some(shortest_call_ns) } else { None };
        self.active().filter_map(|subscription| shortest(subscription.options.threads)).min()
    }
}
