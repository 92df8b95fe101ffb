//! Which of the kernel's events a recording wants.

use std::sync::Arc;

use stackprof_profile::model::{EventFormat, KERNEL_SPAN, SCHEDULER_SPAN};

const LOST_SWITCHES: &str = "scheduler_ring_full";
const LOST_HITS: &str = "kernel_event_ring_full";

#[derive(Clone, Debug)]
pub enum KernelSource {
    Scheduler,
    Tracepoint(Arc<EventFormat>),
}

impl PartialEq for KernelSource {
    fn eq(&self, other: &Self) -> bool {
        self.format().map(EventFormat::id) == other.format().map(EventFormat::id)
    }
}

impl KernelSource {
    pub fn format(&self) -> Option<&EventFormat> {
        if let Self::Tracepoint(format) = self { Some(format) } else { None }
    }

    pub fn span_kind(&self) -> &'static str {
        self.format().map_or(SCHEDULER_SPAN, |_| KERNEL_SPAN)
    }

    pub fn loss(&self) -> &'static str {
        self.format().map_or(LOST_SWITCHES, |_| LOST_HITS)
    }
}
