//! What `/proc` says about threads and the machine. Each answer is `None` where `/proc` is not mounted.

use std::fs::File;
use std::io::Read;

use stackprof_profile::model::lossless_text;

use crate::Tid;
use crate::unwind::Registers;

fn read_task_file<T>(tid: Tid, name: &str, parse: impl FnOnce(&[u8]) -> Option<T>) -> Option<T> {
    let mut start = [0; 96];
    let length = File::open(format!("/proc/self/task/{tid}/{name}")).ok()?.read(&mut start).ok()?;
    parse(&start[..length])
}

/// Whether the thread is on a CPU or waits for one, as opposed to sleeping.
pub fn is_runnable(tid: Tid) -> Option<bool> {
    // The state follows the thread's name, which may itself hold parentheses.
    read_task_file(tid, "stat", |stat| Some(*stat.get(stat.iter().rposition(|&byte| byte == b')')? + 2)? == b'R'))
}

/// How long the thread has waited for a CPU in its life.
pub fn run_delay_ns(tid: Tid) -> Option<u64> {
    read_task_file(tid, "schedstat", |fields| std::str::from_utf8(fields).ok()?.split(' ').nth(1)?.parse().ok())
}

/// The process's RSS.
pub fn resident_bytes() -> Option<u64> {
    let pages: u64 = std::fs::read_to_string("/proc/self/statm").ok()?.split(' ').nth(1)?.parse().ok()?;
    Some(pages * crate::sys::process::page_bytes() as u64)
}

pub fn threads() -> Option<Vec<Tid>> {
    let entries = std::fs::read_dir("/proc/self/task").ok()?;
    Some(entries.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok()).collect())
}

pub fn is_named(tid: Tid, name: &str) -> Option<bool> {
    read_task_file(tid, "comm", |own| Some(own.trim_ascii_end() == name.as_bytes()))
}

/// The kernel keeps the first `LONGEST_NAME` bytes.
pub fn short_name(tid: Tid) -> Option<Vec<u8>> {
    read_task_file(tid, "comm", |own| Some(own.strip_suffix(b"\n")?.to_vec()))
}

pub const LONGEST_NAME: usize = 15;

/// Where a sleeping thread left user mode. The kernel tells only the stack pointer and the program counter.
pub fn registers_of_sleeper(tid: Tid) -> Option<Registers> {
    let line = std::fs::read_to_string(format!("/proc/self/task/{tid}/syscall")).ok()?;
    let mut last_first = line.split_whitespace().rev().map(|it| u64::from_str_radix(it.strip_prefix("0x")?, 16).ok());
    Some(Registers::at(last_first.next()??, last_first.next()??))
}

/// The id and name of whoever traces the calling thread.
pub fn tracer() -> Option<(Tid, String)> {
    let status = std::fs::read("/proc/thread-self/status").ok()?;
    let pid = String::from_utf8_lossy(&status).split_once("TracerPid:")?.1.split_whitespace().next()?.parse().ok()?;
    let name = std::fs::read_to_string(format!("/proc/{pid}/comm")).unwrap_or_default();
    (pid != 0).then(|| (pid, name.trim_end().into()))
}

/// `None` without Yama.
pub fn ptrace_scope() -> Option<u32> {
    std::fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope").ok()?.trim().parse().ok()
}

/// The threads of any process that have not ended, with their names.
pub fn live_threads(pid: Tid) -> impl Iterator<Item = (Tid, String)> {
    let entries = std::fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten();
    entries
        .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok())
        .filter_map(move |tid| Some((tid, name_if_alive(pid, tid)?)))
}

pub fn name_if_alive(pid: Tid, tid: Tid) -> Option<String> {
    let stat = std::fs::read(format!("/proc/{pid}/task/{tid}/stat")).ok()?;
    let (start, end) = (stat.iter().position(|&byte| byte == b'(')?, stat.iter().rposition(|&byte| byte == b')')?);
    let name = lossless_text(stat.get(start + 1..end)?);
    (!matches!(stat.get(end + 2)?, b'Z' | b'X')).then(|| name.into_owned())
}

/// The process that a thread belongs to.
pub fn process_of(tid: Tid) -> Option<Tid> {
    let status = std::fs::read(format!("/proc/{tid}/status")).ok()?;
    String::from_utf8_lossy(&status).split_once("\nTgid:")?.1.split_whitespace().next()?.parse().ok()
}

/// `kernel.perf_event_paranoid` and its like, by the last word.
pub fn perf_setting(name: &str) -> Option<i64> {
    std::fs::read_to_string(format!("/proc/sys/kernel/perf_event_{name}")).ok()?.trim().parse().ok()
}
