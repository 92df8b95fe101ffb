//! `Profile` to StackProf's result, whose readers take each sample to stand for one interval.

use foldhash::HashMap;

use super::C_FILE;
use super::marshal_out::Marshal;
use crate::footprint::{function_bytes, header_bytes};
use crate::model::{Function, FunctionId, Metric, Origin, Profile, Sample, StackId, State};
use crate::task;
use crate::{Interner, OrderedMap};

const DEFAULT_INTERVAL_US: i64 = 1000;
/// Past this many samples their times are left out: there is one for each, however few stacks there are.
const MOST_TIMES: i64 = 10_000_000;
/// In Marshal, for an id or a line.
const INTEGER_BYTES: usize = 4;
const VERSION: f64 = 1.2;
/// The drop-in's methods that belong in a stack. In StackProf they are C functions.
const ENTRY_POINTS: [&str; 2] = ["StackProf.run", "StackProf.sample"];

pub struct Dump<'a> {
    pub profile: &'a Profile,
    pub metric: usize,
    /// Microseconds for a time, and else the metric's unit. By default it follows the profile's rate.
    pub interval: Option<i64>,
    pub raw: bool,
    /// Whether frames have `edges` and `lines`.
    pub aggregate: bool,
    pub ignore_gc: bool,
    /// Where the drop-in's own code is. What it does itself is left out.
    pub own_folder: Option<&'a str>,
}

/// Frame ids and lines, leaf first.
type Stack = Vec<(usize, u32)>;

/// Samples in a row with one stack.
struct Run {
    stack: usize,
    count: i64,
    end_us: Option<i64>,
}

#[derive(Default)]
struct Counts {
    total: i64,
    own: i64,
    last_stack: Option<usize>,
    edges: OrderedMap<usize, i64>,
    /// Total and own.
    lines: OrderedMap<u32, [i64; 2]>,
}

struct Writer<'a> {
    dump: &'a Dump<'a>,
    interval: i64,
    is_time: bool,
    functions: Interner<Function>,
    frame_ids: HashMap<FunctionId, usize>,
    stacks: Interner<Stack>,
    runs: Vec<Run>,
    gc_samples: i64,
}

