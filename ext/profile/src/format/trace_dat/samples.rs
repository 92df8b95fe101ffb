//! Samples as `ruby_sample`, and as `ruby_gvl_wait` for those in the GVL's queue.

use std::io;

use foldhash::HashMap;

use super::file::Plan;
use super::formats::{Type, describe};
use crate::Interner;
use crate::footprint::escaped_bytes;
use crate::model::{EventFormat, FieldValue, Metric, Profile, Sample, SampleKey, StackId, State};
use crate::task;
use crate::wording::printable;

/// A longer stack loses its outer frames: each event carries its own.
const STACK_BYTES: usize = 1024;
const TEXTS: [&str; 5] = ["state", "function", "line", "labels", "stack"];
const CPU_KNOWN: &str = "cpu_known";
const MOST_METRICS: usize = 16;
const MOST_ENCODED_BYTES: usize = 512 << 10;

pub struct SampleEncoder<'a> {
    profile: &'a Profile,
    sample: EventFormat,
    gvl_wait: EventFormat,
    /// The columns that have fields.
    metrics: Vec<usize>,
    functions: Vec<String>,
    /// By frame.
    lines: Vec<String>,
    labels: Vec<String>,
    stack: (StackId, String),
    /// Samples with one key differ only in their numbers.
    encoded: HashMap<SampleKey, Vec<u8>>,
    encoded_bytes: usize,
}

/// `cpu_ns` for the CPU time. `None` for a name that a field cannot have.
fn field_name(metric: &Metric) -> Option<String> {
    let name =
        metric.name.replace(['-', '.', ':', ' '], "_") + if metric.unit == Metric::NANOSECONDS { "_ns" } else { "" };
    let is_word = name.starts_with(|c: char| c.is_ascii_alphabetic())
        && name.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'_');
    (is_word && !TEXTS.contains(&name.as_str()) && name != CPU_KNOWN && !name.starts_with("common_")).then_some(name)
}

pub fn pairs<'a>(labels: impl Iterator<Item = &'a (String, String)>) -> String {
    let labels = labels.inspect(|(name, value)| task::step((name.len() + value.len()) / 8));
    printable(&labels.map(|(name, value)| format!("{name}={value}")).collect::<Vec<_>>().join(" "))
}

impl<'a> SampleEncoder<'a> {
    pub fn new(profile: &'a Profile, plan: &mut Plan) -> io::Result<Self> {
        let mut names = Interner::default();
        let has_field = |&column: &usize| field_name(&profile.metrics[column]).is_some_and(|name| names.insert(name));
        let metrics = (0..profile.metrics.len()).filter(has_field).take(MOST_METRICS).collect();
        let mut fields: Vec<_> = names.iter().map(|name| (name.as_str(), Type::Long)).collect();
        fields.push((CPU_KNOWN, Type::Int));
        fields.extend(TEXTS.map(|name| (name, Type::Text)));
        let values: String = names.iter().map(|name| format!("{name}={{{name}}} ")).collect();
        let print = format!("{{state}} {{function}} ({{line}}) {values}[{{labels}}] stack: {{stack}}");
        let mut declare = |name| plan.add_format(&describe("ruby", name, &fields, &print)?);

        let functions = profile.stacks.functions();
        let line = |function: usize, number: Option<u32>| match (&functions[function].file, number) {
            (Some(file), Some(number)) => format!("{}:{number}", printable(file)),
            (file, _) => printable(file.as_deref().unwrap_or("")),
        };
        let files = profile.stacks.frames().iter().filter_map(|frame| functions[frame.function as usize].file.as_ref());
        let names = functions.iter().map(|function| &function.name);
        files.chain(names).for_each(|text| task::claim(task::BLOCK_BYTES + escaped_bytes(text)));
        Ok(Self {
            profile,
            sample: declare("ruby_sample")?,
            gvl_wait: declare("ruby_gvl_wait")?,
            metrics,
            functions: functions.iter().map(|function| printable(&function.name)).collect(),
            lines: profile.stacks.frames().iter().map(|frame| line(frame.function as usize, frame.line)).collect(),
            labels: profile.label_sets.iter().map(|labels| pairs(labels.iter())).collect(),
            stack: (StackId::EMPTY, String::new()),
            encoded: HashMap::default(),
            encoded_bytes: 0,
        })
    }

    pub fn encode(&mut self, sample: Sample<'_>, tid: u32, is_cpu_known: bool, event: &mut Vec<u8>) {
        let (stacks, key) = (&self.profile.stacks, sample.key);
        if let Some(earlier) = self.encoded.get(&key) {
            event.clone_from(earlier);
            return self.format_of(key).fill(self.numbers(sample, is_cpu_known), event);
        }
        self.spell(key.stack);
        let texts = [
            key.state.map_or("", State::name),
            stacks.walk(key.stack).next().map_or("", |leaf| &self.functions[stacks.frame(leaf).function as usize]),
            stacks
                .walk(key.stack)
                .map(|frame| self.lines[frame as usize].as_str())
                .find(|line| !line.is_empty())
                .unwrap_or(""),
            &self.labels[key.labels.0 as usize],
            &self.stack.1,
        ];
        self.format_of(key).encode(tid, self.numbers(sample, is_cpu_known).chain(texts.map(FieldValue::from)), event);
        if self.encoded_bytes < MOST_ENCODED_BYTES {
            self.encoded_bytes += event.len();
            self.encoded.insert(key, event.clone());
        }
    }

    fn format_of(&self, key: SampleKey) -> &EventFormat {
        if key.state == Some(State::GvlWait) { &self.gvl_wait } else { &self.sample }
    }

    fn numbers<'v>(&self, sample: Sample<'_>, is_cpu_known: bool) -> impl Iterator<Item = FieldValue<'v>> {
        self.metrics
            .iter()
            .map(move |&column| sample.values[column])
            .chain([is_cpu_known.into()])
            .map(FieldValue::Number)
    }

    /// The leaf first.
    fn spell(&mut self, stack: StackId) {
        let (spelled, text) = &mut self.stack;
        if std::mem::replace(spelled, stack) == stack {
            return;
        }
        text.clear();
        for frame in self.profile.stacks.walk(stack) {
            let name = &self.functions[self.profile.stacks.frame(frame).function as usize];
            text.push_str(if text.is_empty() { "" } else { " < " });
            if text.len() + name.len() > STACK_BYTES {
                return text.push_str("...");
            }
            text.push_str(name);
        }
    }
}
