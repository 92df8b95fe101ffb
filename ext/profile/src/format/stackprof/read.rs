//! A StackProf dump, raw or aggregated, to `Profile`.

use std::iter::repeat_n;

use foldhash::HashMap;
use serde_json::{Map, Value};

use super::call_graph::CallGraph;
use super::{C_FILE, marshal_in, pace};
use crate::format::limits::{check_depth, check_records, check_stacks, check_values};
use crate::format::weighted::small_number as line;
use crate::format::{ReadError, json};
use crate::model::{
    Function, FunctionId, LabelSetId, Metric, Profile, Sample, SampleKey, Samples, StackId, Thread, Window,
    lossless_text,
};
use crate::task;

const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";
/// A frame in the indexes of the reader and of the call graph.
const FRAME_BYTES: usize = 192;
const WITHOUT_RAW: &str = "This StackProf dump has no raw samples. Self values are exact; stacks are rebuilt from \
    counts of calls, so they and the totals of recursive code are estimates. Record with raw: true for true stacks.";
const WITHOUT_CALLS: &str = "This StackProf dump has no raw samples and no calls, so totals are only self values.";

pub fn is_dump(start: &[u8]) -> bool {
    is_marshal(start) || is_json(start)
}

fn is_marshal(start: &[u8]) -> bool {
    start.starts_with(b"\x04\x08")
}

fn is_json(start: &[u8]) -> bool {
    let text = start.strip_prefix(BYTE_ORDER_MARK).unwrap_or(start).trim_ascii_start();
    text.strip_prefix(b"{").is_some_and(|rest| rest.trim_ascii_start().starts_with(b"\""))
}

/// `dump` is what `parse` makes of `file`.
pub fn read(mut dump: Value, file: &[u8]) -> Result<Profile, ReadError> {
    let metadata = dump.get_mut("metadata").and_then(Value::as_object_mut).map(std::mem::take).unwrap_or_default();
    let is_result = dump["mode"].is_string() || dump["samples"].is_number();
    let Some(frames) = dump["frames"].as_object().filter(|_| is_result) else {
        return Err(ReadError::Recognized(if is_marshal(file) {
            "a Marshal dump that is not StackProf's"
        } else {
            "JSON that is not StackProf's, speedscope's or a processed profile of the Firefox Profiler"
        }));
    };
    let mut reader = Reader::new(&dump, frames);
    match dump["raw"].as_array().filter(|raw| !raw.is_empty()) {
        Some(raw) => reader.add_raw(&dump, raw)?,
        None => reader.add_aggregated(frames)?,
    }
    reader.add_missed()?;
    Ok(Profile { metadata, ..reader.profile })
}

/// What a Marshal or JSON file holds, within the limits of any other read.
pub fn plain_data(file: &[u8]) -> Result<Value, ReadError> {
    task::limit_by_input(file.len());
    parse(file)
}

pub fn parse(file: &[u8]) -> Result<Value, ReadError> {
    if is_marshal(file) {
        return marshal_in::parse(file);
    }
    check_values(file.iter().filter(|&&byte| byte == b',' || byte == b'[').count())?;
    let text = lossless_text(file.strip_prefix(BYTE_ORDER_MARK).unwrap_or(file));
    json::parse(text.trim_end_matches('\x1a'))
        .map_err(|cause| if cause.is_eof() { ReadError::Truncated } else { ReadError::Corrupt(cause.to_string()) })
}

fn count(value: &Value, what: &str) -> Result<i64, ReadError> {
    value.as_i64().filter(|&count| count >= 0).ok_or_else(|| ReadError::Corrupt(format!("{what} is not a count")))
}

fn members(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}

/// When each sample was taken, in nanoseconds. Older dumps have only the gaps.
fn times_of(dump: &Value) -> Option<Vec<u64>> {
    let numbers = |name: &str| dump[name].as_array().map(|all| all.iter().map(|it| it.as_u64()?.checked_mul(1000)));
    if let Some(times) = numbers("raw_sample_timestamps") {
        return times.collect();
    }
    let mut now = 1u64;
    numbers("raw_timestamp_deltas")?.map(|gap| now.checked_add(gap?).inspect(|&later| now = later)).collect()
}

