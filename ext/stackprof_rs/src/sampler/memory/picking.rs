//! Which of the objects that the hook sees become samples. Runs in the allocation hook.

use magnus::Ruby;
use stackprof_linux::sys::clock;
use stackprof_profile::model::SampleKey;

use super::super::flags::Flag;
use super::super::slots::{SlotId, Word};
use super::super::state::{self, Sampler};
use super::{Counting, Wanted, followed, switching, windows};
use crate::vm::objects::{AllocationWalker, NewObject};
use crate::vm::stack::{self, Room};
use crate::vm::{Object, gc};

/// About this many frames are walked in a second, however fast the program allocates.
const FRAMES_A_SECOND: u64 = 1 << 16;
/// Few samples outlive a collection, so a heap profile takes more.
const HEAP_FACTOR: u64 = 4;
/// What a sample costs besides its walk, in frames.
const FIXED_COST: u64 = 16;
const HALF_LIFE_NS: u64 = 1_000_000_000;
/// About what `lately` settles at in the slowest program that gets windows. Less would make a costly start.
const SEEN_LATELY_IN_WINDOWS: u64 = 16_000;
/// How often to look at whether the hook has grown too costly to leave on.
const OBJECTS_BETWEEN_REVIEWS: u64 = 1 << 14;

/// Objects to pass over before the next sample.
static TO_SKIP: Word = Word::new();
static UNOBSERVED: Flag = Flag::new();

#[derive(Default)]
pub struct Picker {
    walker: Option<AllocationWalker>,
    wanted: Wanted,
    /// What `TO_SKIP` began at.
    skipped: u64,
    /// Objects seen lately: the count halves each second.
    lately: u64,
    halved_at: u64,
    /// Windows may take over, so the hook's cost must be looked at now and then.
    pub is_reviewed: bool,
    since_review: u64,
    random: Option<fastrand::Rng>,
    /// The weight of the samples from windows that has yet to be scaled.
    pub provisional: u64,
}

/// The profiler's own objects are no part of a profile. `work` must not let another thread run.
pub fn unobserved<T>(work: impl FnOnce() -> T) -> T {
    let before = UNOBSERVED.get();
    UNOBSERVED.set(true);
    let result = work();
    UNOBSERVED.set(before);
    result
}

#[inline]
pub fn offer(ruby: &Ruby, object: NewObject) {
    match TO_SKIP.get() {
        _ if UNOBSERVED.get() => {}
        0 if stack::has(ruby, Room::ForHook) => sample(ruby, object),
        0 => {}
        left => TO_SKIP.set(left - 1),
    }
}

impl Picker {
    pub fn needs_walker(&self) -> bool {
        self.walker.is_none()
    }

    /// A recording that has just begun may be a short one, so it starts with every object.
    pub fn configure(&mut self, wanted: Wanted, walker: Option<AllocationWalker>) {
        (self.wanted, self.lately, self.halved_at) = (wanted, 0, clock::monotonic());
        self.walker = self.walker.take().or(walker);
        self.skip_none();
    }

    /// Drops what was passed over since the last sample, or the next would stand for objects of another period.
    pub fn skip_none(&mut self) {
        self.skipped = 0;
        TO_SKIP.set(0);
    }

    /// The hook is about to see far fewer objects, or far more.
    pub fn change_pace(&mut self, to_windows: bool) {
        if to_windows {
            self.lately = (self.lately / windows::PERIOD_TO_WINDOW).max(self.lately.min(SEEN_LATELY_IN_WINDOWS));
        }
        self.skip_none();
    }

    /// Gaps are random, so that sites which take turns are sampled fairly.
    fn plan_next(&mut self, weight: u64, depth: usize) {
        let now = clock::monotonic();
        let halvings = now.saturating_sub(self.halved_at) / HALF_LIFE_NS;
        self.halved_at += halvings * HALF_LIFE_NS;
        self.lately = (self.lately + weight) >> halvings.min(63);
        let budget = FRAMES_A_SECOND * if self.wanted.heap { HEAP_FACTOR } else { 1 };
        let mean = (self.lately * (depth as u64 + FIXED_COST) / budget).min(1 << 24);
        self.skipped = self.random.get_or_insert_with(|| fastrand::Rng::with_seed(now)).u64(..=2 * mean);
        TO_SKIP.set(self.skipped);

        self.since_review += weight;
        if self.since_review >= OBJECTS_BETWEEN_REVIEWS && self.is_reviewed && !windows::are_in_use() {
            self.since_review = 0;
            switching::ask_for_review();
        }
    }
}

#[inline(never)]
fn sample(ruby: &Ruby, object: NewObject) {
    let began = windows::is_open().then(clock::monotonic);
    let mut sampler = state::lock();
    let Sampler { picker, raw, subscriptions, forked_from: None, .. } = &mut *sampler else { return };
    let (weight, mut depth, mut is_followed) = (picker.skipped + 1, 0, false);
    if let Some((slot, walker)) = SlotId::own().zip(picker.walker.as_mut()) {
        let frames = walker.walk(ruby);
        depth = frames.objects.len();
        let (stack, labels) = raw.intern_allocation(frames, Object(slot.labels.get() as usize), object.class());
        for subscription in subscriptions.values_mut().filter(|s| s.options.memory.anything()) {
            let Some(thread) = subscription.row_of(slot.tid()) else { continue };
            let key = SampleKey { stack, thread, labels, state: None };
            if subscription.options.memory.allocations != Counting::Off {
                subscription.recorder.allocations().add(key, weight, began.is_some());
            }
            if let Some(live) = &mut subscription.ledger.live {
                is_followed |= live.add(object.address(), key, weight as u32, gc::count());
            }
        }
    } else if began.is_none() {
        // A thread that is starting, or that cannot be sampled.
        let counting = subscriptions.values_mut().filter(|s| s.counts_all_allocations());
        counting.for_each(|subscription| subscription.recorder.allocations().unsampled += weight);
    }
    if picker.wanted.allocations != Counting::Exact {
        picker.plan_next(weight, depth);
    }
    if let Some(began) = began {
        picker.provisional += weight;
        windows::extend(clock::monotonic() - began);
    }
    if is_followed {
        followed::begin(&mut sampler, object.address());
    }
}
