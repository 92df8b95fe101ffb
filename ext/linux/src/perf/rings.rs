//! A ring for each CPU. Each belongs to an idle event of our own, so it outlives any thread that writes to it.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::Duration;

use super::Failure;
use super::record::{self, Record};
use crate::sys::{PerfRing, open_perf_event, perf_control, process};
use crate::unwind::Registers;

/// A quarter of a second, at the default rate and stack size.
const LARGEST_BYTES: usize = 8 << 20;
/// Two of the largest records.
const SMALLEST_BYTES: usize = 128 << 10;
const MOST_BYTES_IN_ALL: usize = 256 << 20;

struct Ring {
    cpu: i32,
    owner: OwnedFd,
    memory: PerfRing,
}

pub(super) struct Rings {
    rings: Vec<Ring>,
    pub bytes_each: usize,
}

/// From a list such as `0-3,8`.
fn parse_cpus(list: &str) -> Option<Vec<i32>> {
    let range = |part: &str| {
        let (first, last) = part.split_once('-').unwrap_or((part, part));
        Some(first.parse().ok()?..=last.parse().ok()?)
    };
    Some(list.trim().split(',').map(range).collect::<Option<Vec<_>>>()?.into_iter().flatten().collect())
}

fn online_cpus() -> Result<Vec<i32>, Failure> {
    const LIST: &str = "/sys/devices/system/cpu/online";
    let cpus = std::fs::read_to_string(LIST).ok().as_deref().and_then(parse_cpus);
    cpus.ok_or_else(|| Failure::Unsupported(format!("cannot read {LIST}; mount /sys")))
}

impl Rings {
    /// As large as the user's limit of locked memory allows.
    pub fn open() -> Result<Self, Failure> {
        let cpus = online_cpus()?;
        let mut bytes_each = LARGEST_BYTES.min(MOST_BYTES_IN_ALL / cpus.len().next_power_of_two());
        loop {
            let owners = cpus.iter().map(|&cpu| Ok((cpu, open_owner(cpu, bytes_each)?)));
            let owners = owners.collect::<io::Result<Vec<_>>>().map_err(|error| Failure::of_perf(&error))?;
            let pages = bytes_each / process::page_bytes();
            let mapped =
                |(cpu, owner): (_, OwnedFd)| Ok(Ring { cpu, memory: PerfRing::map(owner.as_fd(), pages)?, owner });
            match owners.into_iter().map(mapped).collect::<io::Result<_>>() {
                Ok(rings) => return Ok(Self { rings, bytes_each }),
                Err(_) if bytes_each > SMALLEST_BYTES => bytes_each /= 2,
                Err(error) => {
                    let remedy = "raise `ulimit -l` or kernel.perf_event_mlock_kb";
                    return Err(Failure::Denied(format!("cannot lock memory for perf's buffers: {error}; {remedy}")));
                }
            }
        }
    }

    /// Each ring's CPU, and the event that others are redirected to.
    pub fn owners(&self) -> impl Iterator<Item = (i32, BorrowedFd<'_>)> {
        self.rings.iter().map(|ring| (ring.cpu, ring.owner.as_fd()))
    }

    pub fn wait(&self, timeout: Duration) {
        perf_control::wait(self.owners().map(|(_, owner)| owner), timeout);
    }

    pub fn drain(&mut self, has_period: bool) -> Vec<Record> {
        let (layout, mut records) = (record::sampling_layout(Registers::PERF_MASK, has_period), Vec::new());
        for ring in &mut self.rings {
            ring.memory.drain(layout, |raw| records.extend(record::parse(&raw)));
        }
        records
    }
}

fn open_owner(cpu: i32, ring_bytes: usize) -> io::Result<OwnedFd> {
    let mut attr = record::blank_attr();
    attr.set_disabled(1);
    attr.set_watermark(1);
    attr.wakeup_watermark = (ring_bytes / 4) as u32;
    open_perf_event(attr, 0, cpu, 0)
}

#[cfg(test)]
mod tests {
    #[test]
    fn offline_cpus_leave_gaps() {
        assert_eq!(super::parse_cpus("0-2,5,8-9\n"), Some(vec![0, 1, 2, 5, 8, 9]));
        assert_eq!(super::parse_cpus(""), None);
    }
}
