//! Signals, and the calls that send, block and handle them.

use std::fmt;

use super::arg::Arg::{self, *};
use super::arg::Signature;
use super::printer::*;
use super::times;

const SIGNALS: Names = names![
    SIGHUP,
    SIGINT,
    SIGQUIT,
    SIGILL,
    SIGTRAP,
    SIGABRT,
    SIGBUS,
    SIGFPE,
    SIGKILL,
    SIGUSR1,
    SIGSEGV,
    SIGUSR2,
    SIGPIPE,
    SIGALRM,
    SIGTERM,
    SIGSTKFLT = 16,
    SIGCHLD,
    SIGCONT,
    SIGSTOP,
    SIGTSTP,
    SIGTTIN,
    SIGTTOU,
    SIGURG,
    SIGXCPU,
    SIGXFSZ,
    SIGVTALRM,
    SIGPROF,
    SIGWINCH,
    SIGIO,
    SIGPWR,
    SIGSYS,
    SIGRTMIN = FIRST_REAL_TIME,
];
const FIRST_REAL_TIME: i32 = 32;
const LAST: i32 = 64;
const SA_RESTORER: u64 = 0x0400_0000;
const ACTION_FLAGS: Names = names![
    SA_RESTORER = SA_RESTORER,
    SA_ONSTACK,
    SA_RESTART,
    SA_NODEFER,
    SA_RESETHAND,
    SA_SIGINFO,
    SA_NOCLDSTOP,
    SA_NOCLDWAIT,
];
const SENDERS: Names = names![SI_USER, SI_KERNEL, SI_QUEUE, SI_TIMER, SI_MESGQ, SI_ASYNCIO, SI_SIGIO, SI_TKILL];
const CHILD_EVENTS: Names = names![CLD_EXITED, CLD_KILLED, CLD_DUMPED, CLD_TRAPPED, CLD_STOPPED, CLD_CONTINUED];
const SIGNAL: Arg = In(|p, signal| put!(p, "{}", SignalName(signal as i32)));
pub const INFO: Arg = Out(info_at);

pub struct SignalName(pub i32);

impl SignalName {
    fn write(&self, out: &mut impl fmt::Write, prefix: &str) -> fmt::Result {
        match SIGNALS.iter().find(|&&(number, _)| number == self.0 as u64) {
            Some((_, name)) => write!(out, "{prefix}{}", name.trim_start_matches("SIG")),
            None if (FIRST_REAL_TIME..=LAST).contains(&self.0) => {
                write!(out, "{prefix}RT_{}", self.0 - FIRST_REAL_TIME)
            }
            None => write!(out, "{}", self.0),
        }
    }
}

impl fmt::Display for SignalName {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.write(out, "SIG")
    }
}

pub fn signature(name: &str, _args: &[u64; 6]) -> Option<Signature> {
    Some(match name {
        "rt_sigaction" => &[SIGNAL, In(action), Out(action), Size],
        "rt_sigprocmask" => &[Choice(names![SIG_BLOCK, SIG_UNBLOCK, SIG_SETMASK]), In(set_at), Out(set_at), Size],
        "rt_sigreturn" => &[In(restored_mask)],
        "rt_sigsuspend" => &[In(set_at), Size],
        "rt_sigpending" => &[Out(set_at), Size],
        "rt_sigtimedwait" => &[In(set_at), INFO, In(times::timespec), Size],
        "sigaltstack" => &[In(stack), Out(stack)],
        "kill" | "tkill" => &[Int, SIGNAL],
        "tgkill" => &[Int, Int, SIGNAL],
        "pause" => &[],
        _ => return None,
    })
}

pub fn set_at(p: &mut Printer<'_>, address: u64) {
    p.structure::<8>(address, |p, bits| set(p, bits.word(0)));
}

/// A nearly full set is shown by what it lacks.
fn set(p: &mut Printer<'_>, bits: u64) {
    let inverted = bits.count_ones() >= 2 * u64::BITS / 3;
    p.text(if inverted { "~[" } else { "[" });
    for (index, signal) in (1..=LAST).filter(|signal| (bits >> (signal - 1) & 1 == 1) != inverted).enumerate() {
        _ = SignalName(signal).write(p, if index > 0 { " " } else { "" });
    }
    p.text("]");
}

fn action(p: &mut Printer<'_>, address: u64) {
    p.structure::<32>(address, |p, action| {
        p.text("{sa_handler=");
        p.choice(action.word(0), names![SIG_DFL, SIG_IGN]);
        p.text(", sa_mask=");
        set(p, action.word(24));
        p.text(", sa_flags=");
        p.flags(action.unsigned(8), ACTION_FLAGS);
        if action.word(8) & SA_RESTORER != 0 {
            p.text(", sa_restorer=");
            p.pointer(action.word(16));
        }
        p.text("}");
    });
}

fn restored_mask(p: &mut Printer<'_>, _: u64) {
    const MASK_IN_FRAME: u64 = if cfg!(target_arch = "aarch64") { 168 } else { 296 };
    p.text("{mask=");
    set_at(p, p.tracee.call.stack_pointer.wrapping_add(MASK_IN_FRAME));
    p.text("}");
}

fn stack(p: &mut Printer<'_>, address: u64) {
    p.structure::<24>(address, |p, stack| {
        p.text("{ss_sp=");
        p.pointer(stack.word(0));
        p.text(", ss_flags=");
        p.flags(stack.unsigned(8), names![SS_ONSTACK, SS_DISABLE]);
        put!(p, ", ss_size={}}}", stack.word(16));
    });
}

fn info_at(p: &mut Printer<'_>, address: u64) {
    p.structure(address, |p, info| {
        p.text("{");
        details(p, info);
        p.text("}");
    });
}

pub fn details(p: &mut Printer<'_>, info: Fields<128>) {
    let (signal, code) = (info.int(0), info.int(8));
    if signal == 0 {
        return;
    }
    put!(p, "si_signo={}, si_code=", SignalName(signal));
    let is_specific = code > 0 && code != libc::SI_KERNEL;
    let codes = match signal {
        libc::SIGCHLD if is_specific => CHILD_EVENTS,
        libc::SIGSEGV if is_specific => names![SEGV_MAPERR = 1, SEGV_ACCERR = 2],
        _ => SENDERS,
    };
    p.choice(info.unsigned(8), codes);
    if matches!(code, libc::SI_USER | libc::SI_TKILL | libc::SI_QUEUE) || (is_specific && signal == libc::SIGCHLD) {
        put!(p, ", si_pid={}, si_uid={}", info.int(16), info.unsigned(20));
    }
    match signal {
        _ if code == libc::SI_TIMER => put!(p, ", si_timerid={}, si_overrun={}", info.int(16), info.int(20)),
        libc::SIGCHLD if is_specific => {
            match code {
                libc::CLD_EXITED => put!(p, ", si_status={}", info.int(24)),
                _ => put!(p, ", si_status={}", SignalName(info.int(24))),
            }
            put!(p, ", si_utime={}, si_stime={}", info.word(32), info.word(40));
        }
        libc::SIGSEGV | libc::SIGBUS | libc::SIGILL | libc::SIGFPE if is_specific => {
            p.text(", si_addr=");
            p.pointer(info.word(16));
        }
        _ => {}
    }
}
