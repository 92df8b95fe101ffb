//! What signal handlers and hooks know about each sampled thread. Safe in a signal handler.
//!
//! The table is static and all atomics, so a signal that arrives after its thread was let go finds nothing, never
//! freed memory. Slots are claimed and vacated only under the sampler's lock.

use std::cell::Cell;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicI32, AtomicUsize};

use stackprof_profile::recorder::Thinner;

use super::flags::{LAST_ACQUIRER, REQUEST_SAMPLES, Word};
use super::record::Labels;
use crate::platform::{self, Tid, clock};
use crate::vm::{self, AtomicObject, Object, gvl};

/// Pages of the table that no thread has used cost nothing.
const MAX_THREADS: usize = 16_384;

macro_rules! slot {
    ($($(#[$doc:meta])* $field:ident,)*) => {
        /// Times are CLOCK_MONOTONIC, and 0 is "not now".
        #[repr(C, align(64))]
        pub struct Slot {
            $($(#[$doc])* pub(super) $field: Word,)*
            /// The Ruby hash of the running fiber's labels.
            labels: AtomicObject,
        }

        impl Slot {
            const fn new() -> Self {
                Self { $($field: Word::new(),)* labels: AtomicObject::new() }
            }

            fn clear(&self) {
                $(self.$field.set(0);)*
                self.labels.set(Object::NONE);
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
    /// The running fiber's scope, while it is inside a watched call or a request.
    scope,
    /// The period that the running fiber's calls want. 0 while none is sampled in detail.
    detail_period_ns,
    /// The period that recordings want. 0 if none follows this thread.
    base_period_ns,
    /// The lesser of the last two walks' times, so that one preemption does not slow sampling.
    walk_cost_ns,

    /// The number of the request that the running fiber works for, or 0.
    request,
    /// The one that began on that fiber and is still open, or 0. It outlasts `request` while a body waits to be read.
    timed_request,
    /// How often it has changed fibers while calls were followed.
    fiber_switches,
    /// Tells this thread's records from those of the slot's last tenant.
    serial,
    gvl_token,
    /// The period of the timers that are running.
    timer_period_ns,
    /// 1 while some recording of it wants native frames.
    wants_native,
    /// Ticks in a row that came faster than anyone wanted.
    spare_ticks,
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
    /// When a tick last came that was too slow for its period without perf.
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
    /// In the portable build: when the thread last ran the postponed job.
    checked_at,
    last_walk_ns,
    gc_count_at_walk,
    gc_began_at,
    /// What `released_at` and `wanted_at` were before a wait that is still going on was first recorded.
    first_released_at,
    first_wanted_at,
}

static SLOTS: [Slot; MAX_THREADS] = [const { Slot::new() }; MAX_THREADS];
/// Kept apart from the slots so that a search touches few cache lines.
static TIDS: [AtomicI32; MAX_THREADS] = [const { AtomicI32::new(0) }; MAX_THREADS];
static THREADS: [AtomicObject; MAX_THREADS] = [const { AtomicObject::new() }; MAX_THREADS];
static SEARCH_LIMIT: AtomicUsize = AtomicUsize::new(0);
static NEXT_SERIAL: Word = Word::new();
static FORKS: Word = Word::new();

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct SlotId(pub(super) u16);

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
            own.set((platform::current_tid(), FORKS.get()));
        }
        own.get().0
    })
}

pub fn forget_tids_after_fork() {
    FORKS.add(1);
}

/// How often this process and its parents have forked since the sampler was first used.
pub fn fork_count() -> u64 {
    FORKS.get()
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
        THREADS[self.index()].get()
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

    /// Whether the thread has the GVL, also if it is blocked with it.
    pub fn owns_gvl(self) -> bool {
        if vm::HAS_GVL_HOOKS {
            self == Self::last_acquirer() && self.holds_gvl_since().is_some()
        } else {
            gvl::is_owned_by(self.gvl_token.get() as usize) == Some(true)
        }
    }

    pub fn has_ended(self) -> bool {
        self.ended_at.get() != 0
    }

    /// Whether a sample taken now would be of use.
    pub fn is_wanted(self) -> bool {
        self.wanted_period_ns().is_some()
    }

    pub(super) fn wanted_period_ns(self) -> Option<u64> {
        [self.detail_period_ns.get(), self.base_period_ns.get()].into_iter().filter(|&ns| ns != 0).min()
    }

    /// The sampled thread that last got the GVL, where hooks say so.
    pub fn last_acquirer() -> Self {
        Self(LAST_ACQUIRER.get() as u16)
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
    pub fn claim(tid: Tid, thread: Object, prepare: impl FnOnce(Self)) -> Option<Self> {
        let slot = (0..MAX_THREADS as u16).map(SlotId).find(|slot| slot.tid() == 0)?;
        slot.clear();
        NEXT_SERIAL.add(1);
        slot.serial.set(NEXT_SERIAL.get() & u64::from(u32::MAX));
        slot.gvl_token.set(gvl::token_of(thread) as u64);
        for (thinner, seed) in
            [&slot.tick_thinner, &slot.blocked_thinner, &slot.gvl_wait_thinner].iter().zip(clock::monotonic()..)
        {
            thinner.set(Thinner::new(seed).to_bits());
        }
        prepare(slot);
        THREADS[slot.index()].set(thread);
        TIDS[slot.index()].store(tid, Release);
        SEARCH_LIMIT.fetch_max(slot.index() + 1, Release);
        Some(slot)
    }

    pub fn vacate(self) {
        TIDS[self.index()].store(0, Release);
        THREADS[self.index()].set(Object::NONE);
        let in_use = (0..SEARCH_LIMIT.load(Relaxed)).rposition(|index| TIDS[index].load(Relaxed) != 0);
        SEARCH_LIMIT.store(in_use.map_or(0, |last| last + 1), Release);
    }
}

/// What the rest of the sampler may read of a slot, and tell it.
impl Slot {
    pub fn serial(&self) -> u64 {
        self.serial.get()
    }

    /// When the thread ended, and its CPU clock then.
    pub fn end(&self) -> Option<(u64, u64)> {
        Some((self.ended_at.get(), self.cpu_at_end_ns.get())).filter(|&(at, _)| at != 0)
    }

    /// When it got the GVL, if no hook has said since that it gave it up.
    pub fn holds_gvl_since(&self) -> Option<u64> {
        (self.released_at.get() == 0 && self.wanted_at.get() == 0).then(|| self.acquired_at.get())
    }

    pub fn labels(&self) -> Labels {
        let timed = self.timed_request.get();
        Labels {
            hash: self.labels.get(),
            request: if timed == 0 { self.request.get() } else { timed },
            is_timed: timed != 0,
        }
    }

    /// Also counts the sample, so that its request knows to leave its endpoint's name.
    pub fn labels_for_sample(&self) -> Labels {
        let labels = self.labels();
        if labels.request != 0 {
            REQUEST_SAMPLES.add(1);
        }
        labels
    }

    pub fn set_labels(&self, hash: Object, request: u64) {
        self.request.set(request);
        self.labels.set(hash);
    }

    pub fn scope(&self) -> u64 {
        self.scope.get()
    }

    pub fn count_fiber_switch(&self) {
        self.fiber_switches.set(self.fiber_switches.get() + 1);
    }

    pub fn is_in_detail(&self) -> bool {
        self.detail_period_ns.get() != 0
    }

    pub fn set_scope(&self, scope: u64, timed_request: u64, detail_period_ns: Option<u64>) {
        self.timed_request.set(timed_request);
        self.scope.set(scope);
        self.detail_period_ns.set(detail_period_ns.unwrap_or(0));
    }

    pub fn set_demand(&self, base_period_ns: Option<u64>, wants_native: bool) {
        self.base_period_ns.set(base_period_ns.unwrap_or(0));
        self.wants_native.set(wants_native.into());
    }

    /// `user_ticks_ns` is the thread's clock of that name, if a perf event is among the timers that now run.
    pub fn set_timers(&self, period_ns: u64, user_ticks_ns: Option<u64>) {
        self.timer_period_ns.set(period_ns);
        self.user_ticks_ns.set(user_ticks_ns.unwrap_or(0));
        self.has_task_clock.set(user_ticks_ns.is_some().into());
        self.wanted_task_clock_at.set(0);
    }

    pub fn wanted_task_clock_at(&self) -> Option<u64> {
        Some(self.wanted_task_clock_at.get()).filter(|&at| at != 0)
    }

    pub fn spare_ticks(&self) -> u64 {
        self.spare_ticks.get()
    }

    pub fn forget_spare_ticks(&self) {
        self.spare_ticks.set(0);
    }

    pub fn walk_cost_ns(&self) -> u64 {
        self.walk_cost_ns.get()
    }

    pub fn set_preempted_ns(&self, ns: u64) {
        self.preempted_ns.set(ns);
    }

    /// Without signals: the CPU time so far is not to be sampled.
    pub fn skip_cpu_until(&self, cpu_ns: u64) {
        self.sampled_cpu_ns.set(cpu_ns);
        self.checked_at.set(clock::monotonic());
    }

    /// Without signals: so much of the next sample was a collection.
    pub fn defer_gc(&self, ns: u64) {
        self.deferred_gc_ns.add(ns);
    }
}
