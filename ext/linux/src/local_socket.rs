//! A Unix socket that only its process's user, or root, can reach: `BASE/stackprof_rs-sockets-UID/PID-NAMESPACE.sock`.
//!
//! The name has the pid namespace, because containers that share a folder may well have the same pids.

use std::fs::{self, DirBuilder};
use std::io::{self, ErrorKind};
use std::ops::Deref;
use std::os::fd::{AsFd, IntoRawFd, RawFd};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};

use rustix::io::Errno;
use rustix::net::{self, Shutdown};
use rustix::process::{Pid, geteuid, test_kill_process};

const ONLY_THE_USER: u32 = 0o700;

/// A descriptor that the host may close, and whose number it may then use again. That one must be left alone.
pub struct Held<T: AsFd + IntoRawFd> {
    socket: Option<T>,
    inode: Option<(u64, u64)>,
}

fn inode_of(socket: impl AsFd) -> Option<(u64, u64)> {
    rustix::fs::fstat(socket).ok().map(|about| (about.st_dev as _, about.st_ino as _))
}

impl<T: AsFd + IntoRawFd> Held<T> {
    fn new(socket: T) -> Self {
        Self { inode: inode_of(&socket), socket: Some(socket) }
    }

    /// `None` once it is no longer ours.
    pub fn get(&self) -> Option<&T> {
        self.socket.as_ref().filter(|socket| inode_of(socket) == self.inode)
    }

    pub fn hand_over(mut self) -> Option<RawFd> {
        self.get()?;
        self.socket.take().map(IntoRawFd::into_raw_fd)
    }
}

impl<T: AsFd + IntoRawFd> Drop for Held<T> {
    fn drop(&mut self) {
        if self.get().is_none() {
            _ = self.socket.take().map(IntoRawFd::into_raw_fd);
        }
    }
}

pub struct LocalSocket {
    listener: Held<UnixListener>,
    path: PathBuf,
    pid: u32,
    user: u32,
}

fn name_ending() -> String {
    format!("-{}.sock", fs::metadata("/proc/self/ns/pid").map_or(0, |namespace| namespace.ino()))
}

fn private_folder(base: &Path, user: u32) -> io::Result<PathBuf> {
    let folder = fs::canonicalize(base)?.join(format!("stackprof_rs-sockets-{user}"));
    match DirBuilder::new().mode(ONLY_THE_USER).create(&folder) {
        Err(error) if error.kind() != ErrorKind::AlreadyExists => return Err(error),
        _ => {}
    }
    let about = fs::symlink_metadata(&folder)?;
    if about.is_dir() && about.uid() == user && about.mode() & 0o777 == ONLY_THE_USER {
        return Ok(folder);
    }
    Err(io::Error::other(format!("{} is not a folder that only user {user} can enter", folder.display())))
}

impl LocalSocket {
    pub fn open(base: &Path) -> io::Result<Self> {
        let (pid, user) = (std::process::id(), geteuid().as_raw());
        let path = private_folder(base, user)?.join(format!("{pid}{}", name_ending()));
        // Left by a process that had this pid, or by this one before an `exec`.
        _ = fs::remove_file(&path);
        let listener = UnixListener::bind(&path)?;
        listener.set_nonblocking(true)?;
        Ok(Self { listener: Held::new(listener), path, pid, user })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// False once the host has closed it or changed its user, or something has tidied the folder.
    pub fn is_in_order(&self) -> bool {
        self.listener.get().is_some() && self.user == geteuid().as_raw() && self.path.exists()
    }

    /// A client that does not block. Another user's is turned away.
    pub fn accept(&self) -> Option<Held<UnixStream>> {
        let (stream, _) = self.listener.get()?.accept().ok()?;
        let peer = super::sys::process::peer_user(&stream)?;
        stream.set_nonblocking(true).ok()?;
        [0, geteuid().as_raw()].contains(&peer).then(|| Held::new(stream))
    }
}

impl Deref for LocalSocket {
    type Target = Held<UnixListener>;

    fn deref(&self) -> &Self::Target {
        &self.listener
    }
}

/// In a forked child it only closes its copy. Otherwise it also wakes whoever is waiting on it.
impl Drop for LocalSocket {
    fn drop(&mut self) {
        if self.pid == std::process::id() {
            _ = fs::remove_file(&self.path);
            _ = self.listener.get().map(|listener| net::shutdown(listener, Shutdown::Both));
        }
    }
}

/// Removes the sockets of processes that are gone, having been killed or left by `exit!` or `exec`.
pub fn sweep(folder: &Path) {
    let ending = name_ending();
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        let name = entry.file_name();
        let pid = name.to_str().and_then(|name| Pid::from_raw(name.strip_suffix(&ending)?.parse::<i32>().ok()?.max(0)));
        if pid.is_some_and(|pid| test_kill_process(pid) == Err(Errno::SRCH)) {
            _ = fs::remove_file(entry.path());
        }
    }
}
