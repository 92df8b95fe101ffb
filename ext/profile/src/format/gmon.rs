//! gprof's `gmon.out`, for one binary: histograms of its addresses, and the calls within it.
//!
//! gprof takes link-time addresses. All histograms of a file must have the same bytes per bucket, and two ranges must be
//! either apart or the same, in which case their counts add up. That is how a bucket holds more than 65,535.

use std::collections::BTreeMap;
use std::ops::Range;

/// gprof counts in units of two bytes, and shares a wider bucket between the functions in it.
const BUCKET_BYTES: u64 = 2;
const EVEN_RANGE_BYTES: u64 = 1024;
/// Empty buckets for a longer gap take more room than another header.
const LONGEST_FLEXIBLE_GAP: u64 = 42;
const VERSION: u32 = 1;
const HISTOGRAM_TAG: u8 = 0;
const ARC_TAG: u8 = 1;

/// How the addresses are divided among histograms.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Split {
    /// One, from the first sample to the last.
    None,
    /// All of one size.
    Even,
    /// Each as small as it can be.
    Flex,
}

impl Split {
    pub fn from_name(name: &str) -> Option<Self> {
        [("none", Self::None), ("even", Self::Even), ("flex", Self::Flex)]
            .into_iter()
            .find(|it| it.0 == name)
            .map(|it| it.1)
    }
}

#[derive(Clone, Debug)]
pub struct Histogram {
    is_64_bit: bool,
    /// Samples in a second of CPU time. Without it, gprof shows counts.
    hz: Option<u32>,
    /// By the bucket's first address.
    buckets: BTreeMap<u64, u64>,
    arcs: BTreeMap<(u64, u64), u64>,
}

impl Histogram {
    pub fn new(is_64_bit: bool, hz: Option<u32>) -> Self {
        Self { is_64_bit, hz, buckets: BTreeMap::new(), arcs: BTreeMap::new() }
    }

    pub fn add_samples(&mut self, address: u64, count: u64) {
        *self.buckets.entry(address - address % BUCKET_BYTES).or_default() += count;
    }

    /// Each address may be anywhere in its function.
    pub fn add_arc(&mut self, caller: u64, callee: u64, count: u64) {
        *self.arcs.entry((caller, callee)).or_default() += count;
    }

    pub fn samples(&self) -> u64 {
        self.buckets.values().sum()
    }

    pub fn arcs(&self) -> usize {
        self.arcs.len()
    }

    /// In this machine's byte order, which is the binary's.
    pub fn write(&self, split: Split) -> Vec<u8> {
        let mut out = [&b"gmon"[..], &VERSION.to_ne_bytes(), &[0; 12]].concat();
        for range in self.ranges(split) {
            let fullest = self.buckets.range(range.clone()).map(|(_, &count)| count).max().unwrap_or(0);
            for written in (0..fullest).step_by(u16::MAX.into()) {
                self.write_histogram(&mut out, &range, written);
            }
        }
        for (&(caller, callee), &count) in &self.arcs {
            for written in (0..count).step_by(u32::MAX as usize) {
                self.write_start(&mut out, ARC_TAG, [caller, callee]);
                out.extend(u32::try_from(count - written).unwrap_or(u32::MAX).to_ne_bytes());
            }
        }
        out
    }

    fn ranges(&self, split: Split) -> Vec<Range<u64>> {
        let size = if split == Split::Even { EVEN_RANGE_BYTES } else { BUCKET_BYTES };
        let mut ranges = Vec::<Range<u64>>::new();
        for start in self.buckets.keys().map(|address| address - address % size) {
            let joins = |last: &&mut Range<u64>| match split {
                Split::None => true,
                Split::Even => start == last.start,
                Split::Flex => start - last.end <= LONGEST_FLEXIBLE_GAP,
            };
            match ranges.last_mut().filter(joins) {
                Some(last) => last.end = start.saturating_add(size),
                None => ranges.push(start..start.saturating_add(size)),
            }
        }
        ranges
    }

    fn write_start(&self, out: &mut Vec<u8>, tag: u8, addresses: [u64; 2]) {
        out.push(tag);
        for address in addresses {
            if self.is_64_bit { out.extend(address.to_ne_bytes()) } else { out.extend((address as u32).to_ne_bytes()) }
        }
    }

    /// Of each bucket, what fits of its count beyond `written`.
    fn write_histogram(&self, out: &mut Vec<u8>, range: &Range<u64>, written: u64) {
        let index = |address: u64| ((address - range.start) / BUCKET_BYTES) as usize;
        self.write_start(out, HISTOGRAM_TAG, [range.start, range.end]);
        out.extend((index(range.end) as u32).to_ne_bytes());
        out.extend(self.hz.unwrap_or(1).to_ne_bytes());
        // The unit in 15 bytes, then its abbreviation.
        out.extend(if self.hz.is_some() { b"seconds\0\0\0\0\0\0\0\0s" } else { b"samples\0\0\0\0\0\0\0\0n" });
        let first = out.len();
        out.resize(first + 2 * index(range.end), 0);
        for (&address, count) in self.buckets.range(range.clone()) {
            let part = u16::try_from(count.saturating_sub(written)).unwrap_or(u16::MAX);
            out[first + 2 * index(address)..][..2].copy_from_slice(&part.to_ne_bytes());
        }
    }
}
