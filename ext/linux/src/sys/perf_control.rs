//! What is done to a perf event once it is open, and by the thread that reads its ring.

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::time::Duration;

use perf_event_open_sys::ioctls;
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use super::check;

/// Sends the event's records to the ring of `owner`, which must have the same CPU and clock.
pub fn redirect(event: BorrowedFd<'_>, owner: BorrowedFd<'_>) -> io::Result<()> {
    // SAFETY: the request takes no pointer.
    check(unsafe { ioctls::SET_OUTPUT(event.as_raw_fd(), owner.as_raw_fd()) }).map(drop)
}

/// Also its copies in the threads that inherited it.
pub fn set_enabled(event: BorrowedFd<'_>, is_enabled: bool) -> io::Result<()> {
    let request = if is_enabled { ioctls::ENABLE } else { ioctls::DISABLE };
    // SAFETY: neither request takes a pointer.
    check(unsafe { request(event.as_raw_fd(), 0) }).map(drop)
}

/// What its samples carry, and those of its inherited copies.
pub fn id(event: BorrowedFd<'_>) -> io::Result<u64> {
    super::perf_descriptor::event_id(event.as_raw_fd()).ok_or_else(io::Error::last_os_error)
}

/// Returns when one of the rings has filled to its watermark, or the time is up.
pub fn wait<'a>(owners: impl Iterator<Item = BorrowedFd<'a>>, timeout: Duration) {
    let mut polled: Vec<_> = owners.map(|owner| PollFd::from_borrowed_fd(owner, PollFlags::IN)).collect();
    _ = poll(&mut polled, Timespec::try_from(timeout).ok().as_ref());
}

/// Has the calling thread run first when it wakes on a busy CPU, if the user may ask for that.
pub fn hurry() {
    const NICENESS: libc::c_int = -15;
    // SAFETY: takes no pointer. On Linux, 0 is the calling thread alone.
    unsafe { libc::setpriority(libc::PRIO_PROCESS, 0, NICENESS) };
}
