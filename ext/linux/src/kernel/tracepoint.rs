//! Each time that a thread hits one tracepoint.

use std::io;

use linux_perf_event_reader::{EventRecord, SampleFormat, SampleRecord};
use perf_event_open_sys::bindings::{self, perf_event_attr};

use super::{TIME_AND_CPU, open_ring};
use crate::Tid;
use crate::sys::{PerfRing, record_layout};

const PAGES: usize = 128;
/// Some tracepoints count in nanoseconds. With the period in the sample, each of their hits is still one sample.
const FORMAT: SampleFormat = TIME_AND_CPU.union(SampleFormat::PERIOD).union(SampleFormat::RAW);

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
        let mut attr =
            perf_event_attr { type_: bindings::PERF_TYPE_TRACEPOINT, config: id.into(), ..Default::default() };
        attr.sample_period = 1;
        open_ring(attr, FORMAT, tid, PAGES).map(Self)
    }

    /// Returns how many were lost.
    pub fn drain(&mut self, mut visit: impl FnMut(Hit<'_>)) -> u64 {
        let mut lost = 0;
        self.0.drain(record_layout(FORMAT, 0), |raw| match raw.parse() {
            Ok(EventRecord::Sample(SampleRecord {
                timestamp: Some(time_ns),
                cpu: Some(cpu),
                raw: Some(event),
                ..
            })) => visit(Hit { time_ns, cpu, event: &event.as_slice() }),
            Ok(EventRecord::Lost(record)) => lost += record.count,
            _ => {}
        });
        lost
    }
}
