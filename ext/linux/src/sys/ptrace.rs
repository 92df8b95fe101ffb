//! Stopping, reading and changing other threads. Runs in the tracer's helper.
//!
//! A traced thread can be killed at any moment. A request then fails, and `wait` reports its end.

use std::ffi::{CStr, c_int};

use syscalls::{Errno, Sysno, syscall};

use crate::Tid;

pub const KNOWS_THIS_CPU: bool = cfg!(any(target_arch = "x86_64", target_arch = "aarch64"));
/// Added to the number of a call from a 32-bit program, whose numbers mean other calls.
pub const FOREIGN_CALL: u64 = 1 << 30;
pub const SKIPPED_CALL: u64 = u64::MAX;

const GET_SYSCALL_INFO: usize = 0x420e;
const EVENT_STOP: c_int = 128;
const IS_64_BIT: u32 = 0x8000_0000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    Ended,
    Syscall,
    /// It is about to get this signal.
    Signal(c_int),
    Spawned,
    Exec,
    /// By SIGSTOP or its like, with the rest of its process.
    JobControl,
    /// It has just been attached or born, or has been continued.
    Paused,
}

pub enum Waited {
    Stopped(Tid, Stop),
    Nothing,
    NoTracees,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Call {
    pub number: u64,
    pub arguments: [u64; 6],
    pub stack_pointer: u64,
}

pub enum SyscallStop {
    Entry(Call),
    /// With the result, which is a negated errno on failure.
    Exit(i64),
}

pub type SignalInfo = [u8; 128];

/// # Safety
/// `address` and `data` must be what `kind` asks for.
unsafe fn request(kind: usize, tid: Tid, address: usize, data: usize) -> Result<usize, Errno> {
    // SAFETY: the caller's promise.
    unsafe { syscall!(Sysno::ptrace, kind, tid, address, data) }
}

fn command(kind: usize, tid: Tid, data: c_int) -> Result<usize, Errno> {
    // SAFETY: only for the requests below, which take no pointer.
    unsafe { request(kind, tid, 0, data as usize) }
}

/// The thread stops before it runs any more of its own code. Its new threads and children are born attached.
pub fn attach(tid: Tid) -> Result<(), i32> {
    let spawns = libc::PTRACE_O_TRACECLONE | libc::PTRACE_O_TRACEFORK | libc::PTRACE_O_TRACEVFORK;
    command(libc::PTRACE_SEIZE as _, tid, spawns | libc::PTRACE_O_TRACESYSGOOD | libc::PTRACE_O_TRACEEXEC)
        .and_then(|_| command(libc::PTRACE_INTERRUPT as _, tid, 0))
        .map(drop)
        .map_err(Errno::into_raw)
}

pub fn resume(tid: Tid, signal: c_int) {
    _ = command(libc::PTRACE_SYSCALL as _, tid, signal);
}

/// Whether it is let go. If not it has been killed, and must still be waited for.
pub fn detach(tid: Tid, signal: c_int) -> bool {
    command(libc::PTRACE_DETACH as _, tid, signal).is_ok()
}

/// Leaves it stopped until it gets SIGCONT.
pub fn listen(tid: Tid) {
    _ = command(libc::PTRACE_LISTEN as _, tid, 0);
}

pub fn wait(block: bool) -> Waited {
    let (mut status, flags): (c_int, _) = (0, libc::__WALL | if block { 0 } else { libc::WNOHANG });
    // SAFETY: `status` is valid for writing.
    match unsafe { syscall!(Sysno::wait4, -1_i32, &raw mut status, flags, 0) } {
        Err(Errno::ECHILD) => Waited::NoTracees,
        Ok(0) | Err(_) => Waited::Nothing,
        Ok(tid) if !libc::WIFSTOPPED(status) => Waited::Stopped(tid as Tid, Stop::Ended),
        Ok(tid) => Waited::Stopped(
            tid as Tid,
            match (status >> 16, libc::WSTOPSIG(status)) {
                (0, signal) if signal == libc::SIGTRAP | 0x80 => Stop::Syscall,
                (0, signal) => Stop::Signal(signal),
                (EVENT_STOP, libc::SIGTRAP) => Stop::Paused,
                (EVENT_STOP, _) => Stop::JobControl,
                (libc::PTRACE_EVENT_EXEC, _) => Stop::Exec,
                _ => Stop::Spawned,
            },
        ),
    }
}

/// Whether `wait` has something to report.
pub fn has_stop() -> bool {
    let flags = libc::WEXITED | libc::WSTOPPED | libc::WNOHANG | libc::WNOWAIT | libc::__WALL;
    // SAFETY: all zeros is a valid `siginfo_t`, and it is valid for writing.
    unsafe {
        let mut info: libc::siginfo_t = std::mem::zeroed();
        syscall!(Sysno::waitid, libc::P_ALL, 0, &raw mut info, flags, 0).is_ok() && info.si_pid() != 0
    }
}

pub fn syscall_stop(tid: Tid) -> Option<SyscallStop> {
    #[derive(Default)]
    #[repr(C)]
    struct Info {
        operation: u8,
        architecture: u32,
        instruction_pointer: u64,
        stack_pointer: u64,
        number_or_result: u64,
        arguments: [u64; 6],
    }

    let mut info = Info::default();
    // SAFETY: the kernel writes no more than the size given.
    unsafe { request(GET_SYSCALL_INFO, tid, size_of::<Info>(), (&raw mut info) as usize) }.ok()?;
    let Info { number_or_result, arguments, stack_pointer, .. } = info;
    let foreign = if info.architecture & IS_64_BIT == 0 { FOREIGN_CALL } else { 0 };
    match info.operation {
        1 => Some(SyscallStop::Entry(Call { number: number_or_result | foreign, arguments, stack_pointer })),
        2 => Some(SyscallStop::Exit(number_or_result as i64)),
        _ => None,
    }
}

/// After `Spawned`, the new thread. After `Exec`, the id that the thread had before.
pub fn other_tid(tid: Tid) -> Option<Tid> {
    let mut message: libc::c_ulong = 0;
    // SAFETY: the kernel writes one word.
    unsafe { request(libc::PTRACE_GETEVENTMSG as _, tid, 0, (&raw mut message) as usize) }.ok().map(|_| message as Tid)
}

pub fn signal_info(tid: Tid) -> Option<SignalInfo> {
    let mut info: SignalInfo = [0; 128];
    // SAFETY: that is the size of a `siginfo_t`.
    unsafe { request(libc::PTRACE_GETSIGINFO as _, tid, 0, (&raw mut info) as usize) }.ok().map(|_| info)
}

pub fn send_signal(pid: Tid, tid: Tid, signal: c_int) -> Result<(), Errno> {
    // SAFETY: takes no pointer.
    unsafe { syscall!(Sysno::tgkill, pid, tid, signal) }.map(drop)
}

/// Returns how many bytes could be read, which is fewer where the mapping ends.
pub fn read_memory(tid: Tid, address: u64, into: &mut [u8]) -> usize {
    let (local, remote) = ([into.as_mut_ptr() as usize, into.len()], [address as usize, into.len()]);
    // SAFETY: both have the layout of an `iovec`, and `into` is valid for writing.
    unsafe { syscall!(Sysno::process_vm_readv, tid, &raw const local, 1, &raw const remote, 1, 0) }.unwrap_or(0)
}

/// What it does to the traced program is the user's wish.
pub fn write_memory(tid: Tid, address: u64, bytes: &[u8]) -> bool {
    let (local, remote) = ([bytes.as_ptr() as usize, bytes.len()], [address as usize, bytes.len()]);
    // SAFETY: both have the layout of an `iovec`, and the kernel checks the remote one.
    unsafe { syscall!(Sysno::process_vm_writev, tid, &raw const local, 1, &raw const remote, 1, 0) == Ok(bytes.len()) }
}

pub fn read_link(path: &CStr, into: &mut [u8]) -> Option<usize> {
    // SAFETY: `into` is valid for writing.
    unsafe { syscall!(Sysno::readlinkat, libc::AT_FDCWD, path.as_ptr(), into.as_mut_ptr(), into.len()) }.ok()
}

/// One of the kernel's sets of registers, by its ELF note type.
fn transfer<const N: usize>(kind: usize, tid: Tid, set: usize, registers: &mut [u64; N], bytes: usize) -> bool {
    let mut vector = [registers.as_mut_ptr() as usize, bytes.min(size_of_val(registers))];
    // SAFETY: `vector` has the layout of an `iovec`, and lies within `registers`.
    unsafe { request(kind, tid, set, (&raw mut vector) as usize) }.is_ok()
}

fn get<const N: usize>(tid: Tid, set: usize) -> Option<[u64; N]> {
    let mut registers = [0; N];
    transfer(libc::PTRACE_GETREGSET as _, tid, set, &mut registers, 8 * N).then_some(registers)
}

fn set_general(tid: Tid, index: usize, value: u64) -> bool {
    get::<{ cpu::GENERAL_WORDS }>(tid, GENERAL).is_some_and(|mut registers| {
        registers[index] = value;
        transfer(libc::PTRACE_SETREGSET as _, tid, GENERAL, &mut registers, 8 * cpu::GENERAL_WORDS)
    })
}

const GENERAL: usize = 1;

pub use cpu::{replace_call, thread_pointer};

/// At a call's exit.
pub fn set_result(tid: Tid, result: i64) -> bool {
    set_general(tid, cpu::RESULT, result as u64)
}

#[cfg(not(target_arch = "aarch64"))]
mod cpu {
    use super::*;

    pub const GENERAL_WORDS: usize = 27;
    pub const RESULT: usize = 10;
    const CALL_NUMBER: usize = 15;
    const FS_BASE: usize = 21;

    /// At a call's entry.
    pub fn replace_call(tid: Tid, number: u64) -> bool {
        set_general(tid, CALL_NUMBER, number)
    }

    pub fn thread_pointer(tid: Tid) -> Option<u64> {
        get::<GENERAL_WORDS>(tid, GENERAL).map(|registers| registers[FS_BASE])
    }
}

#[cfg(target_arch = "aarch64")]
mod cpu {
    use super::*;

    pub const GENERAL_WORDS: usize = 34;
    pub const RESULT: usize = 0;
    const TLS: usize = 0x401;
    const SYSTEM_CALL: usize = 0x404;

    /// At a call's entry.
    pub fn replace_call(tid: Tid, number: u64) -> bool {
        transfer(libc::PTRACE_SETREGSET as _, tid, SYSTEM_CALL, &mut [number], size_of::<c_int>())
    }

    pub fn thread_pointer(tid: Tid) -> Option<u64> {
        get::<1>(tid, TLS).map(|[pointer]| pointer)
    }
}
