//! What the kernel reports of one of this process's threads: its turns on a CPU, and the tracepoints that it hits.
//!
//! Each source is a perf event that is held by its ring alone, so it takes none of the host's descriptors.

mod tracefs;
mod tracepoint;
mod turns;

use std::io;
use std::os::fd::AsFd;

use perf_event_open_sys::bindings::{self, perf_event_attr};
pub use tracefs::{FormatError, read_format};
pub use tracepoint::{Hit, Hits};
pub use turns::Turns;

use crate::Tid;
use crate::sys::{PerfRing, open_perf_event};

/// Every record has a time and then a CPU. Where locked memory is short, the ring is smaller.
fn open_ring(mut attr: perf_event_attr, tid: Tid, mut pages: usize) -> io::Result<PerfRing> {
    attr.sample_type |= bindings::PERF_SAMPLE_TIME as u64 | bindings::PERF_SAMPLE_CPU as u64;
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

fn word(body: &[u8], index: usize) -> Option<u64> {
    body.get(8 * index..)?.first_chunk().copied().map(u64::from_ne_bytes)
}

fn time_and_cpu(body: &[u8]) -> Option<(u64, u32)> {
    Some((word(body, 0)?, body.get(8..)?.first_chunk().copied().map(u32::from_ne_bytes)?))
}

fn lost_count(kind: u32, body: &[u8]) -> u64 {
    word(body, 1).filter(|_| kind == bindings::PERF_RECORD_LOST).unwrap_or(0)
}
