//! Who held what a thread was waiting for.
//!
//! The evidence is what the other threads and fibers were doing meanwhile: their samples, here called glimpses. A
//! profile of all threads has those in it. A capture has only its own samples, so `record` looks at the glimpses when
//! the call ends, and leaves what it found as spans.

mod glimpse;
mod holders;
mod spans;
mod turns;

use std::cell::OnceCell;
use std::cmp::Reverse;
use std::ops::Range;

pub use glimpse::{Actor, Glimpse, PoolOwners, Sight};
use holders::Waiter;

use super::finding::Culprit;
use super::moments::{Moment, moments};
use crate::OrderedMap;
use crate::model::{Function, Profile, State, ThreadId};
use crate::reading::{Wait, readings};

/// So many of the threads that share a finding, and of a capture's waiting lines, are looked into.
const MOST_WAITERS: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Held {
    Gvl,
    /// By another fiber.
    Thread,
    Lock,
    Connection,
}

impl Held {
    pub fn wanted_in(moment: &Moment) -> Option<Self> {
        match (moment.state, moment.wait()) {
            (State::GvlWait, _) if moment.is_inferred && moment.reading.is_in_scheduler => Some(Self::Thread),
            (State::GvlWait, _) => Some(Self::Gvl),
            (_, Some(Wait::Lock)) => Some(Self::Lock),
            (_, Some(Wait::Pool)) => Some(Self::Connection),
            _ => None,
        }
    }
}

#[derive(Clone, Default)]
pub(super) struct Holder {
    pub culprit: Option<Culprit>,
    pub pool_size: Option<u64>,
    /// How many of the pool's the culprit had.
    pub connections: Option<u64>,
}

/// The waits with the most time, by `key`.
fn largest_groups<'a, K: std::hash::Hash + Eq>(
    moments: impl Iterator<Item = &'a Moment>,
    key: impl Fn(&Moment) -> Option<K>,
) -> impl Iterator<Item = (K, Vec<&'a Moment>)> {
    let mut groups = OrderedMap::<K, Vec<&Moment>>::default();
    moments.filter_map(|it| Some((key(it)?, it))).for_each(|(key, moment)| groups.entry(key).or_default().push(moment));
    groups.sort_by_cached_key(|_, waits| Reverse(waits.iter().map(|moment| moment.ns).sum::<u64>()));
    groups.into_iter().take(MOST_WAITERS)
}

/// Adds to a call's profile who held it up. `glimpses` are of everyone but the call's own fiber.
pub fn record(profile: &mut Profile, own: Actor, glimpses: &[Glimpse], pools: &[PoolOwners]) {
    let Some(mut moments) = moments(profile, &readings(profile, Function::origin)) else { return };
    let turns = turns::infer(profile, &moments, |_| own, glimpses);
    turns::separate(&mut moments, &turns);
    let key = |moment: &Moment| {
        let held = Held::wanted_in(moment)?;
        Some((held, moment.reading.line.filter(|_| matches!(held, Held::Lock | Held::Connection))))
    };
    for ((held, _), waits) in largest_groups(moments.iter(), key) {
        let waiter = Waiter::new(profile, own, &waits);
        if let Some(time) = waiter.times.extent() {
            spans::add_holder(profile, held, time, &waiter.holder(held, glimpses, pools));
        }
    }
    turns.into_iter().for_each(|(_, time)| spans::add_turn(profile, time));
}

/// What a profile knows of others' work.
pub(super) struct Witnesses<'a> {
    profile: &'a Profile,
    /// What the other threads of a timeline were doing. Finding that is costly, and most profiles never need it.
    glimpses: OnceCell<Vec<Glimpse>>,
    turns: Vec<(ThreadId, Range<u64>)>,
}

fn actor_of(thread: ThreadId) -> Actor {
    Actor { thread: thread.into(), ..Actor::default() }
}

impl<'a> Witnesses<'a> {
    pub fn of(profile: &'a Profile, moments: &[Moment]) -> Self {
        let mut witnesses = Self { profile, glimpses: OnceCell::new(), turns: spans::turns(profile).collect() };
        if witnesses.turns.is_empty() && turns::may_hide_gvl_waits(profile, moments) {
            witnesses.turns = turns::infer(profile, moments, actor_of, witnesses.glimpses());
        }
        witnesses
    }

    fn glimpses(&self) -> &[Glimpse] {
        self.glimpses.get_or_init(|| glimpse::all_in(self.profile, actor_of))
    }

    pub fn separate_waits_for_a_turn(&self, moments: &mut Vec<Moment>) {
        turns::separate(moments, &self.turns);
    }

    /// Whoever has the most of these waits.
    pub fn holder<'b>(&self, held: Held, waits: impl Iterator<Item = &'b Moment>) -> Holder {
        let mut holders = Vec::new();
        for (thread, waits) in largest_groups(waits, |moment| Some(moment.key.thread)) {
            let recorded = spans::holders(self.profile, held, thread, &waits);
            if recorded.is_empty() {
                holders.push(Waiter::new(self.profile, actor_of(thread), &waits).holder(held, self.glimpses(), &[]));
            }
            holders.extend(recorded);
        }
        let name_of = |holder: &Holder| holder.culprit.as_ref().map(|culprit| culprit.name.clone());
        let mut sums = OrderedMap::<Option<String>, Holder>::default();
        holders.sort_by_key(|holder| Reverse(holder.culprit.as_ref().map(|culprit| culprit.ns)));
        for holder in holders {
            let more_ns = holder.culprit.as_ref().map_or(0, |culprit| culprit.ns);
            let add = |sum: &mut Holder| sum.culprit.iter_mut().for_each(|it| it.ns = it.ns.saturating_add(more_ns));
            sums.entry(name_of(&holder)).and_modify(add).or_insert(holder);
        }
        sums.into_values().max_by_key(|holder| holder.culprit.as_ref().map(|culprit| culprit.ns)).unwrap_or_default()
    }
}
