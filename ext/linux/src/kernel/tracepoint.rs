//! Each time that a thread hits one tracepoint.

use std::io;

use perf_event_open_sys::bindings::{self, perf_event_attr};

use super::{lost_count, open_ring, time_and_cpu};
use crate::Tid;
use crate::sys::PerfRing;

const PAGES: usize = 128;
/// After the time, the CPU, the period and a length.
const EVENT_OFFSET: usize = 28;

pub struct Hit<'a> {
    pub time_ns: u64,
    pub cpu: u32,
    pub event: &'a [u8],
}

#[derive(Debug)]
pub struct Hits(PerfRing);

impl Hits {
    /// `id` is the one in the tracepoint's format.
    pub fn open(tid: Tid, id: u16) -> io::Result<Self> {
        let (type_, sample_type) = (bindings::PERF_TYPE_TRACEPOINT, bindings::PERF_SAMPLE_RAW as u64);
        let mut attr = perf_event_attr { type_, config: id.into(), sample_type, ..Default::default() };
        // Some tracepoints count in nanoseconds. With the period in the sample, each of their hits is still one.
        attr.sample_type |= bindings::PERF_SAMPLE_PERIOD as u64;
        attr.sample_period = 1;
        open_ring(attr, tid, PAGES).map(Self)
    }

    /// Returns how many were lost.
    pub fn drain(&mut self, mut visit: impl FnMut(Hit<'_>)) -> u64 {
        let mut lost = 0;
        self.0.drain(|kind, _, body| match (time_and_cpu(body), body.get(EVENT_OFFSET..)) {
            (Some((time_ns, cpu)), Some(event)) if kind == bindings::PERF_RECORD_SAMPLE => {
                visit(Hit { time_ns, cpu, event })
            }
            _ => lost += lost_count(kind, body),
        });
        lost
    }
}
