//! What the kernel reports of one of this process's threads: its turns on a CPU, and the tracepoints that it hits.
//!
//! Each source is a perf event that is held by its ring alone, so it takes none of the host's descriptors.

mod tracefs;
mod tracepoint;
mod turns;

use std::io;
use std::os::fd::AsFd;

use linux_perf_event_reader::SampleFormat;
use perf_event_open_sys::bindings::perf_event_attr;
pub use tracefs::{FormatError, read_format};
pub use tracepoint::{Hit, Hits};
pub use turns::Turns;

use crate::Tid;
use crate::sys::{PerfRing, open_perf_event};

const TIME_AND_CPU: SampleFormat = SampleFormat::TIME.union(SampleFormat::CPU);

/// The records will have the fields in `format`. Where locked memory is short, the ring is smaller.
fn open_ring(mut attr: perf_event_attr, format: SampleFormat, tid: Tid, mut pages: usize) -> io::Result<PerfRing> {
    attr.sample_type = format.bits();
    attr.clockid = libc::CLOCK_MONOTONIC;
    attr.set_use_clockid(1);
    attr.set_sample_id_all(1);
    let event = open_perf_event(attr, tid, -1, 0)?;
    loop {
        match PerfRing::map(event.as_fd(), pages) {
            Err(_) if pages > 1 => pages /= 2,
            outcome => return outcome,
        }
    }
}
