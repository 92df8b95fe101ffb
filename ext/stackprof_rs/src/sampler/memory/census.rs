//! Measures the objects that a recording follows.

use magnus::Ruby;
use stackprof_profile::model::ProcessMemory;
use stackprof_profile::recorder::{Census, LiveObjects, Survey};

use super::sites::{self, Sites};
use super::switching;
use crate::platform;
use crate::sampler::capture::flags::unobserved;
use crate::sampler::recordings::Phase;
use crate::sampler::state::{self, naming};
use crate::vm::gc;
use crate::vm::heap::HeapMap;

/// The live objects are those that the last collection left.
pub fn take_census(ruby: &Ruby, id: u64) {
    naming::name_open_requests(ruby);
    switching::close_books(ruby);
    drop(naming::name_all(ruby, state::lock()));
    // From here on Ruby allocates nothing, so the map stays true.
    let map = HeapMap::read(ruby);
    let mut sampler = state::lock();
    let (raw, recordings) = sampler.raw();
    let Some(mut live) = recordings.get_mut(id).and_then(|recording| recording.ledger().take_live()) else { return };
    live.settle(raw);
    // Measuring runs the code of other extensions, so it is done without the lock.
    drop(sampler);
    let census = unobserved(|| sites::with(ruby, |sites| measure(&map, sites, &mut live)));
    if let Some(recording) = state::lock().recordings().get_mut(id) {
        recording.ledger().give_back(live, census);
    }
}

fn measure(heap: &HeapMap, sites: &mut Sites, live: &mut LiveObjects) -> Census {
    let (mut survey, collections) = (Survey::default(), gc::count());
    heap.each_object(|address, bytes| survey.add(sites.map.get(address, collections), bytes));
    let mut census = live.census(&survey, collections, |address| {
        Some((heap.size_of(address)?, sites.map.get(address, collections).map(|(site, _)| site)))
    });
    census.process_memory = Some(ProcessMemory { rss: platform::resident_bytes(), heap: survey.heap_bytes });
    if live.forget_empty_sites(&survey, |site| sites.is_counted(site)) {
        sites.forget_counts();
    }
    census
}

/// Follows the objects of a recording that has stopped no longer.
pub fn let_go(ruby: &Ruby, id: u64) {
    let mut sampler = state::lock();
    let stopped = sampler.recordings().get_mut(id).filter(|recording| recording.phase() == Phase::Stopped);
    if stopped.and_then(|recording| recording.ledger().take_live()).is_some() {
        drop(sampler);
        switching::reconfigure(ruby);
    }
}
