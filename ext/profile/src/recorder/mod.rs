//! Turns a stream of observations into a `Profile`, within a memory limit.
//!
//! Naming a frame can be costly or need a lock, so observations arrive with the source's own ids for stacks and
//! labels. `settle` later swaps those for the recorder's, after which the source may forget them.

mod accounts;
mod allocations;
mod heap;
mod import;
mod late_labels;
mod parts;
mod reconcile;
mod thinner;

use crate::OrderedMap;
use crate::model::{LabelSet, Metric, Profile, Sample, SampleKey, Samples, Span, State, Stats, ThreadId, Window};
use accounts::Accounts;
pub use accounts::ThreadUsage;
pub use allocations::{ALLOC_OBJECTS, Allocations, CLASS_LABEL, INUSE_SPACE};
pub use heap::{Census, LiveObjects, Sampled, Site, SiteMap, Survey};
use import::Importer;
pub use import::Source;
pub use late_labels::label_all;
pub use parts::ENDPOINT_LABEL;
use parts::Parts;
pub use thinner::Thinner;

const LOST_TIMELINE: &str = "timeline_over_max_memory";
const LOST_DETAIL: &str = "stack_over_max_memory";
const LOST_LABEL_TEXT: &str = "label_over_max_memory";
const LOST_SPAN: &str = "span_over_max_memory";

#[derive(Clone, Copy, Debug)]
pub struct Settings {
    /// Keep each sample's time, and spans. Otherwise only totals.
    pub timeline: bool,
    pub cpu_time: bool,
    /// Scale each endpoint's samples to what `bill_endpoint` is told. Only without a timeline.
    pub by_endpoint: bool,
    /// `None` for a recorder that was never started.
    pub frequency_hz: Option<f64>,
    pub max_depth: usize,
    pub max_memory: usize,
    /// Whether the source reports the length of every wait, or only looks in on threads now and then.
    pub waits_are_measured: bool,
}

/// What an observation stands for. Estimates are scaled to the thread's clocks when the profile is built.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Weight {
    pub samples: i64,
    pub estimated_ns: i64,
    pub measured_ns: i64,
}

impl Weight {
    const COLUMNS: usize = 3;

    /// Until `finish`, a sample's three values hold its weight.
    fn columns(self) -> [i64; Self::COLUMNS] {
        [self.samples, self.estimated_ns, self.measured_ns]
    }

    fn from_columns(columns: &[i64]) -> Self {
        Self { samples: columns[0], estimated_ns: columns[1], measured_ns: columns[2] }
    }
}

type Totals = OrderedMap<SampleKey, [i64; Weight::COLUMNS]>;

fn accumulate(sums: &mut [i64], values: &[i64]) {
    sums.iter_mut().zip(values).for_each(|(sum, value)| *sum += value);
}

#[derive(Clone, Debug)]
pub struct Recorder {
    settings: Settings,
    profile: Profile,
    accounts: Accounts,
    parts: Parts,
    /// Timeline samples from this index on still hold the source's ids.
    unsettled_from: usize,
    unsettled_totals: Totals,
    totals: Totals,
    /// `None` unless they were asked for.
    allocations: Option<Allocations>,
    pub census: Option<Census>,
}

impl Recorder {
    pub fn new(settings: Settings) -> Self {
        Self {
            settings,
            profile: Profile { samples: Samples::new(Weight::COLUMNS), ..Profile::default() },
            accounts: Accounts::default(),
            parts: Parts::default(),
            unsettled_from: 0,
            unsettled_totals: Totals::default(),
            totals: Totals::default(),
            allocations: None,
            census: None,
        }
    }

    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    pub fn settings_mut(&mut self) -> &mut Settings {
        &mut self.settings
    }

    /// A row for a thread that has something to record. `close_thread` says who it was.
    pub fn open_thread(&mut self) -> ThreadId {
        if self.has_room() { self.accounts.open() } else { self.accounts.shared_row() }
    }

