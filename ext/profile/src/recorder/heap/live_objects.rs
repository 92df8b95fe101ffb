//! One recording's weighted sample of objects, known by address alone, and a stack for each site. Within a memory limit.

use std::borrow::Cow;

use foldhash::HashMap;

use super::census::{Amount, Census, Survey};
use super::site_map::Site;
use crate::OrderedMap;
use crate::model::{Frame, Function, FunctionId, LabelSetId, Profile, SampleKey, StackId};
use crate::recorder::LOST_DETAIL;
use crate::recorder::import::{Importer, Source};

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
    /// `stack` and `labels` are ids in our own table, and no longer the source's.
    is_settled: bool,
}

impl Entry {
    fn key(&self) -> SampleKey {
        SampleKey { stack: self.stack, labels: self.labels, thread: 0, state: None }
    }
}

/// An object whose stack was walked.
#[derive(Clone, Copy, Debug)]
pub struct Sampled {
    pub address: usize,
    pub site: Site,
    /// How many objects it stands for.
    pub weight: u32,
    pub collections: u64,
}

#[derive(Debug)]
pub struct LiveObjects {
    objects: HashMap<usize, Entry>,
    /// Each site's latest sample, alive or not. It stands for the whole site if no sample of that is left.
    sites: HashMap<Site, Entry>,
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
            sites: HashMap::default(),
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

    /// For objects, and again for sites.
    fn capacity(&self) -> usize {
        (self.max_memory / 4 / OBJECT_BYTES).max(FEWEST_OBJECTS)
    }

    /// `key` holds the source's ids.
    pub fn add(&mut self, Sampled { address, site, weight, collections }: Sampled, key: SampleKey) {
        let generation = collections as u16;
        let entry = Entry { stack: key.stack, labels: key.labels, weight, generation, is_settled: false };
        self.has_unsettled = true;
        if self.sites.len() < self.capacity() || self.sites.contains_key(&site) {
            self.sites.insert(site, entry);
        } else {
            self.without_stack += 1;
        }
        while self.objects.len() >= self.capacity() {
            self.thin();
        }
        if weight < self.least_weight && self.random.u32(..self.least_weight) >= weight {
            self.thinned += 1;
        } else {
            self.objects.insert(address, Entry { weight: weight.max(self.least_weight), ..entry });
        }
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

    /// What was at `to` is gone.
    pub fn follow_move(&mut self, from: usize, to: usize) {
        match self.objects.remove(&from) {
            Some(entry) => self.objects.insert(to, entry),
            None => self.objects.remove(&to),
        };
    }

    /// Replaces the source's ids with its own.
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
        self.sites.retain(|_, entry| entry.is_settled || !source.is_own(entry.stack));
        self.import(source, false);
        // A heap that has shrunk can be followed more closely again.
        if self.objects.len() < self.capacity() / 8 {
            self.least_weight = (self.least_weight / 2).max(1);
        }
    }

    fn import(&mut self, source: &impl Source, settled: bool) {
        let mut importer = Importer::new(source, self.max_depth).within(self.max_memory);
        let entries = self.objects.values_mut().chain(self.sites.values_mut());
        for entry in entries.filter(|entry| entry.is_settled == settled) {
            let has_room = self.table.heap_bytes() < self.max_memory / 2;
            let key = importer.import(&mut self.table, entry.key(), has_room).unwrap_or_else(|coarse| {
                self.without_stack += 1;
                coarse
            });
            (entry.stack, entry.labels, entry.is_settled) = (key.stack, key.labels, true);
        }
    }

