//! One thread, with tables that hold only what it uses.

use foldhash::HashMap;
use serde_json::{Map, Value, json};

use super::{Category, NS_IN_A_MS, field_key, marker_type};
use crate::Interner;
use crate::footprint::{VALUE_BYTES, function_bytes, labels_bytes, text_bytes};
use crate::model::{Frame, FrameId, FunctionId, Metric, Profile, Sample, SampleKey, Span, StackId, Thread};
use crate::task;
use crate::transform::{GC_SPAN, Lane, Slice};

const INTERVAL_PHASE: u8 = 1;
// A row of each table is a value in each column, which `json!` copies.
const SAMPLE_BYTES: usize = 10 * VALUE_BYTES;
const STACK_BYTES: usize = 5 * VALUE_BYTES;
const FRAME_BYTES: usize = 18 * VALUE_BYTES;
const MARKER_BYTES: usize = 24 * VALUE_BYTES;

/// As JSON text, since a tree of values for every thread at once would take many times the memory.
pub fn describe(profile: &Profile, metric: usize, tid: Value, thread: &Thread, lane: &Lane<'_>) -> String {
    task::claim(text_bytes(&thread.caption()) + SAMPLE_BYTES * (lane.slices.len() + lane.sums.len()));
    let mut tables = Tables::new(profile);
    let (samples, markers) = (tables.samples(metric, lane), tables.markers(lane));
    let (frames, functions) = (tables.frame_table(), tables.function_table());
    json!({
        "name": thread.caption(),
        "tid": tid,
        "pid": profile.pid.unwrap_or(0).to_string(),
        "isMainThread": thread.tid.is_some() && thread.tid == profile.pid,
        "processType": "default",
        "processName": "Ruby",
        "processStartupTime": 0,
        "processShutdownTime": null,
        "registerTime": 0,
        "unregisterTime": null,
        "pausedRanges": [],
        "showMarkersInTimeline": !lane.spans.is_empty(),
        "samples": samples,
        "markers": markers,
        "stackTable": {
            "length": tables.stacks.len(),
            "prefix": Value::from_iter(tables.stacks.iter().map(|stack| stack.0)),
            "frame": Value::from_iter(tables.stacks.iter().map(|stack| stack.1)),
        },
        "frameTable": frames,
        "funcTable": functions,
        "resourceTable": { "length": 0, "lib": [], "name": [], "host": [], "type": [] },
        "nativeSymbols": { "length": 0, "libIndex": [], "address": [], "name": [], "functionSize": [] },
        "stringArray": Value::from_iter(tables.strings),
    })
    .to_string()
}

/// Adds a sample of no stack and no weight after each slice that the next does not follow at once.
fn with_ends<'a>(slices: &[Slice<'a>], nothing: &'a [i64]) -> Vec<Slice<'a>> {
    let mut all = Vec::new();
    for run in slices.chunk_by(|slice, next| slice.end_ns == next.start_ns) {
        let Slice { sample, end_ns, .. } = run[run.len() - 1];
        let sample = Sample { key: sample.key.without_stack(), values: nothing, ..sample };
        all.extend(run.iter().copied().chain([Slice { sample, start_ns: end_ns, end_ns }]));
    }
    all
}

struct Tables<'a> {
    profile: &'a Profile,
    strings: Interner<&'a str>,
    functions: Interner<FunctionId>,
    frames: Interner<(Frame, Category)>,
    /// The caller's stack, and a frame.
    stacks: Interner<(Option<usize>, usize)>,
    categories: HashMap<FunctionId, Category>,
    as_callers: HashMap<StackId, usize>,
}

impl<'a> Tables<'a> {
    fn new(profile: &'a Profile) -> Self {
        let (strings, functions, frames, stacks, categories, as_callers) = Default::default();
        Self { profile, strings, functions, frames, stacks, categories, as_callers }
    }

    /// A sample lasts until the next, and its CPU time is that since the one before.
    fn samples(&mut self, metric: usize, lane: &Lane<'_>) -> Value {
        let mut slices = lane.sums_end_to_end(self.profile, metric);
        if let Some(first) = lane.slices.first() {
            slices.iter_mut().for_each(|sum| (sum.start_ns, sum.end_ns) = (first.start_ns, first.start_ns));
            slices.extend_from_slice(&lane.slices);
        }
        let nothing = vec![0; self.profile.metrics.len()];
        let slices = with_ends(&slices, &nothing);
        let (unit, cpu) = (&self.profile.metrics[metric], self.profile.metric_index(Metric::CPU));
        let (weight_type, scale) = match unit.nanoseconds_each() {
            Some(each_ns) => ("tracing-ms", each_ns as f64 / NS_IN_A_MS),
            None => (if unit.unit == Metric::BYTES { "bytes" } else { "samples" }, 1.0),
        };
        let mut samples = json!({
            "length": slices.len(),
            "stack": Value::from_iter(slices.iter().map(|slice| self.stack(slice.sample.key))),
            "time": Value::from_iter(slices.iter().map(|slice| slice.start_ns as f64 / NS_IN_A_MS)),
            "weight": Value::from_iter(slices.iter().map(|slice| slice.sample.values[metric] as f64 * scale)),
            "weightType": weight_type,
        });
        if let Some(cpu) = cpu.filter(|_| !lane.slices.is_empty()) {
            let used = |slice: &Slice<'_>| slice.sample.values[cpu];
            samples["threadCPUDelta"] = std::iter::once(0).chain(slices.iter().map(used)).take(slices.len()).collect();
        }
        samples
    }

