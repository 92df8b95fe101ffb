//! Which files a call is about. `any_matches` runs in the helper.

use std::ffi::CStr;
use std::io::Write;

pub use glob::Pattern as Glob;

use super::decode::{self, Arg};
use super::tracees::Tracee;
use crate::Tid;
use crate::sys::ptrace;

const PATH_MAX: usize = libc::PATH_MAX as usize;

/// An absolute path, without `.` and `..`.
struct Path {
    bytes: [u8; 2 * PATH_MAX + 1],
    length: usize,
}

impl Path {
    fn root() -> Self {
        Self { bytes: [0; 2 * PATH_MAX + 1], length: 0 }
    }

    fn behind(tid: Tid, fd: i32) -> Option<Self> {
        let (mut link, mut path) = ([0; 48], Self::root());
        match fd {
            libc::AT_FDCWD => write!(&mut link[..], "/proc/{tid}/cwd").ok()?,
            _ => write!(&mut link[..], "/proc/{tid}/fd/{fd}").ok()?,
        }
        let length = ptrace::read_link(CStr::from_bytes_until_nul(&link).ok()?, &mut path.bytes[..PATH_MAX])?;
        let target = &path.bytes[..length];
        let target = target.strip_suffix(b" (deleted)").unwrap_or(target);
        path.length = target.strip_suffix(b"/").unwrap_or(target).len();
        // Pipes and sockets have names, but are not files.
        (path.bytes[0] == b'/').then_some(path)
    }

    fn named_at(tid: Tid, folder: i32, address: u64) -> Option<Self> {
        let mut name = [0; PATH_MAX];
        ptrace::read_memory(tid, address, &mut name);
        let name = CStr::from_bytes_until_nul(&name).ok()?.to_bytes();
        Some(if name.starts_with(b"/") { Self::root() } else { Self::behind(tid, folder)? }.join(name))
    }

    fn join(mut self, name: &[u8]) -> Self {
        for part in name.split(|&byte| byte == b'/') {
            match part {
                b"" | b"." => {}
                b".." => self.length = self.bytes[..self.length].iter().rposition(|&byte| byte == b'/').unwrap_or(0),
                _ => {
                    self.bytes[self.length] = b'/';
                    self.bytes[self.length + 1..][..part.len()].copy_from_slice(part);
                    self.length += 1 + part.len();
                }
            }
        }
        self
    }

    /// A byte that is not UTF-8 matches only a wildcard.
    fn matches(mut self, globs: &[Glob]) -> bool {
        self.bytes[0] = b'/';
        loop {
            match std::str::from_utf8(&self.bytes[..self.length.max(1)]) {
                Ok(text) => return globs.iter().any(|glob| glob.matches(text)),
                Err(error) => self.bytes[error.valid_up_to()] = 0,
            }
        }
    }
}

pub fn any_matches(tracee: &Tracee, globs: &[Glob]) -> bool {
    let mut folder = libc::AT_FDCWD;
    decode::signature(&tracee.call).iter().zip(tracee.call.arguments).any(|(arg, value)| {
        let path = match arg {
            Arg::Fd => Path::behind(tracee.tid, value as i32),
            Arg::Path => Path::named_at(tracee.tid, std::mem::replace(&mut folder, libc::AT_FDCWD), value),
            Arg::Folder => {
                folder = value as i32;
                None
            }
            _ => None,
        };
        path.is_some_and(|path| path.matches(globs))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn matches_paths_however_they_are_spelled() {
        let matches = |glob: &str, path: &[u8]| Path::root().join(path).matches(&[Glob::new(glob).unwrap()]);
        assert!(matches("/a/c.log", b"/a/./b/..//c.log"));
        assert!(matches("**/*.log", b"/a/\xff.log"));
        assert!(matches("/", b"/../.."));
        assert!(!matches("**/c.log", b"/a/abc.log"));
    }
}
