//! Keeps the profiler's own system calls out of traces, and out of reach of injected faults.
//!
//! Each thread has a flag that is up while it works for us. It tells the tracer's helper where the flag is by a
//! `gettid` with arguments, which the kernel ignores and the helper reads. From then on the flag costs no call.

use std::cell::Cell;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use syscalls::{Sysno, raw_syscall};

const FLAG_IS_AT: u64 = 0x5350_5253_666c_6167;
const TICK_BEGAN: u64 = 0x5350_5253_7469_636b;

/// Zero while nothing is traced. Changes when the helper takes on threads, which must then tell it again.
static EPOCH: AtomicU32 = AtomicU32::new(0);
static LAST_EPOCH: AtomicU32 = AtomicU32::new(0);

thread_local! {
    static FLAG: Cell<u8> = const { Cell::new(0) };
    static TOLD_IN: Cell<u32> = const { Cell::new(0) };
}

/// What a thread tells the helper.
pub enum Notice {
    FlagIsAt(u64),
    /// The sampler's handler runs until the `rt_sigreturn` of the signal frame at this address.
    TickBegan(u64),
}

impl Notice {
    pub fn from_call(number: u64, arguments: &[u64; 6]) -> Option<Self> {
        match (number == Sysno::gettid as u64).then_some(arguments[0])? {
            FLAG_IS_AT => Some(Self::FlagIsAt(arguments[1])),
            TICK_BEGAN => Some(Self::TickBegan(arguments[1])),
            _ => None,
        }
    }
}

fn tell(what: u64, address: u64) {
    // SAFETY: gettid reads no argument. The register is then cleared, or a later gettid could inherit it.
    unsafe {
        raw_syscall!(Sysno::gettid, what, address);
        #[cfg(target_arch = "x86_64")]
        std::arch::asm!("xor edi, edi", out("rdi") _, options(nomem, nostack));
    }
}

struct Raised(u8);

impl Drop for Raised {
    fn drop(&mut self) {
        FLAG.set(self.0);
    }
}

/// Not for signal handlers: a thread's first use of a thread-local may allocate.
#[inline]
pub fn unseen<T>(work: impl FnOnce() -> T) -> T {
    let _raised = (EPOCH.load(Relaxed) != 0).then(raise);
    work()
}

/// For the thread that is about to be traced. `work` gets the flag's address, to pass on itself.
pub fn unseen_from_now<T>(work: impl FnOnce(u64) -> T) -> T {
    let _raised = raise();
    work(flag_address())
}

fn raise() -> Raised {
    let (raised, epoch) = (Raised(FLAG.replace(1)), EPOCH.load(Relaxed));
    if TOLD_IN.replace(epoch) != epoch {
        tell(FLAG_IS_AT, flag_address());
    }
    raised
}

fn flag_address() -> u64 {
    FLAG.with(|flag| flag.as_ptr().expose_provenance() as u64)
}

/// Safe in a signal handler.
#[inline]
pub(super) fn tick_began(signal_frame: usize) {
    if EPOCH.load(Relaxed) != 0 {
        tell(TICK_BEGAN, signal_frame as u64);
    }
}

pub fn ask_threads_to_tell_again() {
    EPOCH.store(LAST_EPOCH.fetch_add(1, Relaxed).wrapping_add(1).max(1), Relaxed);
}

pub fn tracing_ended() {
    EPOCH.store(0, Relaxed);
}
