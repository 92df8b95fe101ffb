//! perf's descriptors, which live among the host's.

use std::io;

use perf_event_open_sys::ioctls;

/// `None` for any other kind of file.
pub(super) fn event_id(fd: libc::c_int) -> Option<u64> {
    let mut id = 0;
    // SAFETY: `id` is valid for writing; on any other kind of file the request fails.
    (unsafe { ioctls::ID(fd, &mut id) } == 0).then_some(id)
}

/// The id of an event that was just opened. It is closed instead if it is in the upper half of the descriptor limit,
/// which is left to the host.
pub(super) fn adopt(fd: libc::c_int) -> io::Result<u64> {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: `limit` is valid for writing.
    let known = unsafe { libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit) } == 0;
    event_id(fd).filter(|_| known && (fd as libc::rlim_t) < limit.rlim_cur / 2).ok_or_else(|| {
        // SAFETY: the caller has just opened it, and shares it with nothing.
        unsafe { libc::close(fd) };
        io::Error::from_raw_os_error(libc::EMFILE)
    })
}
