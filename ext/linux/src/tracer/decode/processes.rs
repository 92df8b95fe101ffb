//! Calls that start, end and wait for processes, and those on a process's own attributes.

use super::arg::Arg::{self, *};
use super::arg::Signature;
use super::printer::*;
use super::signals::{self, SignalName};
use super::times;

const CLONE_FLAGS: Names = names![
    CLONE_VM,
    CLONE_FS,
    CLONE_FILES,
    CLONE_SIGHAND,
    CLONE_PIDFD = 0x1000,
    CLONE_PTRACE,
    CLONE_VFORK,
    CLONE_PARENT,
    CLONE_THREAD,
    CLONE_NEWNS,
    CLONE_SYSVSEM,
    CLONE_SETTLS,
    CLONE_PARENT_SETTID,
    CLONE_CHILD_CLEARTID,
    CLONE_UNTRACED,
    CLONE_CHILD_SETTID,
    CLONE_NEWCGROUP,
    CLONE_NEWUTS,
    CLONE_NEWIPC,
    CLONE_NEWUSER,
    CLONE_NEWPID,
    CLONE_NEWNET,
    CLONE_CLEAR_SIGHAND = 1u64 << 32,
];
const WAIT_FLAGS: Arg = Flags(names![WNOHANG, WEXITED, WSTOPPED, WCONTINUED, WNOWAIT, __WCLONE, __WALL, __WNOTHREAD]);
const RESOURCE: Arg = Choice(names![
    RLIMIT_CPU,
    RLIMIT_FSIZE,
    RLIMIT_DATA,
    RLIMIT_STACK,
    RLIMIT_CORE,
    RLIMIT_RSS,
    RLIMIT_NPROC,
    RLIMIT_NOFILE,
    RLIMIT_MEMLOCK,
    RLIMIT_AS,
    RLIMIT_LOCKS,
    RLIMIT_SIGPENDING,
    RLIMIT_MSGQUEUE,
    RLIMIT_NICE,
    RLIMIT_RTPRIO,
]);
const PRCTL: Arg = Choice(names![
    PR_SET_PDEATHSIG,
    PR_GET_DUMPABLE,
    PR_SET_DUMPABLE,
    PR_SET_NAME,
    PR_GET_NAME,
    PR_SET_SECCOMP,
    PR_CAPBSET_READ,
    PR_SET_NO_NEW_PRIVS,
    PR_SET_THP_DISABLE,
    PR_SET_VMA = 0x5356_4d41,
]);
const MOST_VARIABLES: u64 = 1 << 16;

pub fn signature(name: &str, _args: &[u64; 6]) -> Option<Signature> {
    Some(match name {
        "clone" => &[In(clone)],
        "clone3" => &[In(clone3), Size],
        "fork" | "vfork" => &[],
        "execve" => &[Path, In(command_line), In(environment)],
        "execveat" => &[Folder, Path, In(command_line), In(environment), Hex],
        "exit" | "exit_group" => &[Int],
        "wait4" => &[Int, Out(status), WAIT_FLAGS, Out(usage)],
        "waitid" => &[Choice(names![P_ALL, P_PID, P_PGID, P_PIDFD]), Int, signals::INFO, WAIT_FLAGS, Out(usage)],
        _ => return None,
    })
}

pub fn attribute_signature(name: &str, args: &[u64; 6]) -> Option<Signature> {
    Some(match name {
        "getpid" | "getppid" | "gettid" | "getuid" | "geteuid" | "getgid" | "getegid" | "getpgrp" | "setsid" => &[],
        "getpgid" | "getsid" | "setuid" | "setgid" | "alarm" => &[Int],
        "setpgid" | "setreuid" | "setregid" => &[Int, Int],
        "setresuid" | "setresgid" => &[Int, Int, Int],
        "getresuid" | "getresgid" => &[Out(int_at), Out(int_at), Out(int_at)],
        "prlimit64" => &[Int, RESOURCE, In(limits), Out(limits)],
        "getrusage" => &[Choice(names![RUSAGE_SELF, RUSAGE_CHILDREN, RUSAGE_THREAD]), Out(usage)],
        "prctl" if args[0] as i32 == libc::PR_SET_NAME => &[PRCTL, In(|p, address| p.string(address, 15))],
        "prctl" => &[PRCTL, Hex, Hex, Hex, Hex],
        "arch_prctl" => &[Choice(names![ARCH_SET_FS = 0x1002, ARCH_GET_FS = 0x1003]), Hex],
        "set_tid_address" | "uname" | "sysinfo" | "times" => &[Pointer],
        "set_robust_list" => &[Pointer, Size],
        "sched_getaffinity" => &[Int, Size, Pointer],
        "rseq" => &[Hex, Hex, Hex, Hex],
        _ => return None,
    })
}

