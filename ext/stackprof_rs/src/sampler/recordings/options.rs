//! What a recording is asked to do.

use crate::platform::Tid;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Threads {
    All,
    Only(Tid),
    /// A watcher: those that have made one of its calls, and only during calls. It holds no samples itself. The other
    /// threads are tracked too, so that they can be sampled while a call waits.
    Callers,
    /// A roster: it keeps all threads tracked, so that they can be looked at, and samples none.
    Known,
    /// The recording's one thread has ended, or stayed behind in a fork.
    #[default]
    None,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Counting {
    #[default]
    Off,
    Estimated,
    Exact,
}

/// Of memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Wanted {
    pub allocations: Counting,
    pub heap: bool,
}

impl Wanted {
    pub fn anything(self) -> bool {
        self != Self::default()
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Options {
    pub frequency_hz: f64,
    pub threads: Threads,
    pub signals: bool,
    pub max_depth: usize,
    pub max_memory: usize,
    pub memory: Wanted,
    pub native: bool,
    /// Whoever would stop it does not exist in a forked child.
    pub ends_at_fork: bool,
}

pub fn period_ns(frequency_hz: f64) -> u64 {
    (1e9 / frequency_hz) as u64
}
