//! Which of the objects that the hook sees become samples. Runs in the allocation hook.

use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

use magnus::Ruby;
use stackprof_profile::model::SampleKey;
use stackprof_profile::recorder::Sampled;

use super::sites::{self, Wish};
use super::windows;
use crate::platform::clock;
use crate::sampler::capture::SlotId;
use crate::sampler::capture::flags::{FORKED_FROM, UNOBSERVED, Word};
use crate::sampler::recordings::{Counting, Wanted};
use crate::sampler::state::{self, Sampler};
use crate::vm::gc;
use crate::vm::objects::{AllocationWalker, NewObject};
use crate::vm::stack::{self, Room};

/// About this many frames are walked in a second, however fast the program allocates.
const FRAMES_A_SECOND: u64 = 1 << 16;
/// What a sample costs besides its walk, in frames.
const FIXED_COST: u64 = 16;
const HALF_LIFE_NS: u64 = 1_000_000_000;
/// About what `lately` settles at in the slowest program that gets windows. Less would make a costly start.
const SEEN_LATELY_IN_WINDOWS: u64 = 16_000;
/// How often to look at whether the hook has grown too costly to leave on.
const OBJECTS_BETWEEN_REVIEWS: u64 = 1 << 14;

/// Objects to pass over before the next sample.
static TO_SKIP: Word = Word::new();
static PICKER: LazyLock<Mutex<Picker>> = LazyLock::new(Mutex::default);

/// Takes the locked sampler, as proof that no fork is under way.
pub fn picker(_: &Sampler) -> MutexGuard<'static, Picker> {
    PICKER.lock().unwrap_or_else(PoisonError::into_inner)
}

#[derive(Default)]
pub struct Picker {
    walker: Option<AllocationWalker>,
    wanted: Wanted,
    /// What `TO_SKIP` began at.
    skipped: u64,
    /// The mean of `skipped`.
    mean_skipped: u64,
    /// Objects seen lately: the count halves each second.
    lately: u64,
    halved_at: u64,
    /// Windows may take over, so the hook's cost must be looked at now and then.
    is_reviewed: bool,
    since_review: u64,
    random: Option<fastrand::Rng>,
    /// The weight of the samples from windows that has yet to be scaled.
    provisional: u64,
    speeds: Speeds,
}

/// How fast the objects came that the hook saw while it stayed on, judged by the time between samples.
#[derive(Default)]
struct Speeds {
    last_sample_at: u64,
    objects: u64,
    /// Each object's rate, in objects a nanosecond, added up.
    rates: f64,
}

impl Speeds {
    fn add(&mut self, objects: u64, now: u64) {
        let ns = now.saturating_sub(std::mem::replace(&mut self.last_sample_at, now)).max(1);
        self.objects += objects;
        self.rates += (objects * objects) as f64 / ns as f64;
    }
}

/// Returns whether it is time to look at what the hook costs.
#[inline]
pub fn offer(ruby: &Ruby, object: NewObject) -> bool {
    let wish = sites::note(ruby, object, !UNOBSERVED.get());
    let is_picked = TO_SKIP.get() == 0;
    if UNOBSERVED.get() {
        return false;
    } else if !is_picked {
        TO_SKIP.set(TO_SKIP.get() - 1);
    }
    (is_picked || wish.weight.is_some()) && stack::has(ruby, Room::ForHook) && sample(ruby, object, is_picked, wish)
}

impl Picker {
    pub fn needs_walker(&self) -> bool {
        self.walker.is_none()
    }

    /// A recording that has just begun may be a short one, so it starts with every object.
    pub fn configure(&mut self, wanted: Wanted, walker: Option<AllocationWalker>, is_reviewed: bool) {
        self.is_reviewed = is_reviewed;
        (self.wanted, self.lately, self.mean_skipped, self.halved_at) = (wanted, 0, 0, clock::monotonic());
        self.walker = self.walker.take().or(walker);
        self.speeds = Speeds::default();
        self.skip_none();
    }

    pub fn provisional(&mut self) -> &mut u64 {
        &mut self.provisional
    }

    /// The rate at which the average object came. Bursts put it above the mean rate, which is an average over time.
    pub fn rate_by_object(&self) -> f64 {
        self.speeds.rates / self.speeds.objects.max(1) as f64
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
        if !windows::is_open() {
            self.speeds.add(weight, now);
        }
        let halvings = now.saturating_sub(self.halved_at) / HALF_LIFE_NS;
        self.halved_at += halvings * HALF_LIFE_NS;
        self.lately = (self.lately + weight) >> halvings.min(63);
        self.mean_skipped = (self.lately * (depth as u64 + FIXED_COST) / FRAMES_A_SECOND).min(1 << 24);
        self.skipped = self.random.get_or_insert_with(|| fastrand::Rng::with_seed(now)).u64(..=2 * self.mean_skipped);
        TO_SKIP.set(self.skipped);
    }

    fn is_review_due(&mut self, weight: u64) -> bool {
        self.since_review += weight;
        let is_due = self.since_review >= OBJECTS_BETWEEN_REVIEWS && self.is_reviewed && !windows::are_in_use();
        if is_due {
            self.since_review = 0;
        }
        is_due
    }
}

#[inline(never)]
fn sample(ruby: &Ruby, object: NewObject, is_picked: bool, wish: Wish) -> bool {
    let began = windows::is_open().then(clock::monotonic);
    if FORKED_FROM.get() != 0 {
        return false;
    }
    let mut sampler = state::lock();
    let mut picker = picker(&sampler);
    let (raw, recordings) = sampler.raw();
    let (weight, mut depth) = (picker.skipped + 1, 0);
    let for_heap = wish.site.map(|site| (site, wish.weight.map_or(weight as u32, u32::from)));
    if let Some((slot, walker)) = SlotId::own().zip(picker.walker.as_mut()) {
        let frames = walker.walk(ruby);
        depth = frames.objects.len();
        let (stack, labels) = raw.intern_allocation(frames, slot.labels_for_sample(), object.class());
        for recording in recordings.all().filter(|recording| recording.options().memory.anything()) {
            let Some(thread) = recording.row_of(slot.tid()) else { continue };
            let key = SampleKey { stack, thread, labels, state: None };
            if is_picked && recording.options().memory.allocations != Counting::Off {
                recording.recorder().allocations().add(key, weight, began.is_some());
            }
            if let Some((live, (site, weight))) = recording.ledger().live().zip(for_heap) {
                live.add(Sampled { address: object.address(), site, weight, collections: gc::count() }, key);
            }
        }
    } else if is_picked && began.is_none() {
        // A thread that is starting, or that cannot be sampled.
        let counting = recordings.all().filter(|recording| recording.counts_all_allocations());
        counting.for_each(|recording| recording.recorder().allocations().unsampled += weight);
    }
    let is_estimate = is_picked && picker.wanted.allocations != Counting::Exact;
    if is_estimate {
        picker.plan_next(weight, depth);
    }
    if let Some(began) = began {
        picker.provisional += weight;
        windows::extend(clock::monotonic() - began);
    }
    sites::with(ruby, |sites| {
        sites.map.mark_as_sample(object.address());
        sites.note_sample(if is_picked { 0 } else { depth as u64 + FIXED_COST }, picker.mean_skipped + 1);
    });
    is_estimate && picker.is_review_due(weight)
}
