//! A window cut to fit Pyroscope's default limits. There each set of labels is a series, and each upload one metric.

use foldhash::{HashMap, HashSet};

use super::copy::{Copier, Target};
use crate::model::{Function, LabelSet, Metric, Profile, STATE_LABEL, Sample, SampleKey, StackId, Stats, Thread};
use crate::{Interner, OrderedMap};

const FAMILIES: [&[&str]; 3] = [&[Metric::CPU], &[Metric::WALL], &["alloc_objects", "inuse_objects", "inuse_space"]];
const MOST_SAMPLES: usize = 16_000;
/// The server's rate limit never admits more than 2 MiB at once, and a part ends with the sample that passes this.
const MOST_BYTES: usize = 3 << 19;
const MILLISECOND_NS: i64 = 1_000_000;
/// A series may have 30, of which the server adds up to 8.
const MOST_LABELS: usize = 22;
const LONGEST_NAME: usize = 1024;
const LONGEST_VALUE: usize = 2048;
/// Of one label in one window, so that an id in a label cannot use up the tenant's series.
const MOST_VALUES: usize = 200;
const OTHER_VALUES: &str = "(other)";
/// Stored with the sample, not as a series.
const SPAN_LABEL: &str = "span_id";
const CLASS_LABEL: &str = "allocation_class";

type Sums = OrderedMap<(StackId, usize), Vec<i64>>;

/// `taken` has the names of the labels that the upload's address gives. Threads are added together.
pub fn split_into_series(profile: &Profile, taken: &[String], seed: u64) -> Vec<Profile> {
    let (mut series, mut parts) = (Series { taken, ..Series::default() }, Vec::new());
    for family in FAMILIES {
        let columns: Vec<_> = family.iter().filter_map(|name| profile.metric_index(name)).collect();
        let mut sums = Sums::default();
        for sample in profile.samples.iter().filter(|it| columns.iter().any(|&column| it.values[column] != 0)) {
            let key = (sample.key.stack, series.index_of(profile, sample.key.without_stack()));
            let sums = sums.entry(key).or_insert_with(|| vec![0; columns.len()]);
            sums.iter_mut().zip(&columns).for_each(|(sum, &column)| *sum = sum.saturating_add(sample.values[column]));
        }
        let (mut rest, first) = (sums.into_iter().peekable(), parts.len());
        while rest.peek().is_some() {
            parts.push(next_part(profile, &columns, &series, &mut rest));
        }
        spread_over_window(&mut parts[first..], seed);
    }
    parts
}

/// The server keeps one profile for each series and millisecond. So each part needs its own, and so does each worker of a
/// server, although their windows begin together.
fn spread_over_window(parts: &mut [Profile], seed: u64) {
    let window_ms = parts.first().and_then(|part| part.window.duration_ns).unwrap_or(0) as i64 / MILLISECOND_NS;
    let first_ms = fastrand::Rng::with_seed(seed).i64(0..=(window_ms - parts.len() as i64).max(0));
    for (part, ms) in parts.iter_mut().zip(first_ms..) {
        part.window.start_unix_ns =
            part.window.start_unix_ns.map(|start_ns| start_ns.saturating_add(ms * MILLISECOND_NS));
    }
}

fn next_part(
    profile: &Profile,
    columns: &[usize],
    series: &Series<'_>,
    rest: &mut impl Iterator<Item = ((StackId, usize), Vec<i64>)>,
) -> Profile {
    let mut target = Target::new(Profile {
        metrics: columns.iter().map(|&column| profile.metrics[column].clone()).collect(),
        window: profile.window,
        stats: Stats { requested_hz: profile.stats.requested_hz, ..Stats::default() },
        ..Profile::default()
    });
    let (mut copier, thread, mut sample_bytes) = (Copier::new(profile), target.thread(Thread::default()), 0);
    for ((stack, index), values) in rest.take(MOST_SAMPLES) {
        let (labels, class) = &series.all[index];
        let mut stack = copier.stack(&mut target, stack);
        let part = &mut target.profile;
        if let Some(class) = class {
            let function = part.stacks.intern_named(&Function::synthetic(&format!("(new {class})")));
            stack = part.stacks.push_call(stack, function, None);
        }
        let key = SampleKey { stack, thread, labels: part.label_sets.intern(labels), state: None };
        part.samples.push(Sample { key, time_ns: None, values: &values });
        // At most what pprof takes. Names and frames take more in memory than there.
        sample_bytes += 3 * part.stacks.walk(stack).count() + 12 * labels.len() + 48;
        if sample_bytes + part.stacks.heap_bytes() + part.label_sets.heap_bytes() > MOST_BYTES {
            break;
        }
    }
    target.finish()
}

#[derive(Default)]
struct Series<'a> {
    taken: &'a [String],
    /// Labels, and the class that was allocated, which becomes a frame because there are so many.
    all: Interner<(LabelSet, Option<String>)>,
    by_context: HashMap<SampleKey, usize>,
    values: HashMap<String, HashSet<String>>,
}

impl Series<'_> {
    fn index_of(&mut self, profile: &Profile, context: SampleKey) -> usize {
        if let Some(&index) = self.by_context.get(&context) {
            return index;
        }
        let mut labels: LabelSet = context.state.iter().map(|it| (STATE_LABEL.into(), it.name().into())).collect();
        let mut class = None;
        for (name, value) in profile.label_sets.get(context.labels).iter().filter(|label| !label.1.is_empty()) {
            let name = allowed_name(name);
            let is_free = !self.taken.contains(&name) && labels.iter().all(|label| label.0 != name);
            if name == CLASS_LABEL {
                class = Some(value.clone());
            } else if is_free && labels.len() + self.taken.len() < MOST_LABELS {
                let value = self.allowed_value(&name, value);
                labels.push((name, value));
            }
        }
        let index = self.all.insert_full((labels, class)).0;
        self.by_context.insert(context, index);
        index
    }

    fn allowed_value(&mut self, name: &str, value: &str) -> String {
        let end = (0..=LONGEST_VALUE.min(value.len())).rev().find(|&end| value.is_char_boundary(end));
        let (value, seen) = (&value[..end.unwrap_or(0)], self.values.entry(name.into()).or_default());
        if seen.len() < MOST_VALUES {
            seen.insert(value.into());
        }
        if name == SPAN_LABEL || seen.contains(value) { value } else { OTHER_VALUES }.into()
    }
}

/// As in Prometheus. Names that start with two underscores are the server's.
fn allowed_name(name: &str) -> String {
    let name: String = name.chars().map(|c| if c.is_ascii_alphanumeric() { c } else { '_' }).collect();
    let prefix = if name.starts_with("__") || name.starts_with(|c: char| c.is_ascii_digit()) { "label_" } else { "" };
    prefix.chars().chain(name.chars()).take(LONGEST_NAME).collect()
}
