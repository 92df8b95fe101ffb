//! The calling thread and its process.

use std::ffi::CStr;
use std::io;
use std::os::fd::AsRawFd;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::JoinHandle;

use stackprof_posix::thread;
pub use stackprof_posix::thread::{current_tid, keep_errno};

use super::{clock, own_work};
use crate::Tid;

/// A thread of this name is never traced.
pub const OWN_THREAD_NAME: &str = "stackprof_rs";

/// Our threads that have yet to name themselves.
static UNNAMED: AtomicUsize = AtomicUsize::new(0);

pub fn current_cpu() -> Option<u32> {
    // SAFETY: takes no arguments.
    unsafe { libc::sched_getcpu() }.try_into().ok()
}

pub fn page_bytes() -> usize {
    // SAFETY: takes no pointer.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize }
}

/// Copies this process's own memory. Pages that cannot be read leave their part of `words` as it was.
pub fn copy_what_is_readable(address: usize, words: &mut [usize]) -> io::Result<()> {
    let (length, mut done) = (size_of_val(words), 0);
    while done < length {
        let part = |start: usize| libc::iovec { iov_base: (start + done) as _, iov_len: length - done };
        let (local, remote) = (part(words.as_mut_ptr() as usize), part(address));
        // SAFETY: the kernel writes only within `words`, and checks the other range itself.
        let copied = unsafe { libc::process_vm_readv(current_tid(), &local, 1, &remote, 1, 0) };
        match usize::try_from(copied).map_err(|_| io::Error::last_os_error()) {
            Ok(bytes @ 1..) => done += bytes,
            Err(error) if error.raw_os_error() != Some(libc::EFAULT) => return Err(error),
            _ => done = (address + done + 1).next_multiple_of(page_bytes()) - address,
        }
    }
    Ok(())
}

pub fn kernel_version() -> Option<(u32, u32)> {
    // SAFETY: all zeros is a valid `utsname`, so `release` ends in a NUL whether or not the call succeeds.
    let release = unsafe {
        let mut names: libc::utsname = std::mem::zeroed();
        libc::uname(&mut names);
        CStr::from_ptr(names.release.as_ptr()).to_string_lossy().into_owned()
    };
    let mut numbers = release.split(|c: char| !c.is_ascii_digit()).map(str::parse);
    Some((numbers.next()?.ok()?, numbers.next()?.ok()?))
}

/// As POSIX's, for a thread that the tracer must know by its name.
pub fn spawn_unsignalled(name: &str, work: impl FnOnce() + Send + 'static) -> io::Result<JoinHandle<()>> {
    UNNAMED.fetch_add(1, Relaxed);
    thread::spawn_unsignalled(name, || {
        _ = UNNAMED.fetch_update(Relaxed, Relaxed, |count| count.checked_sub(1));
        work();
    })
}

/// Gives up on a thread that failed to start, or that a fork left behind.
pub(crate) fn wait_until_own_threads_are_named() {
    const PATIENCE_NS: u64 = 200_000_000;
    let deadline = clock::monotonic() + PATIENCE_NS;
    while UNNAMED.load(Relaxed) > 0 && clock::monotonic() < deadline {
        std::thread::yield_now();
    }
    UNNAMED.store(0, Relaxed);
}

/// An address in a thread's control block, which libc keeps at the top of the thread's stack.
pub(crate) fn stack_top(tid: Tid) -> Option<u64> {
    let (mut head, mut length) = (0usize, 0usize);
    // SAFETY: both are valid for writing.
    let known = unsafe { libc::syscall(libc::SYS_get_robust_list, tid, &raw mut head, &raw mut length) } == 0;
    (known && head != 0).then_some(head as u64)
}

/// Who connected to a Unix socket. rustix's call cannot give the pid 0 of a peer outside this pid namespace.
pub(crate) fn peer_user(socket: &impl AsRawFd) -> Option<u32> {
    let (mut peer, mut length) = (libc::ucred { pid: 0, uid: u32::MAX, gid: 0 }, size_of::<libc::ucred>() as _);
    let (fd, into) = (socket.as_raw_fd(), (&raw mut peer).cast());
    // SAFETY: `length` is the size of what `into` points to.
    (unsafe { libc::getsockopt(fd, libc::SOL_SOCKET, libc::SO_PEERCRED, into, &mut length) } == 0).then_some(peer.uid)
}

/// False after a change of user, when only root may trace this process.
pub(crate) fn is_dumpable() -> bool {
    // SAFETY: takes no pointer.
    unsafe { libc::prctl(libc::PR_GET_DUMPABLE) == 1 }
}

/// As POSIX's, with the handlers' system calls kept out of traces.
pub fn on_fork(before: extern "C" fn(), in_parent: extern "C" fn(), in_child: extern "C" fn()) {
    // Those for before a fork run newest first, and the others oldest first, so these two enclose the handlers.
    thread::on_fork(own_work::lower, own_work::raise, own_work::raise);
    thread::on_fork(before, in_parent, in_child);
    thread::on_fork(own_work::raise, own_work::lower, own_work::lower);
}
