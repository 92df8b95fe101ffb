//! What every thread and fiber has been doing while calls were open, so that a slow one can say who held it up.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;
use stackprof_profile::findings::blame::{self, Actor, Glimpse, PoolOwners, Sight};
use stackprof_profile::model::{LabelSetId, Profile, StackId, State, Thread};
use stackprof_profile::recorder::{ENDPOINT_LABEL, Source};

use crate::platform::Tid;
use crate::sampler::capture::{Event, Record};
use crate::sampler::store::RawStacks;

/// About a minute of one busy thread at the full rate. Past these, the oldest go.
const MOST_ENTRIES: usize = 1 << 14;
const MOST_POOL_WAITS: usize = 256;
/// How far back to look for the wait that a poll continues.
const MOST_SEARCHED: usize = 128;

#[derive(Clone)]
enum Seen {
    Raw(StackId, LabelSetId),
    /// With its endpoint or job.
    Named(Arc<Sight>, Option<Arc<str>>),
}

#[derive(Clone)]
struct Entry {
    time: Range<u64>,
    state: State,
    actor: Actor,
    switches: u64,
    seen: Seen,
    /// The thread's name, kept once the thread has ended.
    thread_name: Option<Arc<str>>,
}

#[derive(Default)]
pub struct Meanwhile {
    /// In about the order of their ends.
    entries: VecDeque<Entry>,
    /// Each with the scope that waited.
    pool_waits: VecDeque<(u64, PoolOwners)>,
}

/// The part of `Meanwhile` that concerns one call.
#[derive(Default)]
pub struct Others {
    own: Actor,
    entries: Vec<Entry>,
    pools: Vec<PoolOwners>,
}

fn push_within<T>(queue: &mut VecDeque<T>, item: T, limit: usize) {
    if queue.len() >= limit {
        queue.pop_front();
    }
    queue.push_back(item);
}

impl Meanwhile {
    pub fn note(&mut self, tid: Tid, record: &Record, stack: StackId, labels: LabelSetId) {
        let actor = Actor { thread: tid as u64, fiber: record.scope, request: record.labels.request };
        let mut time = record.end_ns.saturating_sub(record.weight_ns)..record.end_ns;
        if record.event == Event::StallGoesOn {
            let back = self.entries.iter().rev().take(MOST_SEARCHED).position(|entry| entry.actor == actor);
            let earlier = back.and_then(|back| self.entries.remove(self.entries.len() - 1 - back));
            time.start = earlier.map_or(time.start, |entry| entry.time.start);
        }
        let (state, switches, seen) = (record.state, record.switches.into(), Seen::Raw(stack, labels));
        push_within(&mut self.entries, Entry { time, state, actor, switches, seen, thread_name: None }, MOST_ENTRIES);
    }

    pub fn note_pool_wait(&mut self, scope: u64, owners: PoolOwners) {
        push_within(&mut self.pool_waits, (scope, owners), MOST_POOL_WAITS);
    }

    pub fn note_ended(&mut self, tid: Tid, name: &str) {
        let name = Arc::<str>::from(name);
        let own = self.entries.iter_mut().filter(|entry| entry.actor.thread == tid as u64);
        own.for_each(|entry| _ = entry.thread_name.get_or_insert_with(|| Arc::clone(&name)));
    }

    pub(super) fn forget_until(&mut self, time_ns: u64) {
        while self.entries.front().is_some_and(|entry| entry.time.end <= time_ns) {
            self.entries.pop_front();
        }
        self.pool_waits.retain(|(_, owners)| owners.time_ns >= time_ns);
    }

    /// For when the raw tables are emptied.
    pub fn forget_unsettled(&mut self) {
        self.entries.retain(|entry| matches!(entry.seen, Seen::Named(..)));
    }

    /// Every raw id must have a name.
    pub(super) fn settle(&mut self, raw: &RawStacks) {
        name(self.entries.iter_mut(), raw);
    }

    pub fn pool_waits(&self, scope: u64, since: u64) -> impl Iterator<Item = &PoolOwners> {
        let own = self.pool_waits.iter().filter(move |(waiter, owners)| *waiter == scope && owners.time_ns >= since);
        own.map(|(_, owners)| owners)
    }

    /// Every raw id must have a name.
    pub fn others(&mut self, raw: &RawStacks, own: Actor, since: u64) -> Others {
        let concerns = |entry: &Entry| entry.actor.fiber != own.fiber && entry.time.end > since;
        name(self.entries.iter_mut().filter(|entry| concerns(entry)), raw);
        let entries = self.entries.iter().filter(|entry| concerns(entry)).cloned().collect();
        Others { own, entries, pools: self.pool_waits(own.fiber, since).cloned().collect() }
    }
}

fn name<'a>(entries: impl Iterator<Item = &'a mut Entry>, raw: &RawStacks) {
    let (mut sights, mut endpoints, mut signs) = (HashMap::default(), HashMap::default(), HashMap::default());
    let mut sight_of = |stack: StackId| {
        let frames = std::iter::successors(raw.pop(stack), |&(caller, _)| raw.pop(caller)).map(|(_, frame)| frame);
        Arc::new(Sight::of(frames, |id| raw.function(id), &mut signs))
    };
    let endpoint_of = |labels| raw.labels(labels).iter().find(|it| it.0 == ENDPOINT_LABEL).map(|it| Arc::from(&*it.1));
    for entry in entries {
        if let Seen::Raw(stack, labels) = entry.seen {
            let sight = Arc::clone(sights.entry(stack).or_insert_with(|| sight_of(stack)));
            entry.seen = Seen::Named(sight, endpoints.entry(labels).or_insert_with(|| endpoint_of(labels)).clone());
        }
    }
}

impl Others {
    /// Adds to the call's profile who held it up. `thread_names` is by id.
    pub fn blame(self, profile: &mut Profile, thread_names: &HashMap<u64, String>) {
        let Self { own, entries, pools } = self;
        let mut names = HashMap::<u64, Arc<str>>::default();
        let mut name_of = |thread: u64| {
            let named = || Thread { tid: Some(thread as u32), name: thread_names.get(&thread).cloned() }.caption();
            let name = || if thread == own.thread { "another fiber".into() } else { named().into() };
            Arc::clone(names.entry(thread).or_insert_with(name))
        };
        let glimpses = entries.into_iter().filter_map(|Entry { time, state, actor, switches, seen, thread_name }| {
            let Seen::Named(sight, endpoint) = seen else { return None };
            let name = endpoint.or(thread_name).unwrap_or_else(|| name_of(actor.thread));
            Some(Glimpse { time, state, actor, switches, name, sight })
        });
        blame::record(profile, own, &glimpses.collect::<Vec<_>>(), &pools);
    }
}