/// Between samples, in microseconds.
fn gaps_of(dump: &Value, times_ns: &[u64]) -> Vec<i64> {
    let given = dump["raw_timestamp_deltas"].as_array().filter(|gaps| gaps.len() == times_ns.len());
    let before = times_ns.first().into_iter().chain(times_ns);
    let between = || times_ns.iter().zip(before).map(|(time, before)| (time.saturating_sub(*before) / 1000) as i64);
    given.and_then(|gaps| gaps.iter().map(Value::as_i64).collect()).unwrap_or_else(|| between().collect())
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Mode {
    Cpu,
    Wall,
    Object,
    /// Samples stand for nothing but themselves.
    Counts,
}

/// With its interval, and a note if it has none that can be used.
fn mode_of(dump: &Value) -> (Mode, i64, Option<String>) {
    let interval = dump["interval"].as_f64().map(|interval| interval as i64).filter(|&interval| interval > 0);
    let cause = match (dump["mode"].as_str(), interval) {
        (Some(Metric::CPU), Some(us)) => return (Mode::Cpu, us, None),
        (Some(Metric::WALL), Some(us)) => return (Mode::Wall, us, None),
        (Some("object"), Some(objects)) => return (Mode::Object, objects, None),
        (Some("custom"), _) => return (Mode::Counts, 1, None),
        (Some(Metric::CPU | Metric::WALL | "object"), None) => "no interval".into(),
        (Some(other), _) => format!("the unknown mode {:?}", other.chars().take(40).collect::<String>()),
        (None, _) => "no mode".into(),
    };
    (Mode::Counts, 1, Some(format!("This StackProf dump has {cause}, so its samples are only counted.")))
}

struct Reader<'a> {
    profile: Profile,
    mode: Mode,
    /// Microseconds or objects.
    interval: i64,
    /// What a sample stands for in the second metric, if there is one.
    each: i64,
    /// Signals of the timer that gave no sample, as during a long call into C.
    missed: i64,
    /// A frame's place in `functions`, by its id in the file. Ids are digests in a dump that was merged.
    places: HashMap<&'a str, usize>,
    /// The same for ids that are numbers, as they are in `raw`.
    places_by_number: HashMap<i64, usize>,
    functions: Vec<FunctionId>,
}

impl<'a> Reader<'a> {
    fn new(dump: &Value, frames: &'a Map<String, Value>) -> Self {
        let (mode, interval, note) = mode_of(dump);
        let (second, each) = match mode {
            Mode::Cpu => (Some((Metric::CPU, Metric::NANOSECONDS)), interval.saturating_mul(1000)),
            Mode::Wall => (Some((Metric::WALL, Metric::NANOSECONDS)), interval.saturating_mul(1000)),
            Mode::Object => (Some(("alloc_objects", Metric::COUNT)), interval),
            Mode::Counts => (None, 1),
        };
        let metrics = [(Metric::SAMPLES, Metric::COUNT)].into_iter().chain(second);
        let metrics: Vec<_> = metrics.map(|(name, unit)| Metric::new(name, unit)).collect();
        let mut profile = Profile {
            default_metric: metrics.len() - 1,
            samples: Samples::new(metrics.len()),
            metrics,
            threads: vec![Thread::default()],
            ..Profile::default()
        };
        profile.stats.notes.extend(note);
        profile.stats.requested_hz = matches!(mode, Mode::Cpu | Mode::Wall).then(|| 1e9 / each as f64);
        // In object mode StackProf calls the objects between two samples missed, though the samples stand for them.
        let missed = dump["missed_samples"].as_i64().filter(|&missed| missed > 0 && mode != Mode::Object);
        profile.stats.lost.extend(missed.map(|missed| ("missed_by_stackprof".into(), missed as u64)));
        let mut functions = Vec::new();
        for frame in frames.values() {
            task::claim(FRAME_BYTES);
            let name = frame["name"].as_str().filter(|name| !name.is_empty()).unwrap_or(Function::UNNAMED);
            let file = frame["file"].as_str().filter(|file| !["", C_FILE].contains(file));
            let function =
                Function { file: file.map(Into::into), line: line(&frame["line"]), ..Function::synthetic(name) };
            functions.push(profile.stacks.intern_named(&function));
        }
        let ids = || frames.keys().map(String::as_str).zip(0..);
        let places_by_number = ids().filter_map(|(id, place)| Some((id.parse().ok()?, place))).collect();
        let (missed, places) = (missed.unwrap_or(0), ids().collect());
        Self { profile, mode, interval, each, missed, places, places_by_number, functions }
    }

