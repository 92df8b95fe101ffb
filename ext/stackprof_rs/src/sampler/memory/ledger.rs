//! What one recording wants to know of memory, and the objects that it follows. They outlast its windows.

use magnus::{Error, Ruby};
use stackprof_linux::sys::clock;
use stackprof_profile::recorder::{Census, LiveObjects};

use super::super::state::{self, Sampler};
use super::super::subscription::{Options, Phase};
use super::super::{fork, settling};
use crate::vm::gc;
use crate::vm::objects::{self, HeapMap};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Counting {
    #[default]
    Off,
    Estimated,
    Exact,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Wanted {
    pub allocations: Counting,
    pub heap: bool,
}

impl Wanted {
    pub fn anything(self) -> bool {
        self != Self::default()
    }
}

#[derive(Default)]
pub struct Ledger {
    /// `None` while the recording is stopped, and once frees may have gone unreported.
    pub live: Option<LiveObjects>,
    /// For the window that ends next.
    pub census: Option<Census>,
    /// Said in every window until the next start.
    pub note: Option<&'static str>,
}

/// A copy is only ever cut at once, and needs no objects for that.
impl Clone for Ledger {
    fn clone(&self) -> Self {
        Self { live: None, census: self.census.clone(), note: self.note }
    }
}

impl Ledger {
    /// Half of the recording's memory goes to the heap.
    pub fn new(options: &Options) -> Self {
        let live = || LiveObjects::new(options.max_depth, options.max_memory / 2, clock::monotonic());
        Self { live: options.memory.heap.then(live), ..Self::default() }
    }

    pub fn heap_bytes(&self) -> usize {
        self.live.as_ref().map_or(0, LiveObjects::heap_bytes)
    }
}

impl Sampler {
    fn ledger(&mut self, id: u64) -> Option<&mut Ledger> {
        self.subscriptions.get_mut(&id).map(|subscription| &mut subscription.ledger)
    }

    pub fn live_objects(&mut self) -> impl Iterator<Item = &mut LiveObjects> {
        self.subscriptions.values_mut().filter_map(|subscription| subscription.ledger.live.as_mut())
    }
}

/// Measures the recording's live objects, if it follows any. Without `collect_first`, they are those that the last
/// collection left.
pub fn take_census(ruby: &Ruby, id: u64, collect_first: bool) -> Result<(), Error> {
    if fork::lock_in_this_process(ruby).subscriptions.get(&id).is_none_or(|s| s.ledger.live.is_none()) {
        return Ok(());
    }
    if collect_first {
        objects::collect(ruby)?;
    }
    super::close_books(ruby);
    drop(settling::name_all(ruby, state::lock()));
    // From here on Ruby allocates nothing, so the map stays true.
    let map = HeapMap::read(ruby);
    let mut sampler = state::lock();
    let Some(mut live) = sampler.ledger(id).and_then(|ledger| ledger.live.take()) else { return Ok(()) };
    live.settle(&sampler.raw);
    // Measuring runs the code of other extensions, so it is done without the lock.
    drop(sampler);
    let census = super::unobserved(|| live.census(gc::count(), |address| map.size_of(address)));
    if let Some(ledger) = state::lock().ledger(id) {
        (ledger.live, ledger.census) = (Some(live), Some(census));
    }
    Ok(())
}

/// Follows the objects of a recording that has stopped no longer.
pub fn let_go(ruby: &Ruby, id: u64) {
    let mut sampler = state::lock();
    let stopped = sampler.subscriptions.get_mut(&id).filter(|subscription| subscription.phase == Phase::Stopped);
    if stopped.and_then(|subscription| subscription.ledger.live.take()).is_some() {
        drop(sampler);
        super::reconfigure(ruby);
    }
}
