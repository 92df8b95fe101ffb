//! The samples that are kept, and the profile that they make.

use std::sync::Arc;

use stackprof_profile::model::{Metric, Profile, Sample, SampleKey, Samples, Span, State, Thread};
use stackprof_profile::{Interner, OrderedMap};

use super::processes::Process;
use super::raw_stacks::{Naming, RawStack};
use crate::Tid;

/// Later samples are only summed.
const MOST_TIMED: usize = 2_000_000;
/// Later threads share a row with those of their name.
const MOST_ROWS: usize = 10_000;
const CALL_SPAN: &str = "call";

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
struct Row {
    /// The process's and the thread's.
    ids: Option<(Tid, Tid)>,
    names: Option<(Arc<str>, Arc<str>)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Key {
    pub stack: RawStack,
    pub row: u32,
    /// Only slow calls have one.
    pub state: Option<State>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Weight {
    pub samples: i64,
    /// In the event's unit.
    pub amount: i64,
}

#[derive(Default)]
pub(super) struct Tally {
    rows: Interner<Row>,
    timed: Vec<(Key, Weight, u64)>,
    summed: OrderedMap<Key, Weight>,
    /// A name, a row, a start and a duration.
    calls: Vec<(Arc<str>, u32, u64, u64)>,
    /// How many samples lost their time.
    pub untimed: u64,
}

impl Tally {
    pub fn row(&mut self, process: &mut Process, tid: Tid) -> u32 {
        let (ids, process_name) = ((process.pid, tid), process.name.clone());
        let thread = process.thread(tid);
        *thread.row.get_or_insert_with(|| {
            let ids = (self.rows.len() < MOST_ROWS).then_some(ids);
            self.rows.insert_full(Row { ids, names: Some((process_name, thread.name.clone())) }).0 as u32
        })
    }

    /// For what belongs to no one thread.
    pub fn shared_row(&mut self) -> u32 {
        self.rows.insert_full(Row::default()).0 as u32
    }

    pub fn add(&mut self, key: Key, weight: Weight, time_ns: Option<u64>) {
        match time_ns {
            Some(time_ns) if self.timed.len() < MOST_TIMED => self.timed.push((key, weight, time_ns)),
            _ => {
                let sum = self.summed.entry(key).or_default();
                (sum.samples, sum.amount) = (sum.samples + weight.samples, sum.amount.saturating_add(weight.amount));
                self.untimed += weight.samples as u64;
            }
        }
    }

    pub fn add_call(&mut self, name: Arc<str>, row: u32, start_ns: u64, duration_ns: u64) {
        if self.timed.len() < MOST_TIMED {
            self.calls.push((name, row, start_ns, duration_ns));
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = (Key, Weight, Option<u64>)> {
        let timed = self.timed.iter().map(|&(key, weight, time_ns)| (key, weight, Some(time_ns)));
        timed.chain(self.summed.iter().map(|(&key, &weight)| (key, weight, None)))
    }

    /// With `has_waits`, the metric is CPU time, and wall time comes after it.
    pub fn profile(&self, mut naming: Naming<'_>, metric: Metric, has_waits: bool) -> Profile {
        let mut metrics = vec![Metric::new(Metric::SAMPLES, Metric::COUNT), metric];
        metrics.extend(has_waits.then(|| Metric::new(Metric::WALL, Metric::NANOSECONDS)));
        let width = metrics.len();
        let mut profile =
            Profile { metrics, default_metric: width - 1, samples: Samples::new(width), ..Profile::default() };
        let mut labels = Vec::with_capacity(self.rows.len());
        for Row { ids, names } in &self.rows {
            let tid = ids.map(|(_, tid)| tid as u32);
            profile.threads.push(Thread { tid, name: names.as_ref().map(|(_, thread)| thread.to_string()) });
            let process = names.iter().map(|(process, _)| ("process".into(), process.to_string()));
            let pairs: Vec<_> = process.chain(ids.map(|(pid, _)| ("pid".into(), pid.to_string()))).collect();
            labels.push(profile.label_sets.intern(&pairs));
        }
        for (Key { stack, row, state }, Weight { samples, amount }, time_ns) in self.iter() {
            let stack = naming.stack(stack, &mut profile.stacks);
            let key = SampleKey { stack, thread: row, labels: labels[row as usize], state };
            let on_cpu = if state.is_none_or(State::is_on_cpu) { amount } else { 0 };
            profile.samples.push(Sample { key, time_ns, values: &[samples, on_cpu, amount][..width] });
        }
        for &(ref name, thread, start_ns, duration_ns) in &self.calls {
            let attributes = profile.label_sets.intern(&[("name".into(), name.to_string())]);
            profile.spans.push(Span { kind: CALL_SPAN.into(), thread, start_ns, duration_ns, attributes });
        }
        profile
    }
}
