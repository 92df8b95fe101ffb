//! Measures the objects that a recording follows.

use magnus::Ruby;

use super::switching;
use crate::sampler::capture::flags::unobserved;
use crate::sampler::recordings::Phase;
use crate::sampler::state::{self, naming};
use crate::vm::gc;
use crate::vm::objects::HeapMap;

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
    let census = unobserved(|| live.census(gc::count(), |address| map.size_of(address)));
    if let Some(recording) = state::lock().recordings().get_mut(id) {
        recording.ledger().give_back(live, census);
    }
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