    fn place(&self, id: &str) -> Result<usize, ReadError> {
        self.places.get(id).copied().ok_or_else(|| ReadError::Corrupt("a sample or a call names no frame".into()))
    }

    fn place_in_raw(&self, id: &Value) -> Result<usize, ReadError> {
        match (id.as_i64().and_then(|id| self.places_by_number.get(&id)), id) {
            (Some(&place), _) => Ok(place),
            (None, Value::String(id)) => self.place(id),
            (None, Value::Number(id)) => self.place(&id.to_string()),
            (None, _) => Err(ReadError::Corrupt("a frame's id in raw is not a number".into())),
        }
    }

    /// Comes before any sample is added. `gaps_us` is empty if the dump has no times.
    fn find_pace(&mut self, gaps_us: &[i64]) {
        let pace = match self.mode {
            Mode::Cpu => pace::of_cpu(self.interval, gaps_us),
            Mode::Wall => pace::of_wall(self.interval, gaps_us, self.missed),
            Mode::Object | Mode::Counts => return,
        };
        self.profile.stats.notes.extend(pace.note);
        if let Some(tick_us) = pace.tick_us {
            (self.each, self.profile.stats.reached_hz) = (tick_us * 1000, Some(1e6 / tick_us as f64));
        }
    }

    /// `raw` is, over and over: a depth, that many ids from the root on, and how often that stack came in a row.
    fn add_raw(&mut self, dump: &Value, raw: &[Value]) -> Result<(), ReadError> {
        let lines = dump["raw_lines"].as_array().filter(|lines| lines.len() == raw.len());
        let (mut runs, mut at) = (Vec::new(), 0);
        while let Some(depth) = raw.get(at) {
            let depth = count(depth, "a depth in raw")? as usize;
            check_depth(depth)?;
            let last = at + depth + 1;
            let repeats = raw.get(last).ok_or_else(|| ReadError::Corrupt("raw ends within a stack".into()))?;
            let mut calls = Vec::with_capacity(depth);
            for index in at + 1..last {
                calls.push((self.place_in_raw(&raw[index])?, lines.and_then(|lines| line(&lines[index]))));
            }
            let is_gc = calls.first().is_some_and(|&(root, _)| {
                self.profile.stacks.functions()[self.functions[root] as usize].name == Function::GARBAGE_COLLECTION
            });
            task::claim(size_of::<(SampleKey, i64, bool)>());
            runs.push((self.key(&calls)?, count(repeats, "a weight in raw")?, is_gc));
            at = last + 1;
        }
        let total = runs.iter().fold(0i64, |sum, run| sum.saturating_add(run.1));
        let Some(times) = times_of(dump).filter(|times| times.len() as i64 == total && total > 0) else {
            self.find_pace(&[]);
            return runs.into_iter().try_for_each(|(key, repeats, _)| self.add(key, None, repeats));
        };
        let samples = || runs.iter().flat_map(|&(key, repeats, is_gc)| repeat_n((key, is_gc), repeats as usize));
        // StackProf makes up the gaps between the collector's samples, so they say nothing of the kernel's tick.
        let (mut gaps, mut is_gc) = (gaps_of(dump, &times), samples().map(|(_, is_gc)| is_gc));
        gaps.retain(|_| self.mode != Mode::Cpu || is_gc.next() == Some(false));
        self.find_pace(&gaps);

        let (first, last) = times.iter().fold((u64::MAX, 0), |(first, last), &it| (first.min(it), last.max(it)));
        let start = first.saturating_sub(self.profile.stats.requested_hz.map_or(0, |_| self.each as u64));
        self.profile.window =
            Window { start_monotonic_ns: start, start_unix_ns: None, duration_ns: Some(last - start) };
        samples().zip(times).try_for_each(|((key, _), time_ns)| self.add(key, Some(time_ns), 1))
    }