    /// Adds to what the thread has used, and returns its row: a recording that pauses may come back to it.
    pub fn close_thread(&mut self, row: Option<ThreadId>, usage: ThreadUsage) -> ThreadId {
        self.accounts.close(row, usage, self.has_room())
    }

    /// So much of what `close_thread` is told of this row was spent on the endpoint's requests. If one has
    /// `ended` with that, this is all of its CPU and wall time.
    pub fn bill_endpoint(&mut self, row: ThreadId, endpoint: &str, usage: &ThreadUsage, ended: Option<[u64; 2]>) {
        self.parts.bill(row, Some(endpoint), usage, ended);
    }

    /// The rate is about to change, and the samples so far stand for these clocks. Polls stand for themselves.
    pub fn close_first_phase(&mut self, row: ThreadId, usage: &ThreadUsage) {
        self.parts.bill(row, None, usage, None);
        let phase = self.parts.row(row, None);
        for index in 0..self.profile.samples.len() {
            let is_measured = Weight::from_columns(self.profile.samples.values_mut(index)).measured_ns > 0;
            let key = &mut self.profile.samples.keys_mut()[index];
            if is_measured || key.state.is_some_and(State::is_on_cpu) {
                key.thread = phase;
            }
        }
    }

    /// `key` holds the source's ids. An observation of no samples lengthens its thread's last one, if that is alike.
    pub fn add(&mut self, key: SampleKey, end_ns: u64, weight: Weight) {
        let values = weight.columns();
        let last = self.accounts.last_sample(key.thread).filter(|&index| index >= self.unsettled_from);
        let samples = &mut self.profile.samples;
        if let Some(index) = last.filter(|&i| weight.samples == 0 && samples.get(i).is_some_and(|s| s.key == key)) {
            accumulate(samples.values_mut(index), &values);
            samples.set_time(index, end_ns);
        } else if self.has_room_for_timeline() {
            self.accounts.set_last_sample(key.thread, self.profile.samples.len());
            self.profile.samples.push(Sample { key, time_ns: Some(end_ns), values: &values });
        } else {
            if self.settings.timeline {
                self.lose(LOST_TIMELINE, weight.samples as u64);
            }
            accumulate(self.unsettled_totals.entry(key).or_default(), &values);
        }
    }

    /// Once this has been called, the profile has a count of allocations.
    pub fn allocations(&mut self) -> &mut Allocations {
        self.allocations.get_or_insert_default()
    }

    pub fn add_span(&mut self, thread: ThreadId, kind: &str, start_ns: u64, end_ns: u64, attributes: &LabelSet) {
        if self.has_room_for_timeline() {
            let attributes = self.profile.label_sets.intern(attributes);
            let duration_ns = end_ns.saturating_sub(start_ns);
            self.profile.spans.push(Span { kind: kind.into(), thread, start_ns, duration_ns, attributes });
        } else if self.settings.timeline {
            self.lose(LOST_SPAN, 1);
        }
    }

    pub fn lose(&mut self, reason: &str, count: u64) {
        let lost = &mut self.profile.stats.lost;
        if let Some(total) = lost.get_mut(reason) {
            *total += count;
        } else if count > 0 {
            lost.insert(reason.into(), count);
        }
    }

    pub fn note(&mut self, note: &str) {
        if !self.profile.stats.notes.iter().any(|known| known == note) {
            self.profile.stats.notes.push(note.into());
        }
    }

    pub fn add_overhead(&mut self, overhead_ns: u64) {
        *self.profile.stats.overhead_ns.get_or_insert(0) += overhead_ns;
    }

    pub fn stats(&self) -> &Stats {
        &self.profile.stats
    }

    /// Entries that wait for `settle` outside the memory limit.
    pub fn unsettled_totals(&self) -> usize {
        self.unsettled_totals.len() + self.allocations.as_ref().map_or(0, Allocations::unsettled_len)
    }

