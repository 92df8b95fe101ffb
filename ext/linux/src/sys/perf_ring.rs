//! A perf event's descriptor, and the ring that the kernel writes its records to.

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::ptr::NonNull;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use perf_event_open_sys::bindings::{self, perf_event_attr, perf_event_mmap_page};

use super::{check, process};

const HEADER_BYTES: usize = 8;

/// `pid` and `cpu` may be -1 for any. The descriptor is closed on `exec`.
pub fn open_perf_event(mut attr: perf_event_attr, pid: i32, cpu: i32, flags: u32) -> io::Result<OwnedFd> {
    attr.size = size_of::<perf_event_attr>() as u32;
    let flags = flags | bindings::PERF_FLAG_FD_CLOEXEC;
    // SAFETY: `attr` is initialised and states its own size, and nothing else owns the new descriptor.
    unsafe {
        Ok(OwnedFd::from_raw_fd(check(perf_event_open_sys::perf_event_open(&mut attr, pid, cpu, -1, flags.into()))?))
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

    /// Gives each new record's type, its `misc` bits and what follows its header. Returns how many bytes were free.
    /// Must not be called in a forked child.
    pub fn drain(&mut self, mut visit: impl FnMut(u32, u16, &[u8])) -> usize {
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
            let header = bytes(at as usize % size, HEADER_BYTES);
            let half = |at: usize| u16::from_ne_bytes([header[at], header[at + 1]]);
            let Some(length) = usize::from(half(6)).checked_sub(HEADER_BYTES).filter(|&length| length < size) else {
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
            visit(u32::from_ne_bytes([header[0], header[1], header[2], header[3]]), half(4), body);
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
