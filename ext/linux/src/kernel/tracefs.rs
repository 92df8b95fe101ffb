//! The kernel's descriptions of its tracepoints. Nothing is written to tracefs.

use std::io;
use std::os::fd::AsRawFd;
use std::path::Path;

use stackprof_profile::model::{EventFormat, lossless_text};

use crate::sys::mount_detached;

const USUAL_MOUNT: &str = "/sys/kernel/tracing";

pub enum FormatError {
    NoSuchEvent,
    Unreadable(io::Error),
    NotUnderstood,
}

/// Neither part of the name may hold a slash.
pub fn read_format(system: &str, name: &str) -> Result<EventFormat, FormatError> {
    let read = |root: &str| std::fs::read(format!("{root}/events/{system}/{name}/format"));
    let text = if Path::new(USUAL_MOUNT).join("events").try_exists().map_err(FormatError::Unreadable)? {
        read(USUAL_MOUNT)
    } else {
        let root = mount_detached(c"tracefs").map_err(FormatError::Unreadable)?;
        read(&format!("/proc/thread-self/fd/{}", root.as_raw_fd()))
    };
    let text = text.map_err(|error| match error.kind() {
        io::ErrorKind::NotFound | io::ErrorKind::NotADirectory => FormatError::NoSuchEvent,
        _ => FormatError::Unreadable(error),
    })?;
    EventFormat::parse(system, &lossless_text(&text)).ok_or(FormatError::NotUnderstood)
}