    /// Replaces the source's ids with the recorder's own, in everything added since the last call.
    pub fn settle(&mut self, source: &impl Source) {
        let mut importer = Importer::new(source, self.settings.max_depth).within(self.settings.max_memory);
        let mut lost = 0;
        for index in self.unsettled_from..self.profile.samples.len() {
            let (key, has_room) = (self.profile.samples.keys_mut()[index], self.has_room());
            let key = importer.import(&mut self.profile, key, has_room).unwrap_or_else(|coarse| {
                lost += self.profile.samples.values_mut(index)[0];
                coarse
            });
            self.profile.samples.keys_mut()[index] = key;
        }
        self.unsettled_from = self.profile.samples.len();

        for (key, values) in std::mem::take(&mut self.unsettled_totals) {
            let has_room = self.has_room();
            let endpoint = source.endpoint(key.labels).filter(|_| self.settings.by_endpoint);
            let key =
                SampleKey { thread: endpoint.map_or(key.thread, |_| self.parts.row(key.thread, endpoint)), ..key };
            let key = match importer.import(&mut self.profile, key, has_room) {
                Ok(key) if has_room || self.totals.contains_key(&key) => key,
                Ok(key) | Err(key) => {
                    lost += values[0];
                    import::without_detail(&mut self.profile, key)
                }
            };
            accumulate(self.totals.entry(key).or_default(), &values);
        }
        let room = self.settings.max_memory.saturating_sub(self.own_bytes());
        let lost_sites = self.allocations.as_mut().map(|counts| counts.settle(&mut self.profile, &mut importer, room));
        self.lose(LOST_DETAIL, lost as u64 + lost_sites.unwrap_or(0));
        self.lose(LOST_LABEL_TEXT, importer.cut_label_sets());
    }

    /// Every observation must be settled, and every thread closed.
    pub fn finish(self, window: Window) -> Profile {
        let Self { settings, mut profile, accounts, parts, totals, allocations, census, .. } = self;
        for (key, values) in totals {
            profile.samples.push(Sample { key, time_ns: None, values: &values });
        }
        let allocated = allocations.as_ref().map(|counts| counts.push_samples(&mut profile));
        profile.stats.requests = settings.by_endpoint.then(|| parts.requests());
        let (accounts, account_of_sample) = parts.resolve(&mut profile, accounts);
        reconcile::reconcile(&mut profile, &accounts, &account_of_sample, &settings);

        profile.metrics = vec![
            Metric::new(Metric::SAMPLES, Metric::COUNT),
            Metric::new(Metric::CPU, Metric::NANOSECONDS),
            Metric::new(Metric::WALL, Metric::NANOSECONDS),
        ];
        if !settings.cpu_time {
            profile.metrics.remove(1);
            profile.samples.remove_column(1);
        }
        profile.default_metric = 1;
        if let Some((counts, column)) = allocations.zip(allocated) {
            counts.add_column(&mut profile, column);
            profile.default_metric += usize::from(!settings.cpu_time);
        }
        census.iter().for_each(|census| allocations::add_census(&mut profile, census));
        profile.window = window;
        profile.stats.requested_hz = settings.frequency_hz;
        profile.stats.gvl_waits_are_measured = settings.waits_are_measured;
        profile
    }

    pub fn heap_bytes(&self) -> usize {
        self.profile.heap_bytes() + self.own_bytes() + self.allocations.as_ref().map_or(0, Allocations::heap_bytes)
    }

    fn own_bytes(&self) -> usize {
        const TOTALS_ENTRY_BYTES: usize = 64;
        self.accounts.heap_bytes() + self.parts.heap_bytes() + self.totals.len() * TOTALS_ENTRY_BYTES
    }

    fn has_room(&self) -> bool {
        self.heap_bytes() < self.settings.max_memory
    }

    /// The timeline is given up first, while there is still room for stacks and totals.
    fn has_room_for_timeline(&self) -> bool {
        self.settings.timeline && self.heap_bytes() < self.settings.max_memory / 2
    }
}
