//! Keeps the profiler's own system calls out of traces, and out of reach of injected faults.
//!
//! Each thread has a flag that is up while it works for us. It tells the tracer's helper where the flag is by a
//! `gettid` with arguments, which the kernel ignores and the helper reads. From then on the flag costs no call.

use std::cell::Cell;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use syscalls::{Sysno, raw_syscall};

use crate::Tid;

const FLAG_IS_AT: u64 = 0x5350_5253_666c_6167;
const TICK_BEGAN: u64 = 0x5350_5253_7469_636b;

/// Zero while nothing is traced. Changes when the helper takes on threads, which must then tell it again.
static EPOCH: AtomicU32 = AtomicU32::new(0);
static LAST_EPOCH: AtomicU32 = AtomicU32::new(0);

thread_local! {
    static FLAG: Cell<u8> = const { Cell::new(0) };
    static TOLD_IN: Cell<u32> = const { Cell::new(0) };
}

/// Where a thread's flag is.
#[derive(Clone, Copy)]
pub(crate) struct Flag(u64);

impl Flag {
    /// In the helper, for a thread that is stopped. `shares_memory` must be true only for this process's own.
    pub fn is_up(self, tid: Tid, shares_memory: bool) -> bool {
        let mut flag = [0];
        if shares_memory {
            // SAFETY: the thread gave the address of its thread-local, which lives as long as it does.
            flag[0] = unsafe { std::ptr::with_exposed_provenance::<u8>(self.0 as usize).read_volatile() };
        } else {
            super::ptrace::read_memory(tid, self.0, &mut flag);
        }
        flag[0] != 0
    }
}

/// What a thread tells the helper.
pub(crate) enum Notice {
    FlagIsAt(Flag),
    /// The sampler's handler runs until the `rt_sigreturn` of the signal frame at this address.
    TickBegan(u64),
}

impl Notice {
    pub fn from_call(number: u64, arguments: &[u64; 6]) -> Option<Self> {
        match (number == Sysno::gettid as u64).then_some(arguments[0])? {
            FLAG_IS_AT => Some(Self::FlagIsAt(Flag(arguments[1]))),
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

struct Raised;

impl Raised {
    fn new() -> Self {
        raise();
        Self
    }
}

impl Drop for Raised {
    fn drop(&mut self) {
        lower();
    }
}

/// Not for signal handlers: a thread's first use of a thread-local may allocate.
#[inline]
pub fn unseen<T>(work: impl FnOnce() -> T) -> T {
    let _raised = (EPOCH.load(Relaxed) != 0).then(Raised::new);
    work()
}

/// For the thread that is about to be traced. `work` gets the flag's address, to pass on itself.
pub(crate) fn unseen_from_now<T>(work: impl FnOnce(Flag) -> T) -> T {
    let _raised = Raised::new();
    work(Flag(flag_address()))
}

pub(super) extern "C" fn raise() {
    FLAG.set(FLAG.get().wrapping_add(1));
    let epoch = EPOCH.load(Relaxed);
    if TOLD_IN.replace(epoch) != epoch {
        tell(FLAG_IS_AT, flag_address());
    }
}

pub(super) extern "C" fn lower() {
    FLAG.set(FLAG.get().wrapping_sub(1));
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

pub(crate) fn ask_threads_to_tell_again() {
    EPOCH.store(LAST_EPOCH.fetch_add(1, Relaxed).wrapping_add(1).max(1), Relaxed);
}

pub(crate) fn tracing_ended() {
    EPOCH.store(0, Relaxed);
}
