//! Waiting on descriptors that are not borrowed meanwhile, so that their owner need not stay locked.

use std::os::fd::RawFd;
use std::time::Duration;

#[derive(Clone, Copy)]
pub enum Interest {
    Reading(RawFd),
    Writing(RawFd),
}

/// Returns whether any is ready. One that has been closed counts as ready.
pub fn wait(interests: &[Interest], longest: Duration) -> bool {
    let entry = |interest: &Interest| match *interest {
        Interest::Reading(fd) => libc::pollfd { fd, events: libc::POLLIN, revents: 0 },
        Interest::Writing(fd) => libc::pollfd { fd, events: libc::POLLOUT, revents: 0 },
    };
    let mut entries: Vec<_> = interests.iter().map(entry).collect();
    // SAFETY: the pointer and the count are of one slice, and polling changes nothing about a descriptor.
    unsafe { libc::poll(entries.as_mut_ptr(), entries.len() as _, longest.as_millis() as _) > 0 }
}