    /// Of the objects that have survived a collection: the rest are mostly garbage. Everything must be settled. `look_at`
    /// gives an object's size and its site, if that is known, or `None` for an object that is gone.
    pub fn census(
        &mut self,
        survey: &Survey,
        collections: u64,
        mut look_at: impl FnMut(usize) -> Option<(usize, Option<Site>)>,
    ) -> Census {
        let mut census = Census { table: self.table.clone(), ..Census::default() };
        let mut by_site = OrderedMap::<Site, Vec<(SampleKey, Amount)>>::default();
        self.objects.retain(|&address, entry| {
            if entry.generation == collections as u16 {
                return true;
            }
            // Kept recent, so that the low bits do not come round to it.
            entry.generation = (collections as u16).wrapping_sub(1);
            let Some((bytes, site)) = look_at(address) else { return false };
            let estimate = [u64::from(entry.weight), u64::from(entry.weight) * bytes as u64];
            match site {
                Some(site) => by_site.entry(site).or_default().push((entry.key(), estimate)),
                None => census.add(entry.key(), estimate),
            }
            true
        });
        for (site, &amount) in &survey.by_site {
            match (by_site.get(site), self.sites.get(site)) {
                (Some(samples), _) => census.share_out(amount, samples),
                (None, Some(latest)) => census.add(latest.key(), amount),
                // The profiler's own objects, and those from before this recording.
                (None, None) => {}
            }
        }
        let lost = [(LOST_OBJECTS, &mut self.thinned), (LOST_DETAIL, &mut self.without_stack)];
        Census { lost: lost.map(|(reason, count)| (reason, std::mem::take(count))), ..census }
    }

    /// Drops the sites that have no objects and are not counted, since their next object would be a sample anyway. If room
    /// is still short, drops the counted ones too, and returns true.
    pub fn forget_empty_sites(&mut self, survey: &Survey, is_counted: impl Fn(&Site) -> bool) -> bool {
        self.sites.retain(|site, _| survey.by_site.contains_key(site) || is_counted(site));
        let is_short = self.sites.len() > self.capacity() / 4 * 3;
        if is_short {
            self.sites.retain(|site, _| survey.by_site.contains_key(site));
        }
        is_short
    }

    pub fn heap_bytes(&self) -> usize {
        let entries = self.objects.capacity() + self.sites.capacity();
        self.table.heap_bytes() + entries * (size_of::<(usize, Entry)>() + 1) * 8 / 7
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sites_exact_sum_goes_to_its_live_samples_or_else_to_its_latest() {
        let mut source = Profile::default();
        let keys = ["dead", "light", "heavy", "rare"].map(|name| {
            let stack = source.stacks.synthetic_stack(name);
            SampleKey { stack, labels: LabelSetId::EMPTY, thread: 0, state: None }
        });
        let [shared, lone, unknown] = [1, 2, 3].map(|number: u64| Site::from_hash(number << 40));
        let mut live = LiveObjects::new(10, 1 << 20, 1);
        for (address, (site, weight)) in [(shared, 9), (shared, 1), (shared, 3), (lone, 5)].into_iter().enumerate() {
            live.add(Sampled { address, site, weight, collections: 0 }, keys[address]);
        }
        live.settle(&source);

        let mut survey = Survey::default();
        (0..8).for_each(|_| survey.add(Some((shared, true)), 100));
        survey.add(Some((shared, false)), 100);
        survey.add(Some((lone, true)), 5000);
        survey.add(Some((unknown, true)), 7);
        let census = live.census(&survey, 1, |address| [1, 2].contains(&address).then_some((100, Some(shared))));
        let name = |key: &SampleKey| {
            census.table.pop(key.stack).map(|(_, frame)| census.table.function(frame.function).name.as_str())
        };
        let mut sums: Vec<_> = census.sums.iter().map(|(key, &sum)| (name(key).unwrap(), sum)).collect();
        sums.sort_unstable();
        assert_eq!(sums, [("heavy", [6, 600]), ("light", [2, 200]), ("rare", [1, 5000])]);
        assert_eq!(survey.heap_bytes, 5907);
    }

    #[test]
    fn a_site_is_forgotten_once_it_has_no_objects_and_no_count() {
        let key = SampleKey { stack: StackId::EMPTY, labels: LabelSetId::EMPTY, thread: 0, state: None };
        let sites @ [occupied, counted, gone] = [1, 2, 3].map(|number: u64| Site::from_hash(number << 40));
        let mut live = LiveObjects::new(10, 1 << 20, 1);
        for (address, site) in sites.into_iter().enumerate() {
            live.add(Sampled { address, site, weight: 1, collections: 0 }, key);
        }
        let mut survey = Survey::default();
        survey.add(Some((occupied, false)), 40);

        assert!(!live.forget_empty_sites(&survey, |&site| site == counted));
        assert_eq!([occupied, counted, gone].map(|site| live.sites.contains_key(&site)), [true, true, false]);
    }
}