/// Marshal's bytes.
pub fn write(dump: &Dump<'_>) -> Vec<u8> {
    task::claim(header_bytes(dump.profile) + (size_of::<Sample<'_>>() + size_of::<Run>()) * dump.profile.samples.len());
    let metric = &dump.profile.metrics[dump.metric];
    let is_time = metric.nanoseconds_each().is_some();
    let usual = dump.profile.stats.requested_hz.map_or(DEFAULT_INTERVAL_US, |hz| (1e6 / hz).round() as i64);
    let mut writer = Writer {
        dump,
        interval: dump.interval.unwrap_or(if is_time { usual } else { 1 }).max(1),
        is_time,
        functions: Interner::default(),
        frame_ids: HashMap::default(),
        stacks: Interner::default(),
        runs: Vec::new(),
        gc_samples: 0,
    };
    writer.resample(metric.nanoseconds_each());
    writer.encode(match metric.name.as_str() {
        Metric::CPU => "cpu",
        "alloc_objects" => "object",
        _ if is_time => "wall",
        _ => "custom",
    })
}

impl Writer<'_> {
    /// Takes one sample for each interval of the metric. What is left over carries on, so the sum stays right.
    fn resample(&mut self, nanoseconds_each: Option<i64>) {
        let (profile, metric) = (self.dump.profile, self.dump.metric);
        let step = i128::from(self.interval) * if self.is_time { 1000 } else { 1 };
        let mut samples: Vec<_> = profile.samples.iter().filter(|sample| sample.values[metric] > 0).collect();
        samples.sort_by_key(|sample| sample.time_ns.unwrap_or(u64::MAX));
        let (mut carry, mut known, mut left_out) = (step / 2, HashMap::default(), HashMap::default());
        for sample in samples {
            task::step(1);
            let (stack, is_gc) = (sample.key.stack, sample.key.state == Some(State::Gc));
            if (is_gc && self.dump.ignore_gc) || *left_out.entry(stack).or_insert_with(|| self.is_own_work(stack)) {
                continue;
            }
            carry += i128::from(sample.values[metric]) * i128::from(nanoseconds_each.unwrap_or(1));
            let count = i64::try_from(carry / step).unwrap_or(i64::MAX);
            carry %= step;
            if count > 0 {
                let (stack, is_gc) = *known.entry((stack, is_gc)).or_insert_with(|| self.add_stack(stack, is_gc));
                self.gc_samples = self.gc_samples.saturating_add(if is_gc { count } else { 0 });
                self.runs.push(Run { stack, count, end_us: sample.time_ns.map(|time_ns| (time_ns / 1000) as i64) });
            }
        }
    }

    fn is_own(&self, function: &Function) -> bool {
        self.dump.own_folder.zip(function.file.as_deref()).is_some_and(|(folder, file)| file.starts_with(folder))
    }

    fn is_own_work(&self, stack: StackId) -> bool {
        let stacks = &self.dump.profile.stacks;
        let mut functions = stacks.walk(stack).map(|frame| &stacks.functions()[stacks.frame(frame).function as usize]);
        functions
            .any(|function| self.is_own(function) && ["StackProf.start", "StackProf.stop"].contains(&&*function.name))
    }

    /// Returns its index, and whether it is the collector's. StackProf shows that without the stack that caused it.
    fn add_stack(&mut self, stack: StackId, is_gc: bool) -> (usize, bool) {
        let (stacks, mut frames) = (&self.dump.profile.stacks, Stack::new());
        for frame in stacks.walk(stack).map(|frame| stacks.frame(frame)) {
            let function = &stacks.functions()[frame.function as usize];
            if self.is_own(function) && ENTRY_POINTS.contains(&function.name.as_str()) {
                frames.push((self.functions.insert_full(Function::synthetic(&function.name)).0, 0));
            } else if !is_gc {
                let id = self.frame_ids.entry(frame.function);
                let id = *id.or_insert_with(|| {
                    task::claim(function_bytes(function));
                    self.functions.insert_full(function.clone()).0
                });
                frames.push((id, frame.line.unwrap_or(0)));
            }
            if function.name == Function::GARBAGE_COLLECTION && !is_gc {
                return (self.intern_stack(frames), true);
            }
        }
        if is_gc || frames.is_empty() {
            let name = if is_gc { Function::GARBAGE_COLLECTION } else { Function::NO_STACK };
            frames = vec![(self.functions.insert_full(Function::synthetic(name)).0, 0)];
        }
        (self.intern_stack(frames), is_gc)
    }

    fn intern_stack(&mut self, frames: Stack) -> usize {
        /// The stack's place in each index.
        const INDEX_BYTES: usize = 160;
        task::claim(INDEX_BYTES + frames.capacity() * size_of::<(usize, u32)>());
        self.stacks.insert_full(frames).0
    }

    fn counts(&self) -> Vec<Counts> {
        let mut weights = vec![0i64; self.stacks.len()];
        self.runs.iter().for_each(|run| weights[run.stack] = weights[run.stack].saturating_add(run.count));
        // At most an edge for each distinct call, and a line for each frame.
        let (calls, frames) = (self.dump.profile.stacks.node_count(), self.dump.profile.stacks.frames().len());
        task::claim(size_of::<[i64; 6]>() * (calls + frames));
        let mut all: Vec<_> = self.functions.iter().map(|_| Counts::default()).collect();
        for (index, (stack, weight)) in self.stacks.iter().zip(weights).enumerate() {
            task::step(stack.len());
            let add = |sum: &mut i64, applies: bool| *sum = sum.saturating_add(if applies { weight } else { 0 });
            for (depth, &(id, line)) in stack.iter().enumerate() {
                let counts = &mut all[id];
                add(&mut counts.total, counts.last_stack.replace(index) != Some(index));
                add(&mut counts.own, depth == 0);
                if self.dump.aggregate && depth > 0 {
                    add(counts.edges.entry(stack[depth - 1].0).or_default(), true);
                }
                if self.dump.aggregate && line > 0 {
                    let [total, own] = counts.lines.entry(line).or_default();
                    add(total, true);
                    add(own, depth == 0);
                }
            }
        }
        all
    }

    fn encode(&self, mode: &str) -> Vec<u8> {
        let samples = self.runs.iter().fold(0i64, |sum, run| sum.saturating_add(run.count));
        let has_raw = self.dump.raw && samples > 0;
        let has_times = has_raw && samples <= MOST_TIMES;
        let mut out = Marshal::new();
        out.hash(8 + 2 * usize::from(has_raw) + 2 * usize::from(has_times));
        out.symbol("version").float(VERSION).symbol("mode").symbol(mode).symbol("interval");
        _ = if mode == "custom" { out.nil() } else { out.integer(self.interval) };
        out.symbol("samples").integer(samples).symbol("gc_samples").integer(self.gc_samples);
        out.symbol("missed_samples").integer(0).symbol("metadata").json(&self.dump.profile.metadata.clone().into());
        self.encode_frames(out.symbol("frames"));
        if has_raw {
            self.encode_raw(out.symbol("raw"), |&(id, _)| frame_id(id));
            self.encode_raw(out.symbol("raw_lines"), |&(_, line)| line.into());
        }
        if has_times {
            self.encode_times(&mut out, samples as usize);
        }
        out.bytes
    }

    fn encode_frames(&self, out: &mut Marshal) {
        let frames: Vec<_> =
            self.functions.iter().zip(self.counts()).enumerate().filter(|it| it.1.1.total > 0).collect();
        out.hash(frames.len());
        for (id, (function, counts)) in frames {
            let optional = [function.line.is_some(), !counts.edges.is_empty(), !counts.lines.is_empty()];
            out.integer(frame_id(id)).hash(4 + optional.into_iter().filter(|&has| has).count());
            let no_file = if function.origin() == Origin::Synthetic { "" } else { C_FILE };
            out.symbol("name").text(&function.name).symbol("file").text(function.file.as_deref().unwrap_or(no_file));
            function.line.inspect(|&line| _ = out.symbol("line").integer(line.into()));
            out.symbol("total_samples").integer(counts.total).symbol("samples").integer(counts.own);
            if !counts.edges.is_empty() {
                out.symbol("edges").hash(counts.edges.len());
                counts.edges.iter().for_each(|(&callee, &calls)| _ = out.integer(frame_id(callee)).integer(calls));
            }
            if !counts.lines.is_empty() {
                out.symbol("lines").hash(counts.lines.len());
                for (&line, &[total, own]) in &counts.lines {
                    out.integer(line.into()).array(2).integer(total).integer(own);
                }
            }
        }
    }

    fn encode_raw(&self, out: &mut Marshal, field: impl Fn(&(usize, u32)) -> i64) {
        let rows = || self.runs.chunk_by(|one, next| one.stack == next.stack);
        let length: usize = rows().map(|row| self.stacks[row[0].stack].len() + 2).sum();
        task::claim(length.saturating_mul(INTEGER_BYTES));
        out.array(length);
        for row in rows() {
            let stack = &self.stacks[row[0].stack];
            task::step(stack.len());
            out.integer(stack.len() as i64);
            stack.iter().rev().for_each(|frame| _ = out.integer(field(frame)));
            out.integer(row.iter().fold(0, |sum, run| sum.saturating_add(run.count)));
        }
    }

    /// Readers weigh samples by their gaps, so where the metric is a time each gap is the interval.
    fn encode_times(&self, out: &mut Marshal, samples: usize) {
        let step = if self.is_time { self.interval } else { 0 };
        let (mut now, mut gaps) = ((self.dump.profile.window.start_monotonic_ns / 1000) as i64, Vec::new());
        task::claim(samples * (2 * size_of::<i64>() + 2 * INTEGER_BYTES));
        out.symbol("raw_sample_timestamps").array(samples);
        for run in &self.runs {
            for later in (0..run.count).rev() {
                let time = run.end_us.map(|end| end.saturating_sub(later.saturating_mul(step)));
                let time = time.unwrap_or(now.saturating_add(step)).max(now);
                gaps.push(if self.is_time { step } else { (time - now).max(1) });
                now = time;
                out.integer(now);
            }
        }
        out.symbol("raw_timestamp_deltas").array(samples);
        gaps.into_iter().for_each(|gap| _ = out.integer(gap));
    }
}

/// Never 0, which a reader in another language may take for no frame.
fn frame_id(index: usize) -> i64 {
    index as i64 + 1
}
