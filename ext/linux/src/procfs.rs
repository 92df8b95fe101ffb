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
