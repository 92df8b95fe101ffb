//! The profile: the one value that every source produces and every format consumes.

mod event_format;
mod kernel;
mod labels;
mod origin;
mod requests;
mod samples;
mod stacks;
mod text;
mod validate;

use std::collections::BTreeMap;

use crate::{Interner, OrderedMap, task};
pub use event_format::{COMMON_BYTES, EventFormat, FieldValue, MAX_EVENT_BYTES};
pub use kernel::{KERNEL_SPAN, SCHEDULER_SPAN, Turn, kernel_attributes};
pub use labels::{
    BASELINE_LABEL, LabelSet, LabelSetId, LabelSets, STATE_LABEL, State, THREAD_ID_LABEL, THREAD_NAME_LABEL,
};
pub use origin::{Origin, short_path};
pub use requests::Requests;
pub use samples::{Sample, SampleKey, Samples};
pub use stacks::{Address, Binary, Frame, FrameId, Function, FunctionId, Preorder, StackId, Stacks};
pub use text::lossless_text;
pub use validate::Invalid;

#[derive(Clone, Debug, Default)]
pub struct Profile {
    pub metrics: Vec<Metric>,
    /// Index into `metrics`.
    pub default_metric: usize,
    pub stacks: Stacks<Function>,
    pub label_sets: LabelSets,
    pub threads: Vec<Thread>,
    pub samples: Samples,
    pub spans: Vec<Span>,
    /// Of the tracepoints among the spans.
    pub event_formats: Vec<EventFormat>,
    pub window: Window,
    pub stats: Stats,
    pub pid: Option<u32>,
    pub metadata: serde_json::Map<String, serde_json::Value>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Metric {
    pub name: String,
    pub unit: String,
}

impl Metric {
    pub const SAMPLES: &str = "samples";
    pub const CPU: &str = "cpu";
    pub const WALL: &str = "wall";
    pub const COUNT: &str = "count";
    pub const BYTES: &str = "bytes";
    pub const NANOSECONDS: &str = "nanoseconds";

    pub fn new(name: &str, unit: &str) -> Self {
        Self { name: name.into(), unit: unit.into() }
    }

    /// Whether the metric is how much there is at one moment, and not a sum over time.
    pub fn is_level(&self) -> bool {
        self.name.starts_with("inuse_")
    }

    /// `None` unless it is a time.
    pub fn nanoseconds_each(&self) -> Option<i64> {
        let units = [Self::NANOSECONDS, "microseconds", "milliseconds", "seconds"];
        units.into_iter().zip(0..).find(|&(unit, _)| unit == self.unit).map(|(_, power)| 1000i64.pow(power))
    }
}

/// A sum in a difference. Any other profile has nothing before.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Sides {
    pub before: i128,
    pub after: i128,
}

impl Sides {
    pub fn add(&mut self, value: i64, is_baseline: bool) {
        if is_baseline { self.before -= i128::from(value) } else { self.after += i128::from(value) }
    }
}

/// Index into `Profile::threads`.
pub type ThreadId = u32;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Thread {
    /// The kernel's id. A row that stands for a group of threads has none.
    pub tid: Option<u32>,
    pub name: Option<String>,
}

impl Thread {
    pub fn caption(&self) -> String {
        self.name.clone().unwrap_or_else(|| self.tid.map_or("(no thread)".into(), |tid| format!("thread {tid}")))
    }
}

/// An interval on one thread's timeline.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Span {
    pub kind: String,
    pub thread: ThreadId,
    /// CLOCK_MONOTONIC.
    pub start_ns: u64,
    pub duration_ns: u64,
    pub attributes: LabelSetId,
}

impl Span {
    pub fn signed_duration_ns(&self) -> i64 {
        self.duration_ns.try_into().unwrap_or(i64::MAX)
    }
}

/// When the profile was taken. The two starts name one instant, which anchors monotonic times to the calendar.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Window {
    pub start_monotonic_ns: u64,
    pub start_unix_ns: Option<i64>,
    pub duration_ns: Option<u64>,
}

impl Window {
    pub fn unix_ns(&self, monotonic_ns: u64) -> Option<i64> {
        self.start_unix_ns?.checked_add(self.offset_ns(monotonic_ns))
    }

    /// From the start.
    pub fn offset_ns(&self, monotonic_ns: u64) -> i64 {
        monotonic_ns.wrapping_sub(self.start_monotonic_ns) as i64
    }
}

