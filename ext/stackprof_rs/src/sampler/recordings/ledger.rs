//! The objects that one recording follows. They outlast its windows.

use stackprof_profile::recorder::{Census, LiveObjects};

use super::options::Options;
use crate::platform::clock;
use crate::sampler::capture::flags::{HEAP_STARTS, SITE_MAP_BYTES};

#[derive(Default)]
pub struct Ledger {
    /// `None` while the recording is stopped, and once objects may have gone unreported.
    live: Option<LiveObjects>,
    /// For the window that ends next.
    census: Option<Census>,
    /// Said in every window until the next start.
    note: Option<&'static str>,
}

/// A copy is only ever cut at once, and needs no objects for that.
impl Clone for Ledger {
    fn clone(&self) -> Self {
        Self { live: None, census: self.census.clone(), note: self.note }
    }
}

impl Ledger {
    /// Half of the recording's memory goes to the heap, and half of that to the map of sites.
    pub(super) fn new(options: &Options) -> Self {
        HEAP_STARTS.add(options.memory.heap.into());
        let live = || LiveObjects::new(options.max_depth, options.max_memory / 4, clock::monotonic());
        Self { live: options.memory.heap.then(live), ..Self::default() }
    }

    pub fn live(&mut self) -> Option<&mut LiveObjects> {
        self.live.as_mut()
    }

    pub fn take_live(&mut self) -> Option<LiveObjects> {
        self.live.take()
    }

    pub fn give_back(&mut self, live: LiveObjects, census: Option<Census>) {
        (self.live, self.census) = (Some(live), census);
    }

    /// Objects may go unreported from now on, so no address can be trusted.
    pub fn abandon(&mut self, note: &'static str) {
        if self.live.is_some() {
            *self = Self { note: Some(note), ..Self::default() };
        }
    }

    pub(super) fn end_window(&mut self) -> (Option<Census>, Option<&'static str>) {
        (self.census.take(), self.note)
    }

    pub(super) fn heap_bytes(&self) -> usize {
        self.live.as_ref().map_or(0, |live| live.heap_bytes() + SITE_MAP_BYTES.get() as usize)
    }
}
