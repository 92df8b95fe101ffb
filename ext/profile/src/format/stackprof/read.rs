//! A StackProf dump, raw or aggregated, to `Profile`.

use foldhash::HashMap;
use serde_json::{Map, Value};

use super::call_graph::CallGraph;
use super::{C_FILE, marshal_in};
use crate::format::ReadError;
use crate::format::limits::{check_depth, check_records, check_stacks, check_values};
use crate::model::{
    Function, FunctionId, LabelSetId, Metric, Profile, Sample, SampleKey, Samples, StackId, Thread, Window,
    lossless_text,
};

const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";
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

pub fn read(file: &[u8]) -> Result<Profile, ReadError> {
    let dump = if is_marshal(file) { marshal_in::parse(file)? } else { parse_json(file)? };
    let (Some(frames), Some(mode)) = (dump["frames"].as_object(), dump["mode"].as_str()) else {
        return Err(ReadError::Recognized(if is_marshal(file) {
            "a Marshal dump that is not StackProf's"
        } else {
            "JSON"
        }));
    };
    let mut reader = Reader::new(&dump, mode, frames)?;
    match dump["raw"].as_array() {
        Some(raw) => reader.add_raw(&dump, raw)?,
        None => reader.add_aggregated(frames)?,
    }
    Ok(reader.profile)
}

fn parse_json(file: &[u8]) -> Result<Value, ReadError> {
    check_values(file.iter().filter(|&&byte| byte == b',' || byte == b'[').count())?;
    let text = lossless_text(file.strip_prefix(BYTE_ORDER_MARK).unwrap_or(file));
    serde_json::from_str(text.trim_end_matches('\x1a'))
        .map_err(|cause| if cause.is_eof() { ReadError::Truncated } else { ReadError::Corrupt(cause.to_string()) })
}

fn count(value: &Value, what: &str) -> Result<i64, ReadError> {
    value.as_i64().filter(|&count| count >= 0).ok_or_else(|| ReadError::Corrupt(format!("{what} is not a count")))
}

fn line(value: &Value) -> Option<u32> {
    value.as_u64().and_then(|line| u32::try_from(line).ok()).filter(|&line| line > 0)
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

struct Reader<'a> {
    profile: Profile,
    /// What a sample stands for in the second metric, if there is one.
    each: i64,
    /// A frame's place in `functions`, by its id in the file. Ids are digests in a dump that was merged.
    places: HashMap<&'a str, usize>,
    functions: Vec<FunctionId>,
}

impl<'a> Reader<'a> {
    fn new(dump: &Value, mode: &str, frames: &'a Map<String, Value>) -> Result<Self, ReadError> {
        let interval = dump["interval"].as_f64().map(|interval| interval as i64).filter(|&interval| interval > 0);
        let (second, each) = match (mode, interval) {
            (Metric::CPU | Metric::WALL, Some(us)) => (Some((mode, Metric::NANOSECONDS)), us.saturating_mul(1000)),
            ("object", Some(objects)) => (Some(("alloc_objects", Metric::COUNT)), objects),
            _ => (None, 1),
        };
        let metrics = [(Metric::SAMPLES, Metric::COUNT)].into_iter().chain(second);
        let metrics: Vec<_> = metrics.map(|(name, unit)| Metric::new(name, unit)).collect();
        let mut profile = Profile {
            default_metric: metrics.len() - 1,
            samples: Samples::new(metrics.len()),
            metrics,
            threads: vec![Thread::default()],
            metadata: dump["metadata"].as_object().cloned().unwrap_or_default(),
            ..Profile::default()
        };
        profile.stats.requested_hz = second.filter(|it| it.1 == Metric::NANOSECONDS).map(|_| 1e9 / each as f64);
        let missed = dump["missed_samples"].as_u64().filter(|&missed| missed > 0);
        profile.stats.lost.extend(missed.map(|missed| ("missed_by_stackprof".into(), missed)));
        let mut functions = Vec::new();
        for frame in frames.values() {
            let name = frame["name"].as_str().ok_or_else(|| ReadError::Corrupt("a frame has no name".into()))?;
            let file = frame["file"].as_str().filter(|file| !["", C_FILE].contains(file));
            let function =
                Function { file: file.map(Into::into), line: line(&frame["line"]), ..Function::synthetic(name) };
            functions.push(profile.stacks.intern_named(&function));
        }
        Ok(Self { profile, each, places: frames.keys().map(String::as_str).zip(0..).collect(), functions })
    }

    fn place(&self, id: &str) -> Result<usize, ReadError> {
        self.places.get(id).copied().ok_or_else(|| ReadError::Corrupt("a sample or a call names no frame".into()))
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
                calls.push((self.place(&raw[index].to_string())?, lines.and_then(|lines| line(&lines[index]))));
            }
            runs.push((self.key(&calls)?, count(repeats, "a weight in raw")?));
            at = last + 1;
        }
        let total = runs.iter().fold(0i64, |sum, run| sum.saturating_add(run.1));
        let Some(times) = times_of(dump).filter(|times| times.len() as i64 == total && total > 0) else {
            return runs.into_iter().try_for_each(|(key, repeats)| self.add(key, None, repeats));
        };
        let (first, last) = times.iter().fold((u64::MAX, 0), |(first, last), &it| (first.min(it), last.max(it)));
        let start = first.saturating_sub(self.profile.stats.requested_hz.map_or(0, |_| self.each as u64));
        self.profile.window =
            Window { start_monotonic_ns: start, start_unix_ns: None, duration_ns: Some(last - start) };
        let keys = runs.into_iter().flat_map(|(key, repeats)| std::iter::repeat_n(key, repeats as usize));
        keys.zip(times).try_for_each(|(key, time_ns)| self.add(key, Some(time_ns), 1))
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
        for (leaf, frame) in frames.values().enumerate() {
            let mut left = count(&frame["samples"], "a frame's samples")?;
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
        let stacks = &mut self.profile.stacks;
        let stack = calls.iter().fold(StackId::EMPTY, |stack, it| stacks.push_call(stack, self.functions[it.0], it.1));

        check_stacks(stacks).map(|()| SampleKey { stack, thread: 0, labels: LabelSetId::EMPTY, state: None })
    }

    fn add(&mut self, key: SampleKey, time_ns: Option<u64>, samples: i64) -> Result<(), ReadError> {
        let value = samples.checked_mul(self.each).ok_or_else(|| ReadError::Corrupt("a count is too large".into()))?;
        self.profile.samples.push(Sample { key, time_ns, values: &[samples, value][..self.profile.metrics.len()] });
        check_records(self.profile.samples.len())
    }
}
