//! What the sampler tells handlers and hooks, and they it, without a lock. Safe in a signal handler.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use super::slots::Word;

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

/// Some recording runs or is starting.
pub static ACTIVE: Flag = Flag::new();
/// Some running recording keeps a timeline.
pub static TIMELINE: Flag = Flag::new();
/// Some watcher runs.
pub static WATCHING: Flag = Flag::new();
/// No thread may be signalled; the watchdog asks for postponed jobs instead.
pub static WITHOUT_SIGNALS: Flag = Flag::new();
/// `with_labels` has been called, so fiber switches matter.
pub static LABELS_USED: Flag = Flag::new();
/// Some thread that has no perf event is working.
pub static TASK_CLOCK_WANTED: Flag = Flag::new();
/// The postponed job is wanted at the next moment when it cannot disturb YJIT.
pub static JOB_WANTED_SOON: Flag = Flag::new();
/// It is wanted at the next tick, whatever that costs.
pub static JOB_WANTED_NOW: Flag = Flag::new();

/// The slot of the sampled thread that last got the GVL, where hooks say so.
pub static LAST_ACQUIRER: Word = Word::new();
/// The length of a scheduler tick.
pub static KERNEL_TICK_NS: Word = Word::new();
/// Time spent taking and storing samples, ever.
pub static OVERHEAD_NS: Word = Word::new();
