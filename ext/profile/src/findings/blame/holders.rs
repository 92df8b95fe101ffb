//! Picks out, from the glimpses during some waits, whoever held what was waited for.

use foldhash::{HashMap, HashSet};

use super::glimpse::{Actor, Glimpse, PoolOwners, Sight};
use super::{Held, Holder};
use crate::OrderedMap;
use crate::findings::case::MS;
use crate::findings::intervals::Intervals;
use crate::findings::moments::Moment;
use crate::findings::{Culprit, Place};
use crate::model::{Profile, State};
use crate::reading::Wait;
use crate::task;

/// How far apart two threads' samples can put one instant, where waits are found by polling.
pub const SLACK_NS: u64 = 30 * MS;
/// From a holder's last sample to the end of the wait: a period of the lowest rate, and on Ruby 3.1 a turn at the GVL.
const LONGEST_HAND_OVER_NS: u64 = 200 * MS;
/// Someone who was seen for less of the wait than this is not blamed for it.
const LEAST_ONE_IN: u64 = 4;

pub struct Waiter {
    actor: Actor,
    pub times: Intervals,
    /// Of its longest wait.
    sight: Sight,
}

#[derive(Default)]
struct Suspect<'a> {
    glimpses: usize,
    times: Vec<std::ops::Range<u64>>,
    actors: HashSet<Actor>,
    places: OrderedMap<&'a Place, u64>,
}

fn owns(owner: &Actor, actor: &Actor) -> bool {
    if owner.thread == 0 {
        owner.fiber == actor.fiber
    } else {
        (owner.thread, owner.request) == (actor.thread, actor.request)
    }
}

fn class_of(sight: &Sight) -> Option<&str> {
    let (class, _) = sight.place.as_ref()?.method.as_ref()?.split_once(['#', '.'])?;
    (class != "Object").then_some(class)
}

impl Waiter {
    pub fn new(profile: &Profile, actor: Actor, waits: &[&Moment]) -> Self {
        let longest = waits.iter().max_by_key(|moment| moment.ns);
        let sight = longest.map(|moment| Sight::in_profile(profile, moment.key.stack, &mut HashMap::default()));
        Self { actor, times: waits.iter().filter_map(|it| it.time.clone()).collect(), sight: sight.unwrap_or_default() }
    }

    pub(super) fn holder(&self, held: Held, glimpses: &[Glimpse], pools: &[PoolOwners]) -> Holder {
        let is_elsewhere = |it: &Glimpse| it.actor.thread != self.actor.thread;
        let culprit = match held {
            Held::Gvl => {
                self.prime_suspect(glimpses, |it| is_elsewhere(it) && matches!(it.state, State::Running | State::Gc))
            }
            Held::Thread => self.prime_suspect(glimpses, |it| !is_elsewhere(it) && !it.sight.is_event_loop),
            Held::Lock => self.lock_holder(glimpses),
            Held::Connection => return self.pool_holder(glimpses, pools),
        };
        Holder { culprit: culprit.map(|(culprit, _)| culprit), ..Holder::default() }
    }

    /// The endpoint, job or thread that was seen for the most of the waits, and its actors.
    fn prime_suspect(&self, all: &[Glimpse], counts: impl Fn(&Glimpse) -> bool) -> Option<(Culprit, HashSet<Actor>)> {
        task::step(all.len());
        let mut suspects = OrderedMap::<&str, Suspect<'_>>::default();
        for glimpse in all.iter().filter(|glimpse| glimpse.actor != self.actor && counts(glimpse)) {
            let ns = self.times.overlap(&glimpse.time);
            if ns > 0 {
                let suspect = suspects.entry(&glimpse.name).or_default();
                // One tick proves little, however much time it stands for. One wait is measured.
                suspect.glimpses += if glimpse.state.is_on_cpu() { 1 } else { 2 };
                suspect.times.push(glimpse.time.clone());
                suspect.actors.insert(glimpse.actor);
                if let Some(place) = &glimpse.sight.place {
                    *suspect.places.entry(place).or_default() += ns;
                }
            }
        }
        let culprits = suspects.into_iter().filter(|(_, suspect)| suspect.glimpses > 1).map(|(name, suspect)| {
            let ns = Intervals::from_iter(suspect.times).parts().map(|time| self.times.overlap(time)).sum();
            let place = suspect.places.into_iter().max_by_key(|&(_, ns)| ns).map(|(place, _)| place.clone());
            (Culprit { name: name.into(), place, ns }, suspect.actors)
        });
        culprits.max_by_key(|(culprit, _)| culprit.ns).filter(|(it, _)| it.ns >= self.times.length() / LEAST_ONE_IN)
    }

    /// The holder has `synchronize` on its stack, most likely called from the same file. With `lock` and `unlock`, it
    /// is only at work in the same class.
    fn lock_holder(&self, glimpses: &[Glimpse]) -> Option<(Culprit, HashSet<Actor>)> {
        let (file, is_the_apps) = self.sight.wanted_lock()?;
        let end_ns = self.times.extent()?.end;
        let clues: [&dyn Fn(&Sight) -> bool; 3] = [
            &|sight| sight.held_locks().iter().any(|held| held.0 == *file),
            &|sight| *is_the_apps && sight.held_locks().iter().any(|held| held.1),
            &|sight| {
                sight.wait != Some(Wait::Lock) && class_of(sight).is_some_and(|it| Some(it) == class_of(&self.sight))
            },
        ];
        clues.iter().find_map(|clue| {
            let fitting = || glimpses.iter().filter(|it| it.actor != self.actor && clue(&it.sight));
            // Whoever slept on past the end of the wait had some other lock, and somebody must have let go just then.
            let slept_on = |it: &&Glimpse| {
                !it.state.is_on_cpu() && it.time.start < end_ns.saturating_sub(SLACK_NS) && it.time.end > end_ns
            };
            let innocent: HashSet<Actor> = fitting().filter(slept_on).map(|glimpse| glimpse.actor).collect();
            let lets_go =
                |it: &Glimpse| it.time.end.abs_diff(end_ns) <= LONGEST_HAND_OVER_NS && !innocent.contains(&it.actor);
            fitting()
                .any(lets_go)
                .then(|| self.prime_suspect(glimpses, |it| clue(&it.sight) && !innocent.contains(&it.actor)))?
        })
    }

    fn pool_holder(&self, glimpses: &[Glimpse], pools: &[PoolOwners]) -> Holder {
        let is_own =
            |pool: &&PoolOwners| self.times.overlap(&(pool.time_ns..pool.time_ns.saturating_add(SLACK_NS))) > 0;
        let pools: Vec<&PoolOwners> = pools.iter().filter(is_own).collect();
        let is_owner = |it: &Glimpse| pools.iter().any(|pool| pool.owners.iter().any(|owner| owns(owner, &it.actor)));
        let seems_owner = |it: &Glimpse| it.sight.has_connection && it.sight.wait != Some(Wait::Pool);
        let suspect = self.prime_suspect(glimpses, |it| if pools.is_empty() { seems_owner(it) } else { is_owner(it) });
        let had = |pool: &PoolOwners, actors: &HashSet<Actor>| {
            pool.owners.iter().filter(|owner| actors.iter().any(|actor| owns(owner, actor))).count() as u64
        };
        Holder {
            pool_size: pools.first().map(|pool| pool.size),
            connections: suspect.as_ref().and_then(|(_, actors)| pools.iter().map(|pool| had(pool, actors)).max()),
            culprit: suspect.map(|(culprit, _)| culprit),
        }
    }
}