/// How well the recording went. `None` is "not known".
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Stats {
    pub requested_hz: Option<f64>,
    /// On-CPU samples per second of CPU time.
    pub reached_hz: Option<f64>,
    pub overhead_ns: Option<u64>,
    /// How long a call was runnable without a CPU.
    pub preempted_ns: Option<u64>,
    /// Ruby reported the waits for the GVL, so none is hidden among the blocked samples.
    pub gvl_waits_are_measured: bool,
    /// How many records lost their detail, by reason.
    pub lost: BTreeMap<String, u64>,
    /// What the profile does not cover, in sentences.
    pub notes: Vec<String>,
    /// When the live objects were measured.
    pub process_memory: Option<ProcessMemory>,
    /// The requests and jobs that ended, by endpoint.
    pub requests: Option<BTreeMap<String, Requests>>,
}

/// A process's memory, in bytes.
#[derive(Clone, Copy, PartialEq, Eq, prost::Message)]
pub struct ProcessMemory {
    #[prost(uint64, optional, tag = "1")]
    pub rss: Option<u64>,
    /// All of Ruby's objects, with what they own.
    #[prost(uint64, tag = "2")]
    pub heap: u64,
}

impl Profile {
    pub fn metric_index(&self, name: &str) -> Option<usize> {
        self.metrics.iter().position(|metric| metric.name == name)
    }

    /// Wider than a value, so that no file can overflow it.
    pub fn total(&self, metric: usize) -> i128 {
        self.samples.iter().map(|sample| i128::from(sample.values[metric])).sum()
    }

    /// The sums of the samples that `counts` accepts.
    pub fn sides(&self, metric: usize, counts: impl Fn(SampleKey) -> bool) -> Sides {
        let (mut sides, is_baseline) = (Sides::default(), self.label_sets.baseline_marks().collect::<Vec<_>>());
        for sample in self.samples.iter().filter(|sample| counts(sample.key)) {
            sides.add(sample.values[metric], is_baseline[sample.key.labels.0 as usize]);
        }
        sides
    }

    /// The span's `name` attribute, or else its kind.
    pub fn caption_of<'a>(&'a self, span: &'a Span) -> &'a str {
        self.attribute_of(span, "name").unwrap_or(&span.kind)
    }

    pub fn attribute_of(&self, span: &Span, name: &str) -> Option<&str> {
        self.label_sets.get(span.attributes).iter().find(|(own, _)| own == name).map(|(_, value)| value.as_str())
    }

    /// Whether it is one profile less another.
    pub fn is_difference(&self) -> bool {
        self.label_sets.baseline_marks().any(|marked| marked)
    }

    /// Every value that each label has on some sample, in the order of their first use.
    pub fn label_values(&self) -> OrderedMap<&str, Interner<std::borrow::Cow<'_, str>>> {
        /// A value in its set, or a set for it, and the context that has it.
        const LABEL_VALUE_BYTES: usize = 256;
        let contexts: Interner<_> = self.samples.iter().map(|sample| sample.key.without_stack()).collect();
        let mut values = OrderedMap::<_, Interner<_>>::default();
        for (name, value) in contexts.into_iter().flat_map(|key| self.labels_of(key)) {
            task::step(1 + value.len() / 8);
            let is_new = values.entry(name).or_default().insert(value);
            task::claim(usize::from(is_new) * LABEL_VALUE_BYTES);
        }
        values
    }

    /// A sample's labels as formats show them: thread, state, then the user's own.
    pub fn labels_of(&self, key: SampleKey) -> Vec<(&str, std::borrow::Cow<'_, str>)> {
        let thread = &self.threads[key.thread as usize];
        let built_in = [
            (THREAD_ID_LABEL, thread.tid.map(|tid| tid.to_string().into())),
            (THREAD_NAME_LABEL, thread.name.as_deref().map(Into::into)),
            (STATE_LABEL, key.state.map(|state| state.name().into())),
        ];
        let own = self.label_sets.get(key.labels).iter().map(|(name, value)| (name.as_str(), value.into()));
        built_in.into_iter().filter_map(|(name, value)| Some((name, value?))).chain(own).collect()
    }

    /// Roughly the heap that the profile holds.
    pub fn heap_bytes(&self) -> usize {
        self.stacks.heap_bytes()
            + self.label_sets.heap_bytes()
            + self.samples.heap_bytes()
            + size_of_val(self.spans.as_slice())
            + size_of_val(self.threads.as_slice())
    }
}
