//! Parts of many profiles, added up one at a time so that only the sum stays in memory. Times and spans are dropped.

use foldhash::HashMap;

use super::copy::{Copier, Target};
use super::merge::{columns_of, joint_header, joint_window};
use crate::model::{LabelSetId, Profile, Sample, SampleKey, Samples, StackId, Stats};

#[derive(Default)]
pub struct Sum {
    target: Option<Target>,
    rows: HashMap<SampleKey, usize>,
    /// Of each profile: all but its stacks, requests and metadata, with its totals as one sample.
    headers: Vec<Profile>,
}

impl Sum {
    /// Adds the samples whose labels are accepted.
    pub fn add(&mut self, profile: &Profile, accepts: impl Fn(&[(String, String)]) -> bool) {
        self.headers.push(header_of(profile));
        let first = || Target::new(Profile { metrics: profile.metrics.clone(), ..Profile::default() });
        let (target, mut copier) = (self.target.get_or_insert_with(first), Copier::new(profile));
        let column_of = |metric| columns_of(profile, std::slice::from_ref(metric)).pop();
        let columns: Vec<Option<usize>> = target.profile.metrics.iter().map(column_of).collect();
        let (is_accepted, zeros) = (profile.label_sets.iter().map(accepts).collect::<Vec<_>>(), vec![0; columns.len()]);
        for sample in profile.samples.iter().filter(|sample| is_accepted[sample.key.labels.0 as usize]) {
            let key = copier.key(target, sample.key);
            let samples = &mut target.profile.samples;
            let row = *self.rows.entry(key).or_insert_with(|| {
                samples.push(Sample { key, time_ns: None, values: &zeros });
                samples.len() - 1
            });
            for (sum, column) in samples.values_mut(row).iter_mut().zip(&columns) {
                *sum = sum.saturating_add(column.map_or(0, |column| sample.values[column]));
            }
        }
    }

    pub fn heap_bytes(&self) -> usize {
        let rows_bytes = self.rows.len() * size_of::<(SampleKey, usize)>();
        rows_bytes + self.target.as_ref().map_or(0, |target| target.profile.heap_bytes())
    }

    /// Has the metrics that all of the profiles had. `None` if there are none.
    pub fn finish(self) -> Option<Profile> {
        let (mut sum, headers) = (self.target?.finish(), self.headers.iter().collect::<Vec<_>>());
        let header = joint_header(headers[0], &headers[1..]).ok()?;
        for column in (0..sum.metrics.len()).rev().filter(|&column| !header.metrics.contains(&sum.metrics[column])) {
            sum.samples.remove_column(column);
        }
        let Profile { stacks, label_sets, threads, samples, .. } = sum;
        Some(Profile { stacks, label_sets, threads, samples, window: joint_window(&headers), ..header })
    }
}

fn header_of(profile: &Profile) -> Profile {
    let total = |metric| profile.total(metric).try_into().unwrap_or(i64::MAX);
    let (mut samples, values) =
        (Samples::new(profile.metrics.len()), Vec::from_iter((0..profile.metrics.len()).map(total)));
    let key = SampleKey { stack: StackId::EMPTY, thread: 0, labels: LabelSetId::default(), state: None };
    samples.push(Sample { key, time_ns: None, values: &values });
    let (metrics, stats) = (profile.metrics.clone(), Stats { requests: None, ..profile.stats.clone() });
    let Profile { default_metric, window, pid, .. } = *profile;
    Profile { metrics, default_metric, samples, window, stats, pid, ..Profile::default() }
}
