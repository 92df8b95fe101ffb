//! What signal handlers and hooks know about each sampled thread. Safe in a signal handler.
//!
//! The table is static and all atomics, so a signal that arrives after its thread was let go finds nothing, never
//! freed memory. Slots are claimed and vacated only under the sampler's lock.

use std::cell::Cell;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicI32, AtomicU64, AtomicUsize};

use stackprof_linux::Tid;
use stackprof_linux::sys::{clock, process};
use stackprof_profile::recorder::Thinner;

use crate::vm::{Object, gvl};

/// Pages of the table that no thread has used cost nothing.
const MAX_THREADS: usize = 16_384;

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

macro_rules! slot {
    ($($(#[$doc:meta])* $field:ident,)*) => {
        /// Times are CLOCK_MONOTONIC, and 0 is "not now".
        #[repr(C, align(64))]
        pub struct Slot {
            $($(#[$doc])* pub $field: Word,)*
        }

        impl Slot {
            const fn new() -> Self {
                Self { $($field: Word::new(),)* }
            }

            fn clear(&self) {
                $(self.$field.set(0);)*
            }
        }
    };
}

slot! {
    // What each GVL event touches comes first, to share a cache line.
    ended_at,
    released_at,
    wanted_at,
    acquired_at,
    /// `waits::TURNS` when it began to want the GVL.
    turns_when_wanted,
    ticks_while_released,
    /// Wall time less CPU time less GVL waits, when the CPU clock was last read. Its growth is time spent blocked.
    unexplained_ns,
    unexplained_at,
    gvl_wait_thinner,
    blocked_thinner,
    /// Running sums of the measured waits, for calls.
    blocked_ns,
    gvl_wait_ns,
    /// The running fiber's scope, while it is inside a watched call.
    scope,

    /// Tells this thread's records from those of the slot's last tenant.
    serial,
    gvl_token,
    /// The Ruby hash of the running fiber's labels.
    labels,
    period_ns,
    /// The period outside watched calls. 0 if no recording wants those samples.
    period_outside_calls_ns,
    /// 1 while some recording of it wants native frames.
    wants_native,
    /// Ticks in a row that nobody wanted.
    useless_ticks,
    /// The last reading of the CPU clock that a call took, and when.
    cpu_read_ns,
    cpu_read_at,
    /// A running sum: measured where there are GC hooks, and otherwise sampled.
    gc_ns,
    /// A running sum of time without a CPU, as last read. Only where no hook measures waits.
    preempted_ns,
    cpu_at_end_ns,

    tick_thinner,
    /// 1 while perf adds ticks to the CPU timer's.
    has_task_clock,
    /// When a tick last came that was too slow for `period_ns` without perf.
    wanted_task_clock_at,
    user_ticks_ns,
    /// Weight that waits for the next tick.
    carried_ns,
    /// Weight of ticks off the GVL that waits for the next walk there, because another thread was collecting.
    unwalked_native_ns,
    /// Weight that waits for the postponed job.
    deferred_ns,
    deferred_gc_ns,
    /// Without signals: how much of the thread's CPU clock has been sampled.
    sampled_cpu_ns,
    last_walk_ns,
    /// The lesser of the last two walks' times, so that one preemption does not slow sampling.
    walk_cost_ns,
    gc_count_at_walk,
    gc_began_at,
    /// 1 while one of the gem's own Ruby threads sleeps until the program runs again.
    is_parked,
}

static SLOTS: [Slot; MAX_THREADS] = [const { Slot::new() }; MAX_THREADS];
/// Kept apart from the slots so that a search touches few cache lines.
static TIDS: [AtomicI32; MAX_THREADS] = [const { AtomicI32::new(0) }; MAX_THREADS];
static THREADS: [AtomicUsize; MAX_THREADS] = [const { AtomicUsize::new(0) }; MAX_THREADS];
static SEARCH_LIMIT: AtomicUsize = AtomicUsize::new(0);
static NEXT_SERIAL: Word = Word::new();
static FORKS: Word = Word::new();

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct SlotId(pub u16);

impl std::ops::Deref for SlotId {
    type Target = Slot;

    fn deref(&self) -> &Slot {
        &SLOTS[self.index()]
    }
}

fn search(matches: impl Fn(SlotId) -> bool) -> Option<SlotId> {
    (0..SEARCH_LIMIT.load(Acquire) as u16).map(SlotId).find(|&slot| matches(slot))
}

thread_local! {
    /// This thread's id, and the count of forks when it was read.
    static OWN_TID: Cell<(Tid, u64)> = const { Cell::new((0, u64::MAX)) };
    static LAST_FOUND: Cell<SlotId> = const { Cell::new(SlotId(0)) };
}

/// Like `search`, but first tries what this thread found last. Not for signal handlers: it uses thread-locals.
fn search_from_hook(matches: impl Fn(SlotId) -> bool) -> Option<SlotId> {
    LAST_FOUND.with(|last| match last.get() {
        slot if matches(slot) => Some(slot),
        _ => search(matches).inspect(|&slot| last.set(slot)),
    })
}

/// Not for signal handlers.
pub fn own_tid() -> Tid {
    OWN_TID.with(|own| {
        if own.get().1 != FORKS.get() {
            own.set((process::current_tid(), FORKS.get()));
        }
        own.get().0
    })
}

pub fn forget_tids_after_fork() {
    FORKS.add(1);
}

pub fn any_in_use() -> bool {
    SEARCH_LIMIT.load(Relaxed) > 0
}

impl SlotId {
    fn index(self) -> usize {
        usize::from(self.0) % MAX_THREADS
    }

    pub fn tid(self) -> Tid {
        TIDS[self.index()].load(Acquire)
    }

    pub fn thread(self) -> Object {
        Object(THREADS[self.index()].load(Acquire))
    }

    /// Not for signal handlers. `None` once the thread is gone.
    pub fn cpu_ns(self) -> Option<u64> {
        // The kernel finds the caller faster as 0.
        clock::thread_cpu(Some(self.tid()).filter(|&tid| tid != own_tid()).unwrap_or(0))
    }

    /// `None` where hooks tell instead.
    pub fn took_gvl_last(self) -> Option<bool> {
        gvl::was_taken_last_by(self.gvl_token.get() as usize)
    }

    pub fn has_ended(self) -> bool {
        self.ended_at.get() != 0
    }

    /// Whether a sample taken now would be of use.
    pub fn is_wanted(self) -> bool {
        self.scope.get() != 0 || self.period_outside_calls_ns.get() != 0
    }

    pub fn of_tid(tid: Tid) -> Option<Self> {
        search(|slot| slot.tid() == tid && !slot.has_ended())
    }

    /// Not for signal handlers.
    pub fn of_thread(thread: Object) -> Option<Self> {
        search_from_hook(|slot| slot.thread() == thread)
    }

    /// Not for signal handlers.
    pub fn own() -> Option<Self> {
        let tid = own_tid();
        search_from_hook(|slot| slot.tid() == tid && !slot.has_ended())
    }

    /// `prepare` fills the slot before any handler can find it.
    pub fn claim(tid: Tid, thread: Object, prepare: impl FnOnce(&Slot)) -> Option<Self> {
        let slot = (0..MAX_THREADS as u16).map(SlotId).find(|slot| slot.tid() == 0)?;
        slot.clear();
        NEXT_SERIAL.add(1);
        slot.serial.set(NEXT_SERIAL.get() & u64::from(u32::MAX));
        prepare(&slot);
        THREADS[slot.index()].store(thread.0, Release);
        TIDS[slot.index()].store(tid, Release);
        SEARCH_LIMIT.fetch_max(slot.index() + 1, Release);
        Some(slot)
    }

    pub fn vacate(self) {
        TIDS[self.index()].store(0, Release);
        THREADS[self.index()].store(0, Release);
        let in_use = (0..SEARCH_LIMIT.load(Relaxed)).rposition(|index| TIDS[index].load(Relaxed) != 0);
        SEARCH_LIMIT.store(in_use.map_or(0, |last| last + 1), Release);
    }
}