    fn stack(&mut self, key: SampleKey) -> Option<usize> {
        let (mut above, leaf) = self.profile.stacks.pop(key.stack)?;
        let mut path = Vec::new();
        while let Some((caller, frame)) =
            self.profile.stacks.pop(above).filter(|_| !self.as_callers.contains_key(&above))
        {
            path.push((above, frame));
            above = caller;
        }
        let mut prefix = self.as_callers.get(&above).copied();
        for (stack, frame) in path.into_iter().rev() {
            let index = self.push(prefix, frame, None);
            self.as_callers.insert(stack, index);
            prefix = Some(index);
        }
        Some(self.push(prefix, leaf, key.state.and_then(Category::of_state)))
    }

    fn push(&mut self, prefix: Option<usize>, frame: FrameId, category: Option<Category>) -> usize {
        let (stacks, frame) = (&self.profile.stacks, self.profile.stacks.frame(frame));
        let own = || Category::of_origin(stacks.functions()[frame.function as usize].origin());
        let category = category.unwrap_or_else(|| *self.categories.entry(frame.function).or_insert_with(own));
        let (frame, is_new_frame) = self.frames.insert_full((frame, category));
        let (stack, is_new_stack) = self.stacks.insert_full((prefix, frame));
        task::claim(usize::from(is_new_frame) * FRAME_BYTES + usize::from(is_new_stack) * STACK_BYTES);
        stack
    }

    fn markers(&mut self, lane: &Lane<'a>) -> Value {
        let (profile, spans) = (self.profile, || lane.spans.iter().copied());
        let start_ms = |span: &Span| profile.window.offset_ns(span.start_ns) as f64 / NS_IN_A_MS;
        for span in spans() {
            let texts = text_bytes(&span.kind) + text_bytes(profile.caption_of(span));
            task::claim(MARKER_BYTES + texts + labels_bytes(profile.label_sets.get(span.attributes)));
        }
        let data = spans().map(|span| {
            let own = [("type".into(), marker_type(&span.kind)), ("caption".into(), profile.caption_of(span).into())];
            let attributes =
                profile.label_sets.get(span.attributes).iter().map(|(name, it)| (field_key(name), it.clone()));
            own.into_iter().chain(attributes).map(|(key, value)| (key, value.into())).collect::<Map<_, _>>()
        });
        json!({
            "length": lane.spans.len(),
            "name": Value::from_iter(spans().map(|span| self.strings.insert_full(&span.kind).0)),
            "startTime": Value::from_iter(spans().map(start_ms)),
            "endTime": Value::from_iter(spans().map(|span| start_ms(span) + span.duration_ns as f64 / NS_IN_A_MS)),
            "phase": vec![INTERVAL_PHASE; lane.spans.len()],
            "category": Value::from_iter(spans().map(|span| if span.kind == GC_SPAN { Category::Gc } else { Category::Span } as u8)),
            "data": Value::from_iter(data),
        })
    }

    fn frame_table(&mut self) -> Value {
        let (frames, all) = (&self.frames, |value: Value| vec![value; self.frames.len()]);
        json!({
            "length": frames.len(),
            "func": Value::from_iter(frames.iter().map(|(frame, _)| self.functions.insert_full(frame.function).0)),
            "line": Value::from_iter(frames.iter().map(|(frame, _)| frame.line)),
            "category": Value::from_iter(frames.iter().map(|&(_, category)| category as u8)),
            "subcategory": all(0.into()),
            "address": all((-1).into()),
            "inlineDepth": all(0.into()),
            "innerWindowID": all(0.into()),
            "nativeSymbol": all(Value::Null),
            "column": all(Value::Null),
        })
    }

    fn function_table(&mut self) -> Value {
        let functions: Vec<_> =
            self.functions.iter().map(|&id| &self.profile.stacks.functions()[id as usize]).collect();
        functions.iter().for_each(|function| task::claim(function_bytes(function)));
        let (mut string, all) =
            (|text: &'a str| self.strings.insert_full(text).0, |value: Value| vec![value; functions.len()]);
        json!({
            "length": functions.len(),
            "name": Value::from_iter(functions.iter().map(|function| string(&function.name))),
            "fileName": Value::from_iter(functions.iter().map(|function| function.file.as_deref().map(&mut string))),
            "lineNumber": Value::from_iter(functions.iter().map(|function| function.line)),
            "columnNumber": all(Value::Null),
            "isJS": all(false.into()),
            "relevantForJS": all(false.into()),
            "resource": all((-1).into()),
        })
    }
}
