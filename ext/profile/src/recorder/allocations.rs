//! Counts of allocated objects, and the columns that memory adds to a profile.

use super::heap::Census;
use super::import::{self, Importer, Source};
use crate::OrderedMap;
use crate::model::{Function, LabelSetId, Metric, Profile, Sample, SampleKey, Samples, Thread};

pub const CLASS_LABEL: &str = "allocation_class";
pub const ALLOC_OBJECTS: &str = "alloc_objects";
const INUSE_OBJECTS: &str = "inuse_objects";
pub const INUSE_SPACE: &str = "inuse_space";
const ENTRY_BYTES: usize = 64;

/// Provisional counts are only in proportion to each other, until `confirm` scales them.
#[derive(Clone, Copy, Debug, Default)]
struct Count {
    objects: f64,
    provisional: f64,
}

#[derive(Clone, Debug, Default)]
pub struct Allocations {
    unsettled: OrderedMap<SampleKey, Count>,
    settled: OrderedMap<SampleKey, Count>,
    /// Where the provisional counts are, so that `confirm` need not visit the rest: whether settled, and the index.
    provisional: Vec<(bool, usize)>,
    /// The index in `unsettled` that was added to last, which in a loop saves a look-up.
    last: usize,
    /// Objects that Ruby counted and no sample stands for.
    pub unsampled: u64,
}

impl Allocations {
    /// `key` holds the source's ids.
    #[inline]
    pub fn add(&mut self, key: SampleKey, objects: u64, is_provisional: bool) {
        if let Some((_, count)) =
            self.unsettled.get_index_mut(self.last).filter(|last| !is_provisional && *last.0 == key)
        {
            count.objects += objects as f64;
            return;
        }
        let added = if is_provisional {
            Count { objects: 0.0, provisional: objects as f64 }
        } else {
            Count { objects: objects as f64, provisional: 0.0 }
        };
        self.last = self.add_count(false, key, added);
    }

    fn add_count(&mut self, settled: bool, key: SampleKey, added: Count) -> usize {
        let entry = if settled { &mut self.settled } else { &mut self.unsettled }.entry(key);
        let (index, count) = (entry.index(), entry.or_default());
        if count.provisional == 0.0 && added.provisional > 0.0 {
            self.provisional.push((settled, index));
        }
        count.objects += added.objects;
        count.provisional += added.provisional;
        index
    }

    pub fn confirm(&mut self, scale: f64) {
        for (settled, index) in self.provisional.drain(..) {
            let count = &mut if settled { &mut self.settled } else { &mut self.unsettled }[index];
            count.objects += scale * std::mem::take(&mut count.provisional);
        }
    }

    pub(super) fn unsettled_len(&self) -> usize {
        self.unsettled.len()
    }

    pub(super) fn heap_bytes(&self) -> usize {
        self.settled.len() * ENTRY_BYTES
    }

    /// `room` is the bytes that this and the profile may hold. Returns how many entries lost their stack.
    pub(super) fn settle(&mut self, profile: &mut Profile, importer: &mut Importer<impl Source>, room: usize) -> u64 {
        let mut lost = 0;
        self.provisional.retain(|&(settled, _)| settled);
        for (key, count) in std::mem::take(&mut self.unsettled) {
            if importer.is_own(key) {
                continue;
            }
            let has_room = profile.heap_bytes() + self.heap_bytes() < room;
            let key = match importer.import(profile, key, has_room) {
                Ok(key) if has_room || self.settled.contains_key(&key) => key,
                Ok(key) | Err(key) => {
                    lost += 1;
                    import::without_detail(profile, key)
                }
            };
            self.add_count(true, key, count);
        }
        lost
    }

    /// Adds samples without weight, which must stay in place until `add_column` is given what this returns.
    pub(super) fn push_samples(&self, profile: &mut Profile) -> Vec<i64> {
        let (mut column, zeros) = (vec![0; profile.samples.len()], vec![0; profile.samples.width()]);
        let mut rounder = Rounder::default();
        for (&key, count) in &self.settled {
            profile.samples.push(Sample { key, time_ns: None, values: &zeros });
            column.push(rounder.round(count.objects));
        }
        column
    }

    pub(super) fn add_column(&self, profile: &mut Profile, mut column: Vec<i64>) {
        column.resize(profile.samples.len(), 0);
        if self.unsampled > 0 {
            let stack = profile.stacks.synthetic_stack(Function::UNSAMPLED);
            let key = SampleKey { stack, thread: no_thread(profile), labels: LabelSetId::EMPTY, state: None };
            profile.samples.push(Sample { key, time_ns: None, values: &vec![0; profile.samples.width()] });
            column.push(self.unsampled as i64);
        }
        widen(profile, Metric::new(ALLOC_OBJECTS, Metric::COUNT), &column);
    }
}

/// Rounds a series so that its sum stays right.
#[derive(Default)]
struct Rounder {
    owed: f64,
}

impl Rounder {
    fn round(&mut self, value: f64) -> i64 {
        let whole = (self.owed + value).round().max(0.0);
        self.owed += value - whole;
        whole as i64
    }
}

fn no_thread(profile: &mut Profile) -> u32 {
    let known = profile.threads.iter().position(|thread| *thread == Thread::default());
    known.unwrap_or_else(|| {
        profile.threads.push(Thread::default());
        profile.threads.len() - 1
    }) as u32
}

fn widen(profile: &mut Profile, metric: Metric, column: &[i64]) {
    let (mut wider, mut values) = (Samples::new(profile.samples.width() + 1), Vec::new());
    for (sample, &added) in profile.samples.iter().zip(column) {
        values.clear();
        values.extend(sample.values.iter().chain([&added]));
        wider.push(Sample { values: &values, ..sample });
    }
    profile.samples = wider;
    profile.metrics.push(metric);
}

/// Adds the live objects to a finished profile. They belong to no thread.
pub(super) fn add_census(profile: &mut Profile, census: &Census) {
    let (thread, zeros) = (no_thread(profile), vec![0; profile.samples.width()]);
    let mut importer = Importer::new(&census.table, usize::MAX);
    let mut columns = [vec![0; profile.samples.len()], vec![0; profile.samples.len()]];
    for (&key, sums) in &census.sums {
        let (Ok(key) | Err(key)) = importer.import(profile, SampleKey { thread, ..key }, true);
        profile.samples.push(Sample { key, time_ns: None, values: &zeros });
        columns.iter_mut().zip(sums).for_each(|(column, &sum)| column.push(sum as i64));
    }
    widen(profile, Metric::new(INUSE_OBJECTS, Metric::COUNT), &columns[0]);
    widen(profile, Metric::new(INUSE_SPACE, Metric::BYTES), &columns[1]);
    profile.stats.process_memory = census.process_memory;
    if profile.metric_index(Metric::CPU).is_none() {
        profile.default_metric = profile.metrics.len() - 1;
    }
    for (reason, count) in census.lost.into_iter().filter(|&(_, count)| count > 0) {
        *profile.stats.lost.entry(reason.into()).or_default() += count;
    }
}