fn has(flags: u64, any_of: i32) -> bool {
    flags & any_of as u64 != 0
}

fn clone(p: &mut Printer<'_>, flags: u64) {
    let (tls, child_tid) = if cfg!(target_arch = "aarch64") { (3, 4) } else { (4, 3) };
    p.text("child_stack=");
    p.pointer(p.argument(1));
    p.text(", flags=");
    match (flags & !0xff, SignalName((flags & 0xff) as i32)) {
        (flags, SignalName(0)) => p.flags(flags, CLONE_FLAGS),
        (0, signal) => put!(p, "{signal}"),
        (flags, signal) => {
            p.flags(flags, CLONE_FLAGS);
            put!(p, "|{signal}");
        }
    }
    let child_tid_flags = libc::CLONE_CHILD_SETTID | libc::CLONE_CHILD_CLEARTID;
    for (name, index, wanted) in [("tls", tls, libc::CLONE_SETTLS), ("child_tidptr", child_tid, child_tid_flags)] {
        if has(flags, wanted) {
            put!(p, ", {name}={:#x}", p.argument(index));
        }
    }
}

fn clone3(p: &mut Printer<'_>, address: u64) {
    p.structure::<64>(address, |p, args| {
        let flags = args.word(0);
        p.text("{flags=");
        p.flags(flags, CLONE_FLAGS);
        if has(flags, libc::CLONE_CHILD_SETTID | libc::CLONE_CHILD_CLEARTID) {
            put!(p, ", child_tid={:#x}", args.word(16));
        }
        if has(flags, libc::CLONE_PARENT_SETTID) {
            put!(p, ", parent_tid={:#x}", args.word(24));
        }
        put!(p, ", exit_signal={}, stack=", SignalName(args.int(32)));
        p.pointer(args.word(40));
        p.text(", stack_size=");
        p.hex(args.word(48));
        if has(flags, libc::CLONE_SETTLS) {
            put!(p, ", tls={:#x}", args.word(56));
        }
        p.text("}");
    });
}

/// How many pointers come before the null one.
fn count_pointers(p: &Printer<'_>, address: u64) -> u64 {
    let is_last = |index: &u64| p.read::<8>(address.wrapping_add(8 * index)).is_none_or(|entry| entry.word(0) == 0);
    (0..MOST_VARIABLES).find(is_last).unwrap_or(MOST_VARIABLES)
}

fn command_line(p: &mut Printer<'_>, address: u64) {
    p.array::<8>(address, count_pointers(p, address), |p, word| short_string(p, word.word(0)));
}

fn environment(p: &mut Printer<'_>, address: u64) {
    p.pointer(address);
    if address != 0 {
        let count = count_pointers(p, address);
        put!(p, " /* {count} var{} */", if count == 1 { "" } else { "s" });
    }
}

fn status(p: &mut Printer<'_>, address: u64) {
    if p.result == 0 {
        return p.pointer(address);
    }
    p.structure::<4>(address, |p, status| match status.int(0) {
        s if libc::WIFEXITED(s) => put!(p, "[{{WIFEXITED(s) && WEXITSTATUS(s) == {}}}]", libc::WEXITSTATUS(s)),
        s if libc::WIFSTOPPED(s) => put!(p, "[{{WIFSTOPPED(s) && WSTOPSIG(s) == {}}}]", SignalName(libc::WSTOPSIG(s))),
        s if libc::WIFCONTINUED(s) => p.text("[{WIFCONTINUED(s)}]"),
        s => {
            let core = if libc::WCOREDUMP(s) { " && WCOREDUMP(s)" } else { "" };
            put!(p, "[{{WIFSIGNALED(s) && WTERMSIG(s) == {}{core}}}]", SignalName(libc::WTERMSIG(s)));
        }
    });
}

fn usage(p: &mut Printer<'_>, address: u64) {
    p.structure::<32>(address, |p, usage| {
        p.text("{ru_utime=");
        times::timeval_fields(p, Fields(usage.bytes(0)));
        p.text(", ru_stime=");
        times::timeval_fields(p, Fields(usage.bytes(16)));
        p.text(", ...}");
    });
}

fn limits(p: &mut Printer<'_>, address: u64) {
    p.structure::<16>(address, |p, limits| {
        for (label, limit) in [("{rlim_cur=", limits.word(0)), (", rlim_max=", limits.word(8))] {
            match limit {
                u64::MAX => put!(p, "{label}RLIM64_INFINITY"),
                1025.. if limit % 1024 == 0 => put!(p, "{label}{}*1024", limit / 1024),
                _ => put!(p, "{label}{limit}"),
            }
        }
        p.text("}");
    });
}
