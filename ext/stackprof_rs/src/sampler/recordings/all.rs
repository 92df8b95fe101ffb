//! Every recording that exists, by number.

use stackprof_profile::OrderedMap;
use stackprof_profile::recorder::{LiveObjects, ThreadUsage};

use super::recording::{Phase, Recording};
use crate::platform::Tid;

/// For threads that are sampled only because a watched call waits.
const WITNESS_PERIOD_NS: u64 = 10_000_000;

#[derive(Default)]
pub struct Recordings {
    /// Boxed, because moving one takes several KiB of the caller's stack.
    by_id: OrderedMap<u64, Box<Recording>>,
    wants_witnesses: bool,
}

impl Recordings {
    pub fn insert(&mut self, id: u64, recording: Recording) {
        self.by_id.insert(id, Box::new(recording));
    }

    pub fn remove(&mut self, id: u64) -> Option<Box<Recording>> {
        self.by_id.swap_remove(&id)
    }

    pub fn get(&self, id: u64) -> Option<&Recording> {
        self.by_id.get(&id).map(Box::as_ref)
    }

    pub fn get_mut(&mut self, id: u64) -> Option<&mut Recording> {
        self.by_id.get_mut(&id).map(Box::as_mut)
    }

    pub fn all(&mut self) -> impl Iterator<Item = &mut Recording> {
        self.by_id.values_mut().map(Box::as_mut)
    }

    /// The recordings that run or are starting.
    pub fn active(&self) -> impl Iterator<Item = &Recording> {
        self.by_id.values().map(Box::as_ref).filter(|recording| recording.phase() != Phase::Stopped)
    }

    pub fn active_mut(&mut self) -> impl Iterator<Item = &mut Recording> {
        self.all().filter(|recording| recording.phase() != Phase::Stopped)
    }

    pub fn live_objects(&mut self) -> impl Iterator<Item = &mut LiveObjects> {
        self.all().filter_map(|recording| recording.ledger().live())
    }

    pub fn abandon_heaps(&mut self, note: &'static str) {
        self.all().for_each(|recording| recording.ledger().abandon(note));
    }

    pub fn note(&mut self, note: &str) {
        self.active_mut().for_each(|recording| recording.recorder().note(note));
    }

    pub fn lose(&mut self, reason: &str, count: u64) {
        self.active_mut().for_each(|recording| recording.recorder().lose(reason, count));
    }

    pub fn need(&self, tid: Tid) -> bool {
        self.active().any(|recording| recording.needs(tid) || recording.is_watcher() || recording.is_roster())
    }

    /// False if only rosters run, or nothing does.
    pub fn take_samples(&self) -> bool {
        self.active().any(|recording| !recording.is_roster())
    }

    /// Returns whether that is a change.
    pub fn want_witnesses(&mut self, is_wanted: bool) -> bool {
        std::mem::replace(&mut self.wants_witnesses, is_wanted) != is_wanted
    }

    pub fn wants_witnesses(&self) -> bool {
        self.wants_witnesses && self.active().any(Recording::is_watcher)
    }

    /// The period at which the thread is wanted outside calls.
    pub fn base_period_ns(&self, tid: Tid) -> Option<u64> {
        let followed = self.active().filter(|recording| recording.follows(tid)).map(Recording::period_ns).min();
        followed.or(self.wants_witnesses().then_some(WITNESS_PERIOD_NS))
    }

    /// The least of all threads' `base_period_ns`.
    pub fn shortest_base_period_ns(&self) -> Option<u64> {
        self.active().filter(|it| !it.is_watcher() && !it.is_roster()).map(Recording::period_ns).min()
    }

    pub(super) fn bill_endpoint(&mut self, tid: Tid, endpoint: &str, usage: &ThreadUsage, ended: Option<[u64; 2]>) {
        self.active_mut().for_each(|recording| recording.bill_endpoint(tid, endpoint, usage, ended));
    }
}
