//! One source's events for one thread.

use std::io;
use std::ops::Range;

use stackprof_linux::Tid;
use stackprof_linux::kernel::{Hits, Turns};
use stackprof_profile::model::{LabelSet, kernel_attributes};

use super::KernelSource;

pub struct Feed {
    pub source: KernelSource,
    ring: Ring,
}

enum Ring {
    Turns(Turns),
    Hits(Hits),
}

impl Feed {
    pub fn open(source: KernelSource, tid: Tid) -> io::Result<Self> {
        let ring = match source.format() {
            Some(format) => Ring::Hits(Hits::open(tid, format.id())?),
            None => Ring::Turns(Turns::open(tid)?),
        };
        Ok(Self { source, ring })
    }

    /// Gives each span's time and attributes, and returns how many records were lost.
    pub(super) fn drain(&mut self, until_ns: Option<u64>, mut visit: impl FnMut(Range<u64>, &LabelSet)) -> u64 {
        match (&mut self.ring, self.source.format()) {
            (Ring::Turns(turns), _) => turns.drain(until_ns, |turn, time| visit(time, &turn.attributes())),
            (Ring::Hits(hits), Some(format)) => hits.drain(|hit| {
                let mut attributes = kernel_attributes(&format.full_name(), Some(hit.cpu));
                attributes.extend(format.decode(hit.event));
                visit(hit.time_ns..hit.time_ns, &attributes);
            }),
            (Ring::Hits(_), None) => 0,
        }
    }
}
