//! A weighted sample of the objects that have not been freed, within a memory limit. They are known by address alone.

use std::borrow::Cow;

use foldhash::HashMap;

use super::import::{Importer, Source};
use crate::OrderedMap;
use crate::model::{Frame, Function, FunctionId, LabelSetId, Profile, SampleKey, StackId};

const LOST_OBJECTS: &str = "heap_sample_over_max_memory";
/// What an object can cost at worst: its slot in a table that is growing, beside the old table.
const OBJECT_BYTES: usize = 4 * (size_of::<(usize, Entry)>() + 1);
const FEWEST_OBJECTS: usize = 16;
const TABLE_SLACK_BYTES: usize = 1 << 20;

#[derive(Clone, Copy, Debug)]
struct Entry {
    stack: StackId,
    labels: LabelSetId,
    /// How many objects it stands for.
    weight: u32,
    /// The low bits of the count of collections when it was made.
    generation: u16,
    /// Its ids are the table's, and no longer the source's.
    is_settled: bool,
}

impl Entry {
    fn key(&self) -> SampleKey {
        SampleKey { stack: self.stack, labels: self.labels, thread: 0, state: None }
    }
}

/// The live objects at one moment.
#[derive(Clone, Debug, Default)]
pub struct Census {
    pub(super) table: Profile,
    /// Objects and bytes.
    pub(super) sums: OrderedMap<SampleKey, [u64; 2]>,
    pub(super) lost: [(&'static str, u64); 2],
}

#[derive(Debug)]
pub struct LiveObjects {
    objects: HashMap<usize, Entry>,
    /// Only its stacks and labels are used.
    table: Profile,
    table_bytes_when_rebuilt: usize,
    has_unsettled: bool,
    max_depth: usize,
    max_memory: usize,
    /// A lighter object is kept only by chance, and then weighs this much.
    least_weight: u32,
    random: fastrand::Rng,
    thinned: u64,
    without_stack: u64,
}

impl LiveObjects {
    pub fn new(max_depth: usize, max_memory: usize, seed: u64) -> Self {
        let (objects, table, random) = (HashMap::default(), Profile::default(), fastrand::Rng::with_seed(seed));
        let (table_bytes_when_rebuilt, has_unsettled, least_weight, thinned, without_stack) = (0, false, 1, 0, 0);
        Self {
            objects,
            table,
            table_bytes_when_rebuilt,
            has_unsettled,
            max_depth,
            max_memory,
            least_weight,
            random,
            thinned,
            without_stack,
        }
    }

    fn capacity(&self) -> usize {
        (self.max_memory / 2 / OBJECT_BYTES).max(FEWEST_OBJECTS)
    }

    /// `key` holds the source's ids. Returns whether the object is followed.
    pub fn add(&mut self, address: usize, key: SampleKey, weight: u32, collections: u64) -> bool {
        while self.objects.len() >= self.capacity() {
            self.thin();
        }
        if weight < self.least_weight && self.random.u32(..self.least_weight) >= weight {
            self.thinned += 1;
            return false;
        }
        let (weight, generation) = (weight.max(self.least_weight), collections as u16);
        self.objects
            .insert(address, Entry { stack: key.stack, labels: key.labels, weight, generation, is_settled: false });
        self.has_unsettled = true;
        true
    }

    /// Follows fewer objects, without changing the expected sum of any site.
    fn thin(&mut self) {
        self.least_weight = self.least_weight.saturating_mul(2);
        let (least, before) = (self.least_weight, self.objects.len());
        self.objects.retain(|_, entry| {
            let weight = entry.weight;
            entry.weight = weight.max(least);
            least < u32::MAX && self.random.u32(..least) < weight
        });
        self.thinned += (before - self.objects.len()) as u64;
    }

    pub fn remove(&mut self, address: usize) {
        self.objects.remove(&address);
    }

    pub fn addresses(&self) -> impl ExactSizeIterator<Item = usize> {
        self.objects.keys().copied()
    }

    /// `new_address` gives `None` for an object that is gone.
    pub fn follow_moves(&mut self, new_address: impl Fn(usize) -> Option<usize>) {
        let before = std::mem::take(&mut self.objects);
        self.objects.reserve(before.len());
        self.objects.extend(before.into_iter().filter_map(|(address, entry)| Some((new_address(address)?, entry))));
    }

    /// Replaces the source's ids with its own. Only objects that are still alive bring their stacks along.
    pub fn settle(&mut self, source: &impl Source) {
        if !std::mem::take(&mut self.has_unsettled) {
            return;
        }
        if self.table.heap_bytes() > 2 * self.table_bytes_when_rebuilt + TABLE_SLACK_BYTES.min(self.max_memory / 8) {
            let old = std::mem::take(&mut self.table);
            self.import(&old, true);
            self.table_bytes_when_rebuilt = self.table.heap_bytes();
        }
        self.objects.retain(|_, entry| entry.is_settled || !source.is_own(entry.stack));
        self.import(source, false);
        // A heap that has shrunk can be followed more closely again.
        if self.objects.len() < self.capacity() / 8 {
            self.least_weight = (self.least_weight / 2).max(1);
        }
    }

    fn import(&mut self, source: &impl Source, settled: bool) {
        let mut importer = Importer::new(source, self.max_depth).within(self.max_memory);
        for entry in self.objects.values_mut().filter(|entry| entry.is_settled == settled) {
            let has_room = self.table.heap_bytes() < self.max_memory / 2;
            let key = importer.import(&mut self.table, entry.key(), has_room).unwrap_or_else(|coarse| {
                self.without_stack += 1;
                coarse
            });
            (entry.stack, entry.labels, entry.is_settled) = (key.stack, key.labels, true);
        }
    }

    /// Of the settled objects that have survived a collection: the rest are mostly garbage. `size_of` gives `None` for
    /// an object that is gone.
    pub fn census(&mut self, collections: u64, size_of: impl Fn(usize) -> Option<usize>) -> Census {
        let mut sums = OrderedMap::<SampleKey, [u64; 2]>::default();
        self.objects.retain(|&address, entry| {
            if !entry.is_settled || entry.generation == collections as u16 {
                return true;
            }
            // Kept recent, so that the low bits do not come round to it.
            entry.generation = (collections as u16).wrapping_sub(1);
            let Some(bytes) = size_of(address) else { return false };
            let (sum, weight) = (sums.entry(entry.key()).or_default(), u64::from(entry.weight));
            *sum = [sum[0] + weight, sum[1] + weight * bytes as u64];
            true
        });
        let lost = [(LOST_OBJECTS, &mut self.thinned), (super::LOST_DETAIL, &mut self.without_stack)];
        Census { table: self.table.clone(), sums, lost: lost.map(|(reason, count)| (reason, std::mem::take(count))) }
    }

    pub fn heap_bytes(&self) -> usize {
        self.table.heap_bytes() + self.objects.capacity() * (size_of::<(usize, Entry)>() + 1) * 8 / 7
    }
}

impl Source for Profile {
    fn pop(&self, stack: StackId) -> Option<(StackId, Frame)> {
        self.stacks.pop(stack).map(|(caller, frame)| (caller, self.stacks.frame(frame)))
    }

    fn function(&self, id: FunctionId) -> &Function {
        &self.stacks.functions()[id as usize]
    }

    fn labels(&self, id: LabelSetId) -> Cow<'_, [(String, String)]> {
        self.label_sets.get(id).into()
    }
}
