//! The signal by which timers reach a thread. `handle` runs in signal context.
//!
//! Only a signal that nobody handles is taken. It is kept when sampling stops, since a tick may still be on its way.

use std::ffi::c_void;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};

use super::own_work;
use super::process::keep_errno;
use super::ptrace::SignalInfo;
use super::signal_context::SignalContext;

/// In order of preference. SIGURG is ignored by default, so a host that resets every handler is not killed by it.
pub const DEFAULT_CANDIDATES: [i32; 2] = [libc::SIGURG, libc::SIGSTKFLT];

const POLL_IN: i32 = 1;
const COOKIE_MARK: usize = 0xa7;
const COOKIE_INTERVAL_BITS: u32 = 24;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    /// With the CPU time since it last fired: more than its interval after a long system call.
    CpuTimer {
        cpu_ns: u64,
    },
    TaskClock,
    /// From `CpuTimer::summoning`. It stands for no time.
    Summons,
}

#[derive(Clone, Copy)]
pub struct Tick<'a> {
    pub source: Source,
    pub context: SignalContext<'a>,
    /// The thread has SIGSEGV blocked, probably while handling one. A fault now would kill the process.
    pub faults_blocked: bool,
}

static ON_TICK: OnceLock<fn(Tick)> = OnceLock::new();
static HANDLING: AtomicUsize = AtomicUsize::new(0);
/// A bit for each signal that was ever claimed.
static CLAIMED: AtomicU64 = AtomicU64::new(0);

/// Of those, the ones that were being ignored.
static WERE_IGNORED: AtomicU64 = AtomicU64::new(0);

fn bit(signal: i32) -> u64 {
    1u64.wrapping_shl(signal as u32)
}

/// Whether a signal that a traced thread is about to get is one of the sampler's.
pub(crate) fn is_tick(info: &SignalInfo) -> bool {
    // SAFETY: `TimerInfo` is a prefix of `siginfo_t`, and any bytes are valid for it.
    let info = unsafe { info.as_ptr().cast::<TimerInfo>().read_unaligned() };
    CLAIMED.load(Relaxed) & bit(info.signal) != 0 && info.source().is_some()
}

/// Safe in a signal handler.
pub fn block_in_this_thread() {
    let claimed = CLAIMED.load(Relaxed);
    // SAFETY: all zeros is an empty `sigset_t`, and the old mask is not asked for.
    unsafe {
        let mut ticks: libc::sigset_t = std::mem::zeroed();
        for signal in (1..=64).filter(|&signal| claimed & bit(signal) != 0) {
            libc::sigaddset(&mut ticks, signal);
        }
        libc::pthread_sigmask(libc::SIG_BLOCK, &ticks, std::ptr::null_mut());
    }
}

/// Whether some thread is in the handler.
pub fn is_being_handled() -> bool {
    HANDLING.load(Relaxed) > 0
}

/// The threads that were in it stayed in the parent.
pub fn forget_handlers_after_fork() {
    HANDLING.store(0, Relaxed);
}

pub(super) fn timer_cookie(interval_us: u64) -> usize {
    COOKIE_MARK << COOKIE_INTERVAL_BITS | interval_us as usize
}

pub(super) fn disposition(signal: i32) -> Option<libc::sighandler_t> {
    // SAFETY: all zeros is a valid `sigaction`, and a null new action only reads the current one.
    unsafe {
        let mut current: libc::sigaction = std::mem::zeroed();
        (libc::sigaction(signal, std::ptr::null(), &mut current) == 0).then_some(current.sa_sigaction)
    }
}

/// Whether `signal` now reaches `on_tick`. The first `on_tick` given is the only one ever called.
pub fn claim(signal: i32, on_tick: fn(Tick)) -> bool {
    ON_TICK.get_or_init(|| on_tick);
    let ours = our_handler();
    match disposition(signal) {
        Some(handler) if handler == ours => return true,
        Some(libc::SIG_DFL) => _ = WERE_IGNORED.fetch_and(!bit(signal), Relaxed),
        Some(libc::SIG_IGN) => _ = WERE_IGNORED.fetch_or(bit(signal), Relaxed),
        _ => return false,
    }
    CLAIMED.fetch_or(bit(signal), Relaxed);
    // SAFETY: all zeros is a valid `sigaction`, and `handle` has the signature that SA_SIGINFO asks for.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        action.sa_sigaction = ours;
        // SA_ONSTACK: on a nearly full stack the kernel could not deliver the signal, and would kill the process.
        action.sa_flags = libc::SA_SIGINFO | libc::SA_RESTART | libc::SA_ONSTACK;
        libc::sigaction(signal, &action, std::ptr::null_mut()) == 0
    }
}

/// Leaves `signal` as it was before it was claimed. No timer may send it any more.
pub fn give_back(signal: i32) {
    if disposition(signal) != Some(our_handler()) {
        return;
    }
    // SAFETY: neither call installs a function. Ignoring a signal discards those that are on their way.
    unsafe {
        libc::signal(signal, libc::SIG_IGN);
        if WERE_IGNORED.load(Relaxed) & bit(signal) == 0 {
            libc::signal(signal, libc::SIG_DFL);
        }
    }
}

fn our_handler() -> libc::sighandler_t {
    handle as *const () as libc::sighandler_t
}

/// The fields of `siginfo_t` for SI_TIMER, which libc does not expose.
#[repr(C)]
struct TimerInfo {
    signal: libc::c_int,
    errno: libc::c_int,
    code: libc::c_int,
    timer: TimerFields,
}

#[repr(C)]
struct TimerFields {
    id: libc::c_int,
    overrun: libc::c_int,
    cookie: usize,
}

impl TimerInfo {
    fn source(&self) -> Option<Source> {
        let timer = &self.timer;
        match self.code {
            libc::SI_TIMER if timer.cookie == timer_cookie(0) => Some(Source::Summons),
            libc::SI_TIMER if timer.cookie >> COOKIE_INTERVAL_BITS == COOKIE_MARK => {
                let interval_us = (timer.cookie % (1 << COOKIE_INTERVAL_BITS)) as u64;
                Some(Source::CpuTimer { cpu_ns: (1 + timer.overrun as u64).saturating_mul(interval_us * 1000) })
            }
            POLL_IN => Some(Source::TaskClock),
            _ => None,
        }
    }
}

extern "C" fn handle(_signal: i32, info: *mut libc::siginfo_t, context: *mut c_void) {
    // SAFETY: the kernel passes a whole `siginfo_t`, of which `TimerInfo` is a prefix.
    let Some(source) = (unsafe { &*info.cast::<TimerInfo>() }).source() else { return };
    own_work::tick_began(context.addr().min(info.addr()));
    // SAFETY: with SA_SIGINFO the third argument is the interrupted thread's `ucontext_t`.
    let blocked =
        unsafe { libc::sigismember(&raw const (*context.cast::<libc::ucontext_t>()).uc_sigmask, libc::SIGSEGV) };
    // SAFETY: as above, and it lasts until this handler returns.
    let context = SignalContext(unsafe { &(*context.cast::<libc::ucontext_t>()).uc_mcontext });
    if let Some(on_tick) = ON_TICK.get() {
        HANDLING.fetch_add(1, Relaxed);
        keep_errno(|| on_tick(Tick { source, context, faults_blocked: blocked == 1 }));
        HANDLING.fetch_sub(1, Relaxed);
    }
}
