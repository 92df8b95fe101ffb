//! What the sampler tells handlers and hooks, and they it, without a lock. Safe in a signal handler.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use stackprof_profile::recorder::Thinner;

use crate::platform::Wakeup;

pub struct Flag(AtomicBool);

impl Flag {
    pub const fn new() -> Self {
        Self(AtomicBool::new(false))
    }

    pub fn get(&self) -> bool {
        self.0.load(Relaxed)
    }

    pub fn set(&self, value: bool) {
        self.0.store(value, Relaxed);
    }

    pub fn take(&self) -> bool {
        self.get() && self.0.swap(false, Relaxed)
    }
}

/// A number that one thread writes at a time.
pub struct Word(AtomicU64);

impl Word {
    pub const fn new() -> Self {
        Self(AtomicU64::new(0))
    }

    pub fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }

    pub fn set(&self, value: u64) {
        self.0.store(value, Relaxed);
    }

    pub fn replace(&self, value: u64) -> u64 {
        self.0.swap(value, Relaxed)
    }

    /// Unlike the rest, safe with several writers.
    pub fn add(&self, value: u64) {
        self.0.fetch_add(value, Relaxed);
    }

    /// For a word that holds a `Thinner`.
    pub fn thin(&self, offer: impl FnOnce(&mut Thinner) -> Option<u64>) -> Option<u64> {
        let mut thinner = Thinner::from_bits(self.get());
        let weight = offer(&mut thinner);
        self.set(thinner.to_bits());
        weight
    }
}

/// Wakes the worker, which empties the ring.
pub static WAKEUP: Wakeup = Wakeup::new();

/// Some recording runs or is starting.
pub static ACTIVE: Flag = Flag::new();
/// Some running recording keeps a timeline.
pub static TIMELINE: Flag = Flag::new();
/// Calls may be open, so fiber switches matter.
pub static WATCHING: Flag = Flag::new();
/// No thread may be signalled; the worker asks for postponed jobs instead.
pub static WITHOUT_SIGNALS: Flag = Flag::new();
/// Some fiber has had labels, so fiber switches matter.
pub static LABELS_USED: Flag = Flag::new();
/// Some thread that has no perf event is working.
pub static TASK_CLOCK_WANTED: Flag = Flag::new();
/// The postponed job is wanted at the next moment when it cannot disturb YJIT.
pub static JOB_WANTED_SOON: Flag = Flag::new();
/// The postponed job is wanted at the next tick, even if that disturbs YJIT.
pub static JOB_WANTED_NOW: Flag = Flag::new();

/// The slot of the sampled thread that last got the GVL, where hooks say so.
pub(super) static LAST_ACQUIRER: Word = Word::new();
/// In a forked child until it has made the sampler its own: the forking thread's id in the parent.
pub static FORKED_FROM: Word = Word::new();
/// The id of the main thread, once that has changed in a fork.
pub static MAIN_AFTER_FORK: Word = Word::new();
/// The length of a scheduler tick.
pub static KERNEL_TICK_NS: Word = Word::new();
/// Samples that were taken inside a request, ever.
pub static REQUEST_SAMPLES: Word = Word::new();
/// Time spent taking and storing samples, ever.
pub static OVERHEAD_NS: Word = Word::new();
/// How often a recording has begun to follow the heap.
pub static HEAP_STARTS: Word = Word::new();
/// What the sites of all objects take, while a heap is followed.
pub static SITE_MAP_BYTES: Word = Word::new();

/// The objects that are being made are the profiler's own.
pub static UNOBSERVED: Flag = Flag::new();

/// The profiler's own objects are no part of a profile. `work` must not let another thread run.
pub fn unobserved<T>(work: impl FnOnce() -> T) -> T {
    let before = UNOBSERVED.get();
    UNOBSERVED.set(true);
    let result = work();
    UNOBSERVED.set(before);
    result
}
