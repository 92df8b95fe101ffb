//! A file system that is mounted nowhere, and is gone with its descriptor.

use std::ffi::CStr;
use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};

use super::check;

const CLOEXEC: libc::c_uint = 1;
const FSCONFIG_CMD_CREATE: libc::c_uint = 6;
const MOUNT_ATTR_RDONLY: libc::c_uint = 1;

/// Its root folder. Needs Linux 5.2 and CAP_SYS_ADMIN.
pub fn mount_detached(kind: &CStr) -> io::Result<OwnedFd> {
    // SAFETY: the only pointer is to a string that outlives the call, and nothing else owns the new descriptors.
    unsafe {
        let context = OwnedFd::from_raw_fd(check(libc::syscall(libc::SYS_fsopen, kind.as_ptr(), CLOEXEC) as _)?);
        check(libc::syscall(libc::SYS_fsconfig, context.as_raw_fd(), FSCONFIG_CMD_CREATE, 0usize, 0usize, 0) as _)?;
        let root = libc::syscall(libc::SYS_fsmount, context.as_raw_fd(), CLOEXEC, MOUNT_ATTR_RDONLY);
        Ok(OwnedFd::from_raw_fd(check(root as _)?))
    }
}
