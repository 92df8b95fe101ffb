//! A process that shares this one's memory. A thread may not trace its own process, and `fork` costs more the larger
//! the heap is.
//!
//! The helper is cloned from a thread of ours, the keeper, which then only waits for it. So the helper has the keeper's
//! thread-locals to itself, and dies when the keeper does: at this process's end or `exec`. It sends no signal when
//! it ends, which hides it from `Process.waitall`.

use std::ffi::{c_int, c_void};
use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicI32;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::thread::JoinHandle;

use syscalls::{Errno, Sysno, syscall};

use super::{MappedVec, Wakeup, process};

const STACK_WORDS: usize = 1 << 16;
/// The one signal that may be sent after this process has changed its user.
const DOORBELL: c_int = libc::SIGCONT;
const STARTING: i32 = 0;
const ENDED: i32 = -1;

/// Why the helper is not there.
#[derive(Debug)]
pub enum Absence {
    NotStarted(io::Error),
    Ended,
}

/// What both sides know of the helper.
#[derive(Default)]
pub struct Life {
    /// Its pid, `STARTING`, `ENDED`, or below that the negated errno of `clone`, less one.
    state: AtomicI32,
    /// Woken when the state changes. The helper may use it for news of its own.
    pub news: Wakeup,
}

impl Life {
    fn set(&self, state: i32) {
        self.state.store(state, Release);
        self.news.wake();
    }

    pub fn absence(&self) -> Option<Absence> {
        match self.state.load(Acquire) {
            STARTING.. => None,
            ENDED => Some(Absence::Ended),
            failure => Some(Absence::NotStarted(io::Error::from_raw_os_error(ENDED - failure))),
        }
    }

    /// Cuts short the call that the helper waits in. It misses a ring that comes just before the call.
    pub fn ring(&self) {
        if let pid @ 1.. = self.state.load(Acquire) {
            // SAFETY: takes no pointer. The pid is not free for reuse until the state has changed.
            _ = unsafe { syscall!(Sysno::kill, pid, DOORBELL) };
        }
    }
}

struct Start<'a> {
    life: &'a Life,
    parent: u32,
    work: &'a mut dyn FnMut(),
}

/// Runs `work` in a new helper, where it must not allocate, nor wait for a lock: the holder may be stopped.
/// The keeper ends when the helper has.
pub fn spawn(life: Arc<Life>, mut work: impl FnMut() + Send + 'static) -> io::Result<JoinHandle<()>> {
    process::spawn_unsignalled(process::OWN_THREAD_NAME, move || {
        let mut start = Start { life: &life, parent: std::process::id(), work: &mut work };
        let outcome = keep(&mut start);
        life.set(outcome.map_or_else(|errno| ENDED - errno, |_| ENDED));
        // A helper that was killed may have left its state half changed.
        if outcome == Ok(false) {
            std::mem::forget(work);
        }
    })
}

/// Whether the helper ended by itself.
fn keep(start: &mut Start<'_>) -> Result<bool, i32> {
    let (life, stack) = (start.life, MappedVec::zeroed(STACK_WORDS).map_err(|_| libc::ENOMEM)?);
    // With a copy of the descriptors, it would keep open the pipes that the program closes.
    let flags = libc::CLONE_VM | libc::CLONE_FILES | libc::CLONE_UNTRACED;
    let top = stack.as_ptr_range().end.cast_mut().cast();
    // SAFETY: the stack and `start` outlive the helper, for which this function waits.
    let pid = super::check(unsafe { libc::clone(main, top, flags, std::ptr::from_mut(start).cast()) });
    let pid = pid.map_err(|error| error.raw_os_error().unwrap_or(libc::EAGAIN))?;
    let (mut status, mut info): (c_int, [u64; 16]) = (0, [0; 16]);
    // SAFETY: `status` and `info` are valid for writing. These raw calls leave the thread-locals alone.
    unsafe {
        // Under Yama a process may trace only its descendants, unless it is invited.
        _ = syscall!(Sysno::prctl, libc::PR_SET_PTRACER, pid);
        life.set(pid);
        let until_ended = libc::WEXITED | libc::WNOWAIT | libc::__WALL;
        while syscall!(Sysno::waitid, libc::P_PID, pid, &raw mut info, until_ended, 0) == Err(Errno::EINTR) {}
        life.state.store(ENDED, Release);
        Ok(syscall!(Sysno::wait4, pid, &raw mut status, libc::__WALL, 0).is_ok() && status == 0)
    }
}

extern "C" fn main(start: *mut c_void) -> c_int {
    extern "C" fn interrupt(_: c_int) {}
    // Ruby's handlers would report a crash of the program, and before Linux 5.16 a core dump would end it too.
    extern "C" fn leave(_: c_int) {
        // SAFETY: ends only the helper.
        unsafe { libc::_exit(1) }
    }

    // SAFETY: `keep` passes a `Start`, and does not touch it while the helper lives.
    let start = unsafe { &mut *start.cast::<Start<'_>>() };
    [libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGFPE, libc::SIGABRT].iter().for_each(|&s| handle(s, leave));
    [DOORBELL, libc::SIGALRM].iter().for_each(|&signal| handle(signal, interrupt));
    // SAFETY: the name is a C string.
    unsafe {
        _ = syscall!(Sysno::prctl, libc::PR_SET_PDEATHSIG, libc::SIGKILL);
        _ = syscall!(Sysno::prctl, libc::PR_SET_NAME, c"stackprof_trace".as_ptr());
    }
    while is_child_of(start.parent) {
        let ticket = start.life.news.ticket();
        if start.life.state.load(Acquire) != STARTING {
            (start.work)();
            break;
        }
        start.life.news.sleep(ticket, 100_000_000);
    }
    0
}

/// The helper has handlers of its own, and starts with the keeper's signals blocked.
fn handle(signal: c_int, handler: extern "C" fn(c_int)) {
    // SAFETY: all zeros is a valid `sigaction` and an empty `sigset_t`, and every pointer is to a local.
    unsafe {
        let (mut action, mut set): (libc::sigaction, libc::sigset_t) = (std::mem::zeroed(), std::mem::zeroed());
        action.sa_sigaction = handler as libc::sighandler_t;
        libc::sigaction(signal, &action, std::ptr::null_mut());
        libc::sigaddset(&mut set, signal);
        libc::sigprocmask(libc::SIG_UNBLOCK, &set, std::ptr::null_mut());
    }
}

/// A parent that has given up root cannot kill the helper by dying, so the helper also asks.
pub fn is_child_of(pid: u32) -> bool {
    std::os::unix::process::parent_id() == pid
}

/// In the helper: cuts short the call that it waits in after `delay_ns`, and again each millisecond in case it was
/// not yet waiting.
pub fn set_alarm(delay_ns: Option<u64>) {
    let time = |us: u64| libc::timeval { tv_sec: (us / 1_000_000) as _, tv_usec: (us % 1_000_000) as _ };
    let alarm = libc::itimerval { it_interval: time(1000), it_value: time(delay_ns.map_or(0, |ns| ns / 1000 + 1)) };
    // SAFETY: `alarm` is valid for reading.
    _ = unsafe { syscall!(Sysno::setitimer, libc::ITIMER_REAL, &raw const alarm, 0) };
}
