//! Gives every new object its site while a heap is followed, and asks for the stacks of rare sites. Runs in the
//! allocation hook.
//!
//! There is no free hook, which would double the cost. An object is known to be gone when another is made in its slot,
//! or when a census finds that slot empty.

use std::num::NonZeroU32;

use foldhash::HashMap;
use magnus::Ruby;
use stackprof_profile::recorder::{Site, SiteMap};

use crate::platform::clock;
use crate::sampler::capture::flags::{HEAP_STARTS, SITE_MAP_BYTES};
use crate::sampler::capture::own_tid;
use crate::sampler::recordings::notes;
use crate::sampler::state::{self, Sampler};
use crate::vm::gc::{self, Collector};
use crate::vm::heap::{self, HeapMap};
use crate::vm::objects::NewObject;
use crate::vm::{WithGvl, stack};

/// A site's first objects are all samples. From then on it gets about this many more each time that their number doubles.
const SAMPLES_PER_DOUBLING: u32 = 4;
/// The frames that may be walked for rare sites: in a second, and at once. A Rails app boots within the second figure.
const FRAMES_A_SECOND: i64 = 1 << 16;
const MOST_CREDIT: i64 = 1 << 25;
/// This much of the credit is kept for sites that have no stack at all.
const RESERVE: i64 = MOST_CREDIT - 4 * FRAMES_A_SECOND;
const COUNT_BYTES: usize = 32;

static SITES: WithGvl<Option<Sites>> = WithGvl::new(None);

/// What the heap wants of one object. Two words and not an enum, which would pass through memory and stall the hook.
#[derive(Clone, Copy, Default)]
pub struct Wish {
    /// `None` if the object is to be no sample.
    pub site: Option<Site>,
    /// How many objects it stands for. With `None`, it is a sample only if the picker, which goes by count, chooses it.
    pub weight: Option<NonZeroU32>,
}

pub struct Sites {
    pub map: SiteMap,
    /// How many objects each site has made.
    counts: HashMap<Site, u32>,
    /// Some recording wants one thread's objects alone, so threads share no site.
    is_by_thread: bool,
    /// In frames.
    credit: i64,
    credited_at: u64,
    /// The picker chooses one object in so many.
    picker_stride: u32,
    random: fastrand::Rng,
    last_compaction: u64,
}

impl Sites {
    fn new() -> Self {
        let now = clock::monotonic();
        Self {
            map: SiteMap::default(),
            counts: HashMap::default(),
            is_by_thread: false,
            credit: MOST_CREDIT,
            credited_at: now,
            picker_stride: 1,
            random: fastrand::Rng::with_seed(now),
            last_compaction: 0,
        }
    }

    pub fn is_counted(&self, site: &Site) -> bool {
        self.counts.contains_key(site)
    }

    /// Every site is new from now on, and so gets a stack again.
    pub fn forget_counts(&mut self) {
        self.counts.clear();
    }

    #[inline]
    fn wish_for(&mut self, site: Site) -> Wish {
        let Some(count) = self.counts.get_mut(&site) else {
            return Wish { site: Some(site), weight: self.admit(site).then_some(NonZeroU32::MIN) };
        };
        *count = count.saturating_add(1);
        let stride = count.div_ceil(SAMPLES_PER_DOUBLING);
        if stride >= self.picker_stride || self.credit < RESERVE {
            Wish { site: Some(site), weight: None }
        } else if self.random.u32(..stride) == 0 {
            Wish { site: Some(site), weight: NonZeroU32::new(stride) }
        } else {
            Wish::default()
        }
    }

    /// Begins to count a new site, if there is credit for its stack.
    #[cold]
    fn admit(&mut self, site: Site) -> bool {
        if self.credit <= 0 {
            return false;
        }
        if self.counts.len() * COUNT_BYTES > self.map.max_memory / 2 {
            self.forget_counts();
        }
        self.counts.insert(site, 1);
        true
    }

    /// `frames` is what a sample has cost, unless the picker has paid for it.
    pub fn note_sample(&mut self, frames: u64, picker_stride: u64) {
        let now = clock::monotonic();
        let earned = (now - self.credited_at) as f64 / 1e9 * FRAMES_A_SECOND as f64;
        (self.credit, self.credited_at) = ((self.credit + earned as i64 - frames as i64).min(MOST_CREDIT), now);
        self.picker_stride = picker_stride as u32;
        SITE_MAP_BYTES.set((self.map.heap_bytes() + self.counts.len() * COUNT_BYTES) as u64);
    }
}

/// `None` unless a heap is followed.
#[inline]
pub fn with<T>(ruby: &Ruby, work: impl FnOnce(&mut Sites) -> T) -> Option<T> {
    SITES.with(ruby, |sites| sites.as_mut().map(work)).flatten()
}

/// Call before the allocation hook goes on. The objects so far keep their sites.
pub fn start(ruby: &Ruby, max_memory: usize, is_by_thread: bool) {
    let heap = HeapMap::read(ruby);
    SITES.with(ruby, |sites| {
        let sites = sites.get_or_insert_with(Sites::new);
        heap.pages().for_each(|slots| sites.map.cover(slots));
        (sites.map.max_memory, sites.is_by_thread, sites.credit) = (max_memory, is_by_thread, MOST_CREDIT);
        sites.forget_counts();
    });
}

pub fn stop(ruby: &Ruby) {
    SITES.with(ruby, Option::take);
}

/// For every new object. One that is not `observed` gets no site.
#[inline]
pub fn note(ruby: &Ruby, object: NewObject, observed: bool) -> Wish {
    let noted = with(ruby, |sites| {
        // A recording knows only the sites that it has sampled, so new sites keep older objects out of it.
        let salt = HEAP_STARTS.get() << 32 | if sites.is_by_thread { own_tid() as u64 } else { 0 };
        let site = observed.then(|| Site::from_hash(object.hash_of_origin(salt)));
        (sites.map.set(object.address(), site, gc::count()), site.map(|site| sites.wish_for(site)).unwrap_or_default())
    });
    let Some((replaces_sample, wish)) = noted else { return Wish::default() };
    if replaces_sample {
        forget_sample(object.address());
    }
    wish
}

#[cold]
fn forget_sample(address: usize) {
    stack::on_spare(|| state::lock().recordings().live_objects().for_each(|live| live.remove(address)));
}

/// At the end of a compaction.
pub fn follow_moves(sampler: &mut Sampler, collector: &Collector) {
    let (recordings, collections) = (sampler.recordings(), gc::count());
    let outcome = SITES.in_collection(collector, |sites| {
        let Some(sites) = sites.as_mut().filter(|it| it.last_compaction != collections) else { return Ok(()) };
        sites.last_compaction = collections;
        sites.map.ranges().collect::<Vec<_>>().into_iter().try_for_each(|range| {
            heap::each_move(collector, range, |from, to| {
                sites.map.follow_move(from, to, collections);
                recordings.live_objects().for_each(|live| live.follow_move(from, to));
            })
        })
    });
    if !matches!(outcome, Some(Ok(()))) {
        recordings.abandon_heaps(notes::HEAP_ENDED_BY_COMPACTION);
    }
}
