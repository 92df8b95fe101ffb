//! The scheduler's turns or one tracepoint's hits, for one thread.

use std::io;
use std::ops::Range;

use stackprof_profile::model::{LabelSet, kernel_attributes};

use super::KernelSource;
use crate::platform::Tid;
use crate::platform::kernel::{Hits, Turns};

pub struct Feed {
    source: KernelSource,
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

    pub fn source(&self) -> &KernelSource {
        &self.source
    }

    /// Gives each span's time and attributes, and returns how many records were lost.
    pub fn drain(&mut self, until_ns: Option<u64>, mut visit: impl FnMut(Range<u64>, &LabelSet)) -> u64 {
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
