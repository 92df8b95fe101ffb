//! What `/proc` says about this process's threads. Each answer is `None` where `/proc` is not mounted.

use std::fs::File;
use std::io::Read;

use crate::Tid;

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

pub fn threads() -> Option<Vec<Tid>> {
    let entries = std::fs::read_dir("/proc/self/task").ok()?;
    Some(entries.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok()).collect())
}

pub fn is_named(tid: Tid, name: &str) -> Option<bool> {
    read_task_file(tid, "comm", |own| Some(own.trim_ascii_end() == name.as_bytes()))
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