    /// The time of the missed signals is known, though not where it went.
    fn add_missed(&mut self) -> Result<(), ReadError> {
        if self.missed > 0 && matches!(self.mode, Mode::Cpu | Mode::Wall) {
            let key = SampleKey { stack: self.profile.stacks.synthetic_stack(Function::UNSAMPLED), ..self.key(&[])? };
            self.profile.samples.push(Sample { key, time_ns: None, values: &[0, self.value_of(self.missed)?] });
        }
        Ok(())
    }

    fn add_aggregated(&mut self, frames: &Map<String, Value>) -> Result<(), ReadError> {
        let mut functions = Vec::new();
        for frame in frames.values() {
            let callees =
                members(&frame["edges"]).map(|(id, calls)| Ok((self.place(id)?, count(calls, "a call's weight")?)));
            functions
                .push((frame["total_samples"].as_i64().unwrap_or(0), callees.collect::<Result<Vec<_>, ReadError>>()?));
        }
        let (mut graph, has_calls) = (CallGraph::new(&functions), functions.iter().any(|it| !it.1.is_empty()));
        self.profile.stats.notes.push(if has_calls { WITHOUT_RAW } else { WITHOUT_CALLS }.into());
        self.find_pace(&[]);
        for (leaf, frame) in frames.values().enumerate() {
            let mut left = frame.get("samples").map_or(Ok(0), |samples| count(samples, "a frame's samples"))?;
            let lines = members(&frame["lines"]).map(|(line, counts)| (line.parse().ok(), counts[1].as_i64()));
            for (line, own) in lines.chain([(None, Some(i64::MAX))]) {
                let rest = left - own.unwrap_or(0).clamp(0, left);
                while left > rest {
                    let (stack, samples) = graph.take_stack(leaf, left - rest)?;
                    let mut calls: Vec<_> = stack[1..].iter().rev().map(|&place| (place, None)).collect();
                    calls.push((leaf, line));
                    self.key(&calls).and_then(|key| self.add(key, None, samples))?;
                    left -= samples;
                }
            }
        }
        Ok(())
    }

    /// From places and lines, root first.
    fn key(&mut self, calls: &[(usize, Option<u32>)]) -> Result<SampleKey, ReadError> {
        task::step(1 + calls.len());
        let stacks = &mut self.profile.stacks;
        let stack = calls.iter().fold(StackId::EMPTY, |stack, it| stacks.push_call(stack, self.functions[it.0], it.1));

        check_stacks(stacks).map(|()| SampleKey { stack, thread: 0, labels: LabelSetId::EMPTY, state: None })
    }

    fn value_of(&self, samples: i64) -> Result<i64, ReadError> {
        samples.checked_mul(self.each).ok_or_else(|| ReadError::Corrupt("a count is too large".into()))
    }

    fn add(&mut self, key: SampleKey, time_ns: Option<u64>, samples: i64) -> Result<(), ReadError> {
        let value = self.value_of(samples)?;
        self.profile.samples.push(Sample { key, time_ns, values: &[samples, value][..self.profile.metrics.len()] });
        check_records(self.profile.samples.len())
    }
}
