//! Paths as another process sees them, which may not lead to the file that it has mapped.

use std::io;
use std::path::{Path, PathBuf};

/// `path` as a process sees it, which is possible only while it lives.
pub(super) fn in_root_of(pid: i32, path: &Path) -> PathBuf {
    Path::new(&format!("/proc/{pid}/root")).join(path.strip_prefix("/").unwrap_or(path))
}

pub(super) fn replaced() -> io::Error {
    io::Error::other("another file has taken its place")
}
