//! A perf event's descriptor, and the ring that the kernel writes its records to.

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::ptr::NonNull;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use byteorder::NativeEndian;
use linux_perf_event_reader::{
    BranchSampleFormat, Endianness, PerfEventHeader, RawEventRecord, ReadFormat, RecordIdParseInfo, RecordParseInfo,
    RecordType, SampleFormat,
};
use perf_event_open_sys::bindings::{self, perf_event_attr, perf_event_mmap_page};

use super::{check, process};

const HEADER_BYTES: usize = PerfEventHeader::STRUCT_SIZE;

/// `pid` and `cpu` may be -1 for any. The descriptor is closed on `exec`.
pub fn open_perf_event(mut attr: perf_event_attr, pid: i32, cpu: i32, flags: u32) -> io::Result<OwnedFd> {
    attr.size = size_of::<perf_event_attr>() as u32;
    let flags = flags | bindings::PERF_FLAG_FD_CLOEXEC;
    // SAFETY: `attr` is initialised and states its own size, and nothing else owns the new descriptor.
    unsafe {
        Ok(OwnedFd::from_raw_fd(check(perf_event_open_sys::perf_event_open(&mut attr, pid, cpu, -1, flags.into()))?))
    }
}

/// How to parse the records of an event that has `sample_id_all`, this `sample_type` and these user registers.
///
/// The offsets behind `RawEventRecord::id` and `timestamp` are left out, because `common_data` gives both values.
pub const fn record_layout(sample_format: SampleFormat, registers: u64) -> RecordParseInfo {
    let trailer = SampleFormat::TID.union(SampleFormat::TIME).union(SampleFormat::ID).union(SampleFormat::STREAM_ID);
    let trailer = trailer.union(SampleFormat::CPU).union(SampleFormat::IDENTIFIER).intersection(sample_format);
    RecordParseInfo {
        endian: Endianness::NATIVE,
        sample_format,
        branch_sample_format: BranchSampleFormat::empty(),
        read_format: ReadFormat::empty(),
        common_data_offset_from_end: Some(8 * trailer.bits().count_ones() as u8),
        sample_regs_user: registers,
        user_regs_count: registers.count_ones() as u8,
        sample_regs_intr: 0,
        intr_regs_count: 0,
        id_parse_info: RecordIdParseInfo {
            nonsample_record_id_offset_from_end: None,
            sample_record_id_offset_from_start: None,
        },
        nonsample_record_time_offset_from_end: None,
        sample_record_time_offset_from_start: None,
    }
}

/// The mapping keeps the event alive without its descriptor. A forked child does not inherit it.
#[derive(Debug)]
pub struct PerfRing {
    control: NonNull<perf_event_mmap_page>,
    page_bytes: usize,
    data_bytes: usize,
    owner: u32,
    /// A record that wraps around the end.
    joined: Vec<u8>,
}

// SAFETY: the mapping belongs to this value alone, and to no thread.
unsafe impl Send for PerfRing {}

impl PerfRing {
    /// `pages` is a power of two. Fails with EPERM past the user's limit of locked memory.
    pub fn map(event: BorrowedFd<'_>, pages: usize) -> io::Result<Self> {
        let page_bytes = process::page_bytes();
        let (length, access) = ((pages + 1) * page_bytes, libc::PROT_READ | libc::PROT_WRITE);
        // SAFETY: the kernel chooses the address, so nothing is replaced.
        let start = unsafe { libc::mmap(std::ptr::null_mut(), length, access, libc::MAP_SHARED, event.as_raw_fd(), 0) };
        let control =
            NonNull::new(start.cast()).filter(|_| start != libc::MAP_FAILED).ok_or_else(io::Error::last_os_error)?;
        Ok(Self { control, page_bytes, data_bytes: pages * page_bytes, owner: std::process::id(), joined: Vec::new() })
    }

    /// Visits each new record, and returns how many bytes were free. Must not be called in a forked child.
    pub fn drain(&mut self, layout: RecordParseInfo, mut visit: impl FnMut(RawEventRecord<'_>)) -> usize {
        let control = self.control.as_ptr();
        // SAFETY: both words are aligned and in the mapping, and the kernel accesses them atomically.
        let (head, tail) = unsafe {
            (AtomicU64::from_ptr(&raw mut (*control).data_head), AtomicU64::from_ptr(&raw mut (*control).data_tail))
        };
        let (end, mut at, size) = (head.load(Acquire), tail.load(Relaxed), self.data_bytes);
        let free = size.saturating_sub(end.wrapping_sub(at) as usize);
        // SAFETY: callers stay inside the data pages, between tail and head, which the kernel leaves alone.
        let bytes = |offset, length| unsafe {
            std::slice::from_raw_parts(control.cast::<u8>().add(self.page_bytes + offset), length)
        };
        while at < end {
            // Records are multiples of eight bytes, so a header never wraps.
            let Ok(header) = PerfEventHeader::parse::<_, NativeEndian>(bytes(at as usize % size, HEADER_BYTES)) else {
                break;
            };
            let Some(length) = usize::from(header.size).checked_sub(HEADER_BYTES).filter(|&length| length < size)
            else {
                break;
            };
            let start = (at as usize + HEADER_BYTES) % size;
            let mut body = bytes(start, length.min(size - start));
            if body.len() < length {
                self.joined.clear();
                self.joined.extend_from_slice(body);
                self.joined.extend_from_slice(bytes(0, length - body.len()));
                body = &self.joined;
            }
            visit(RawEventRecord::new(RecordType(header.type_), header.misc, body.into(), layout));
            at += (HEADER_BYTES + length) as u64;
        }
        tail.store(end, Release);
        free
    }
}

impl Drop for PerfRing {
    fn drop(&mut self) {
        if self.owner == std::process::id() {
            // SAFETY: this is the whole mapping, and nothing refers to it any more.
            unsafe { libc::munmap(self.control.as_ptr().cast(), self.page_bytes + self.data_bytes) };
        }
    }
}
