//! Waits for a turn that were recorded as blocking, because nothing reports when the waiter became ready.
//!
//! That is a fiber's wait for its thread, and on Ruby 3.1 a thread's wait for the GVL. The evidence for both is that
//! someone else was running for long, right up to the end of the wait.

use std::ops::Range;

use foldhash::HashMap;

use super::glimpse::{Actor, Glimpse};
use super::holders::SLACK_NS;
use crate::findings::case::MS;
use crate::findings::intervals::Intervals;
use crate::findings::moments::Moment;
use crate::model::{Profile, SampleKey, State, ThreadId};
use crate::reading::{Signs, Wait};

/// Work that runs for this long holds others up. A shorter request would have let them in when it ended.
const LONG_RUN_NS: u64 = 40 * MS;
/// Ruby takes the GVL from a thread after 100 ms.
const TURN_NS: u64 = 100 * MS + SLACK_NS;
const MOST_TURNS_AHEAD: u64 = 4;

/// A file from the first release does not say whether Ruby reported waits for the GVL, so one such wait shows it too.
pub fn may_hide_gvl_waits(profile: &Profile, moments: &[Moment]) -> bool {
    !profile.stats.gvl_waits_are_measured
        && moments.iter().all(|it| it.state != State::GvlWait && it.key.state.is_some())
        && moments.iter().any(|it| it.state == State::Blocked)
}

/// The glimpses of each key that ran for long.
fn long_runs<'a, K: std::hash::Hash + Eq>(
    glimpses: impl Iterator<Item = &'a Glimpse>,
    key: impl Fn(&Glimpse) -> K,
) -> impl Iterator<Item = Vec<&'a Glimpse>> {
    let mut runs = HashMap::<K, Vec<&Glimpse>>::default();
    glimpses.for_each(|glimpse| runs.entry(key(glimpse)).or_default().push(glimpse));
    runs.into_values().filter(|run| {
        let is_seen_well = run.len() > 1 || !run[0].state.is_on_cpu();
        is_seen_well && run.iter().map(|it| it.time.end - it.time.start).fold(0, u64::saturating_add) >= LONG_RUN_NS
    })
}

pub fn infer(
    profile: &Profile,
    moments: &[Moment],
    actor_of: impl Fn(ThreadId) -> Actor,
    glimpses: &[Glimpse],
) -> Vec<(ThreadId, Range<u64>)> {
    let blocked = moments.iter().filter(|moment| moment.state == State::Blocked);
    let (in_fibers, in_threads): (Vec<_>, Vec<_>) = blocked.partition(|moment| moment.reading.is_in_scheduler);
    let mut turns =
        if may_hide_gvl_waits(profile, moments) { waits_for_gvl(&in_threads, glimpses) } else { Vec::new() };
    let mut stretches = HashMap::default();
    turns.extend(in_fibers.into_iter().filter_map(|Moment { key, time, .. }| {
        let stretches =
            stretches.entry(key.thread).or_insert_with(|| unyielding_stretches(actor_of(key.thread), glimpses));
        Some((key.thread, wait_for_thread(time.as_ref()?, stretches)?))
    }));
    turns
}

/// A thread wakes for an instant when it becomes ready, so polls give its wait for the GVL a sample of its own. That
/// lasts about a turn for each thread ahead of it.
fn waits_for_gvl(blocked: &[&Moment], glimpses: &[Glimpse]) -> Vec<(ThreadId, Range<u64>)> {
    let with_gvl = glimpses.iter().filter(|it| matches!(it.state, State::Running | State::Gc));
    // A tick stands for CPU time, and on a busy machine that leaves gaps between them.
    let padded = |it: &Glimpse| it.time.start.saturating_sub(it.time.end - it.time.start)..it.time.end;
    let hogged: Intervals = long_runs(with_gvl, |it| it.actor).flatten().map(padded).collect();
    let is_hogged = |moment: &Moment, turns: u64| {
        moment.ns <= turns * TURN_NS && moment.time.as_ref().is_some_and(|time| hogged.overlap(time) > moment.ns / 2)
    };
    let mut short_waits = HashMap::<SampleKey, u64>::default();
    blocked.iter().filter(|it| is_hogged(it, 1)).for_each(|it| *short_waits.entry(it.key).or_default() += it.ns);
    let is_turn = |moment: &&&Moment| match moment.wait() {
        Some(Wait::Lock | Wait::Pool | Wait::Thread) => false,
        None => moment.reading.last.is_some() && !moment.reading.leaf.contains(Signs::SYNTHETIC),
        // A longer wait counts only where at least as much time went in single turns.
        Some(_) => is_hogged(moment, MOST_TURNS_AHEAD) && short_waits.get(&moment.key) >= Some(&moment.ns),
    };
    blocked.iter().filter(is_turn).filter_map(|moment| Some((moment.key.thread, moment.time.clone()?))).collect()
}

/// When other fibers had the thread for long without yielding, in order.
fn unyielding_stretches(own: Actor, glimpses: &[Glimpse]) -> Vec<Range<u64>> {
    let on_thread =
        glimpses.iter().filter(|it| it.actor.thread == own.thread && it.actor != own && !it.sight.is_event_loop);
    let runs = long_runs(on_thread, |glimpse| glimpse.switches);
    let mut stretches: Vec<_> =
        runs.filter_map(|run| run.iter().map(|it| it.time.clone()).collect::<Intervals>().extent()).collect();
    stretches.sort_by_key(|stretch| stretch.end);
    stretches
}

/// Had the fiber been ready before the last stretch began, the scheduler would have run it then.
fn wait_for_thread(wait: &Range<u64>, stretches: &[Range<u64>]) -> Option<Range<u64>> {
    let last = stretches[..stretches.partition_point(|stretch| stretch.end <= wait.end)].last()?;
    let start = last.start.max(wait.start);
    (last.end > start && wait.end - last.end <= 2 * SLACK_NS).then_some(start..wait.end)
}

/// Makes moments of their own of the parts of blocked ones that lie in `turns`.
pub fn separate(moments: &mut Vec<Moment>, turns: &[(ThreadId, Range<u64>)]) {
    let mut by_thread = HashMap::<ThreadId, Vec<Range<u64>>>::default();
    turns.iter().for_each(|(thread, time)| by_thread.entry(*thread).or_default().push(time.clone()));
    let turns: HashMap<ThreadId, Intervals> =
        by_thread.into_iter().map(|(id, all)| (id, all.into_iter().collect())).collect();
    let mut separated = Vec::new();
    for moment in moments.iter_mut().filter(|moment| moment.state == State::Blocked) {
        let Some((time, turns)) = moment.time.clone().zip(turns.get(&moment.key.thread)) else { continue };
        let ns = turns.overlap(&time);
        if ns > 0 && turns.contains(time.end) {
            let ready_at = time.end - ns;
            let turn =
                Moment { state: State::GvlWait, ns, time: Some(ready_at..time.end), is_inferred: true, ..*moment };
            separated.push(turn);
            (moment.ns, moment.time) = (moment.ns - ns, Some(time.start..ready_at));
        }
    }
    moments.extend(separated);
}
