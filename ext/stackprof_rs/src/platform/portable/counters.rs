//! The counts that clocks alone can give. The fields are those of Linux's counters.

use std::fmt;

use super::clock;
use crate::platform::{Tid, current_tid};

const STANDARD: [&str; 9] = [
    "time_enabled_ns",
    "instruction_count",
    "branch_misses",
    "page_faults",
    "cycles",
    "cache_misses",
    "cpu_time_ns",
    "wall_time_ns",
    "context_switches",
];

pub fn standard_names() -> impl Iterator<Item = &'static str> {
    STANDARD.into_iter()
}

pub fn optional_names() -> impl Iterator<Item = &'static str> {
    std::iter::empty()
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Scope {
    Thread,
    Commands,
}

#[derive(Clone, Copy)]
pub struct Count {
    pub value: u64,
    pub scaled: bool,
}

#[derive(Clone, Copy)]
pub enum Missing {
    NeedsLinux,
    OtherThread,
    SharedThread,
}

impl fmt::Display for Missing {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Self::NeedsLinux => "needs the gem's Linux build",
            Self::OtherThread => "the collector was stopped in another thread than it was started in",
            Self::SharedThread => "this thread shares its native thread; unset RUBY_MN_THREADS",
        })
    }
}

pub struct Measurement {
    tid: Tid,
    wall_ns: u64,
    cpu_ns: Option<u64>,
}

impl Measurement {
    pub fn start(_extra: &[String], scope: Scope) -> Self {
        let (tid, wall_ns) = (current_tid(), clock::monotonic());
        Self { tid, wall_ns, cpu_ns: clock::thread_cpu(0).filter(|_| scope == Scope::Thread) }
    }

    pub fn counts(&self, doubt: Option<Missing>) -> Vec<Result<Count, Missing>> {
        let cpu_ns = self.cpu_ns.zip(clock::thread_cpu(0)).map(|(from, to)| to.saturating_sub(from));
        let (wall_ns, doubt) =
            (clock::monotonic() - self.wall_ns, doubt.or((self.tid != current_tid()).then_some(Missing::OtherThread)));
        let value_of = |name| match name {
            "wall_time_ns" => Ok(wall_ns),
            "cpu_time_ns" => doubt.map_or(cpu_ns.ok_or(Missing::NeedsLinux), Err),
            _ => Err(Missing::NeedsLinux),
        };
        standard_names().map(|name| value_of(name).map(|value| Count { value, scaled: false })).collect()
    }
}
