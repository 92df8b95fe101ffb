//! The part of a profile that has certain labels and threads.

use foldhash::{HashMap, HashSet};

use super::copy::{Copier, Target};
use super::diff::mark_as_difference;
use crate::footprint::header_bytes;
use crate::model::{Profile, Sample, SampleKey, Span, Stats};
use crate::task;

#[derive(Clone, Debug, Default)]
pub struct Filter {
    /// Each label's name, and the values that it may have. `None` accepts a sample without that label.
    pub labels: Vec<(String, HashSet<Option<String>>)>,
    /// Indexes into `Profile::threads`; `None` is all of them.
    pub threads: Option<HashSet<u32>>,
}

impl Filter {
    fn has_thread(&self, thread: u32) -> bool {
        self.threads.as_ref().is_none_or(|threads| threads.contains(&thread))
    }

    fn accepts(&self, profile: &Profile, key: SampleKey) -> bool {
        let labels = profile.labels_of(key);
        task::claim(2 * size_of::<(SampleKey, bool)>());
        task::step(labels.len());
        let allows = |(name, choices): &(String, HashSet<Option<String>>)| {
            // pprof lets a label have several values.
            let mut values = labels.iter().filter(|label| label.0 == name).peekable();
            (values.peek().is_none() && choices.contains(&None))
                || values.any(|(_, value)| choices.contains(&Some(value.to_string())))
        };
        self.has_thread(key.thread) && self.labels.iter().all(allows)
    }
}

/// The window and the stats stay those of the whole recording, so what cannot be shared out is dropped.
pub fn filter(profile: &Profile, filter: &Filter) -> Profile {
    task::claim(header_bytes(profile));
    let mut target = Target::new(Profile {
        metrics: profile.metrics.clone(),
        default_metric: profile.default_metric,
        event_formats: profile.event_formats.clone(),
        window: profile.window,
        stats: Stats { preempted_ns: None, process_memory: None, ..profile.stats.clone() },
        pid: profile.pid,
        metadata: profile.metadata.clone(),
        ..Profile::default()
    });
    let (mut copier, mut verdicts) = (Copier::new(profile), HashMap::default());
    task::claim(size_of::<(u64, bool)>() * profile.samples.len());
    let mut moments = vec![Vec::new(); profile.threads.len()];
    for sample in profile.samples.iter() {
        let context = sample.key.without_stack();
        let kept = *verdicts.entry(context).or_insert_with(|| filter.accepts(profile, context));
        if kept {
            let key = copier.key(&mut target, sample.key);
            target.profile.samples.push(Sample { key, ..sample });
        }
        moments[sample.key.thread as usize].extend(sample.time_ns.map(|time_ns| (time_ns, kept)));
    }

    moments.iter_mut().for_each(|moments| moments.sort());
    for span in profile.spans.iter().filter(|span| filter.has_thread(span.thread)) {
        if filter.labels.is_empty() || is_in_kept_time(span, &moments[span.thread as usize]) {
            let span = copier.span(&mut target, span);
            target.profile.spans.push(span);
        }
    }
    if profile.is_difference() {
        mark_as_difference(&mut target);
    }
    target.finish()
}

/// A span has no labels of its own, so it goes with the sample that covers its middle.
fn is_in_kept_time(span: &Span, moments: &[(u64, bool)]) -> bool {
    let middle_ns = span.start_ns.saturating_add(span.duration_ns / 2);
    let covering = moments.partition_point(|&(end_ns, _)| end_ns < middle_ns);
    moments.get(covering).or(moments.last()).is_some_and(|&(_, kept)| kept)
}
