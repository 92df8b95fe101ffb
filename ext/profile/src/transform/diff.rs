//! One profile less another, as pprof has it: the baseline's samples are negated, and carry `BASELINE_LABEL`.

use foldhash::HashMap;

use super::copy::{Copier, Target};
use super::merge::{Mismatch, columns_of, joint_header};
use crate::OrderedMap;
use crate::model::{BASELINE_LABEL, Function, LabelSet, Metric, Profile, Sample, SampleKey, StackId, Thread};
use crate::reading::memory_change_in_words;
use crate::task;

/// Two runs differ in thread ids and times, and two revisions in folders and lines, so a difference has none of these.
/// Only two heaps keep their lines: they are of one process, and the line is what names a leak.
pub fn diff(profile: &Profile, baseline: &Profile) -> Result<Profile, Mismatch> {
    if profile.is_difference() || baseline.is_difference() {
        return Err(Mismatch::Difference);
    }
    let mut target = Target::new(joint_header(profile, &[baseline])?);
    target.profile.stats.notes.extend(memory_change_in_words(baseline, profile));
    (target.profile.stats.process_memory, target.profile.stats.requests) = (None, None);
    let mut counterparts = Counterparts::default();
    profile.stacks.functions().iter().for_each(|function| counterparts.add(function));
    add_side(&mut target, profile, profile.stacks.functions().iter().collect(), false);
    add_side(&mut target, baseline, baseline.stacks.functions().iter().map(|old| counterparts.of(old)).collect(), true);
    mark_as_difference(&mut target);
    Ok(target.finish())
}

/// Keeps a difference one when its baseline is empty.
pub(super) fn mark_as_difference(target: &mut Target) {
    if !target.profile.is_difference() {
        let labels = target.profile.label_sets.intern(&as_baseline(&[]));
        let key = SampleKey { stack: StackId::EMPTY, thread: target.thread(Thread::default()), labels, state: None };
        let values = vec![0; target.profile.metrics.len()];
        target.profile.samples.push(Sample { key, time_ns: None, values: &values });
    }
}

fn as_baseline(labels: &[(String, String)]) -> LabelSet {
    [labels, &[(BASELINE_LABEL.into(), "true".into())]].concat()
}

fn add_side<'a>(target: &mut Target, side: &'a Profile, functions: Vec<&'a Function>, is_baseline: bool) {
    let mut copier = Copier::with_stand_ins(side, functions, target.profile.metrics.iter().any(Metric::is_level));
    let columns = columns_of(side, &target.profile.metrics);
    let threads: Vec<_> = side.threads.iter().map(|own| target.thread(Thread { tid: None, ..own.clone() })).collect();
    let mut labels = HashMap::default();

    let no_sums = || {
        task::claim(2 * size_of::<(SampleKey, Vec<i64>)>() + size_of::<i64>() * columns.len());
        vec![0; columns.len()]
    };
    let mut sums = OrderedMap::<SampleKey, Vec<i64>>::default();
    for Sample { key, values, .. } in side.samples.iter() {
        let labels = *labels.entry(key.labels).or_insert_with(|| {
            let (own, label_sets) = (side.label_sets.get(key.labels), &mut target.profile.label_sets);
            if is_baseline { label_sets.intern(&as_baseline(own)) } else { label_sets.intern(own) }
        });
        let key =
            SampleKey { stack: copier.stack(target, key.stack), thread: threads[key.thread as usize], labels, ..key };
        for (sum, &column) in sums.entry(key).or_insert_with(no_sums).iter_mut().zip(&columns) {
            *sum = if is_baseline { sum.saturating_sub(values[column]) } else { sum.saturating_add(values[column]) };
        }
    }
    sums.iter().for_each(|(&key, values)| target.profile.samples.push(Sample { key, time_ns: None, values }));
}

/// Finds what a function of the baseline is in the newer profile, though its file or its definition has moved.
#[derive(Default)]
struct Counterparts<'a> {
    unmoved: foldhash::HashSet<&'a Function>,
    by_path: HashMap<(&'a str, Option<&'a str>), &'a Function>,
    by_file_name: HashMap<(&'a str, Option<&'a str>), &'a Function>,
}

impl<'a> Counterparts<'a> {
    fn add(&mut self, function: &'a Function) {
        task::claim(4 * size_of::<((&str, Option<&str>), &Function)>());
        self.unmoved.insert(function);
        self.by_path.entry((&function.name, function.file.as_deref())).or_insert(function);
        self.by_file_name.entry((&function.name, file_name(function))).or_insert(function);
    }

    fn of(&self, old: &'a Function) -> &'a Function {
        (self.unmoved.get(old))
            .or_else(|| self.by_path.get(&(old.name.as_str(), old.file.as_deref())))
            .or_else(|| self.by_file_name.get(&(old.name.as_str(), file_name(old))))
            .map_or(old, |&new| new)
    }
}

fn file_name(function: &Function) -> Option<&str> {
    function.file.as_deref()?.rsplit('/').next()
}
