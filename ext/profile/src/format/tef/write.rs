//! `Profile` to trace events: for each thread a track of calls, one of states, and as many as its spans need.

use serde_json::{Map, Value, json};

use super::{Event, EventWriter, Track};
use crate::footprint::labels_bytes;
use crate::model::{Function, FunctionId, Profile, Span, StackId, State};
use crate::task;
use crate::transform::{Lane, Slice, lanes};

/// Above any id that the kernel gives to a thread.
const FIRST_SPARE_TID: u32 = 1 << 23;
/// Spans that overlap without nesting are spread over at most this many tracks.
const MOST_SPAN_TRACKS: usize = 32;

/// Samples without a time are laid end to end on a track of their own, each as long as its value of `metric`.
pub fn write(profile: &Profile, metric: usize) -> String {
    task::limit_by_input(profile.heap_bytes());
    let mut writer = Writer { profile, events: EventWriter::default(), tracks: 0, tids: Default::default() };
    let command = profile.metadata.get("command").and_then(Value::as_str);
    writer.events.name_process(profile.pid.unwrap_or(0), command.unwrap_or("Ruby"));
    for (thread, lane) in profile.threads.iter().zip(lanes(profile)) {
        let name = thread.caption();
        if !lane.slices.is_empty() {
            let track = writer.track(&name, thread.tid);
            writer.calls(track, &lane.slices);
        }
        if lane.slices.iter().any(|slice| slice.sample.key.state.is_some()) {
            let track = writer.track(&format!("{name}: state"), None);
            writer.states(track, &lane.slices);
        }
        writer.spans(&name, &lane);
        let sums = lane.sums_end_to_end(profile, metric);
        if !sums.is_empty() {
            let track =
                writer.track(&format!("{name}: {} totals, not in time order", profile.metrics[metric].name), None);
            writer.calls(track, &sums);
        }
    }
    writer.events.finish()
}

struct Writer<'a> {
    profile: &'a Profile,
    events: EventWriter,
    tracks: u32,
    tids: foldhash::HashSet<u32>,
}

/// A call on the timeline, over as many samples as have it in a row.
struct Call {
    function: FunctionId,
    start_ns: i64,
    end_ns: i64,
}

impl Writer<'_> {
    fn track(&mut self, name: &str, tid: Option<u32>) -> Track {
        let tid = tid.filter(|&tid| tid < FIRST_SPARE_TID && self.tids.insert(tid));
        let track = Track { pid: self.profile.pid.unwrap_or(0), tid: tid.unwrap_or(FIRST_SPARE_TID + self.tracks) };
        self.events.name_track(track, name);
        self.events.rank_track(track, self.tracks as usize);
        self.tracks += 1;
        track
    }

    /// A caller is written before its callees, which is how readers order events of equal times.
    fn calls(&mut self, track: Track, slices: &[Slice<'_>]) {
        let stacks = &self.profile.stacks;
        let (mut calls, mut open) = (Vec::<Call>::new(), Vec::<usize>::new());
        let (mut path, mut path_of) = (Vec::new(), StackId::EMPTY);
        for &Slice { sample, start_ns, end_ns } in slices.iter().filter(|slice| slice.end_ns > slice.start_ns) {
            if std::mem::replace(&mut path_of, sample.key.stack) != path_of {
                path.clear();
                path.extend(stacks.walk(path_of).map(|frame| stacks.frame(frame).function));
                path.reverse();
            }
            task::step(1 + path.len());
            let goes_on = |&(&call, &function): &(&usize, &FunctionId)| {
                calls[call].function == function && calls[call].end_ns == start_ns
            };
            open.truncate(open.iter().zip(&path).take_while(goes_on).count());
            open.iter().for_each(|&call| calls[call].end_ns = end_ns);
            for &function in &path[open.len()..] {
                task::claim(size_of::<Call>());
                open.push(calls.len());
                calls.push(Call { function, start_ns, end_ns });
            }
        }
        for Call { function, start_ns, end_ns } in calls {
            let function = &stacks.functions()[function as usize];
            let (name, category, args) = (&function.name, function.origin().name(), &place(function));
            self.events.complete(Event { name, category, track, start_ns, args }, end_ns.abs_diff(start_ns));
        }
    }

    /// With the user's labels as arguments.
    fn states(&mut self, track: Track, slices: &[Slice<'_>]) {
        let alike = |a: &Slice<'_>, b: &Slice<'_>| {
            a.end_ns == b.start_ns && a.sample.key.without_stack() == b.sample.key.without_stack()
        };
        for run in slices.chunk_by(alike) {
            let (Slice { sample, start_ns, .. }, end_ns) = (run[0], run[run.len() - 1].end_ns);
            if let Some(name) = sample.key.state.map(State::name) {
                let args = &object(self.profile.label_sets.get(sample.key.labels));
                self.events
                    .complete(Event { name, category: "state", track, start_ns, args }, end_ns.abs_diff(start_ns));
            }
        }
    }

    fn spans(&mut self, thread_name: &str, lane: &Lane<'_>) {
        // Each with the ends of its open spans, the innermost last.
        let mut tracks: Vec<(Track, Vec<i64>)> = Vec::new();
        for &span in &lane.spans {
            let start_ns = self.profile.window.offset_ns(span.start_ns);
            let end_ns = start_ns.saturating_add(span.signed_duration_ns());
            let nests = |(_, open): &mut (Track, Vec<i64>)| {
                open.truncate(open.partition_point(|&outer_ns| outer_ns > start_ns));
                open.last().is_none_or(|&outer_ns| outer_ns >= end_ns)
            };
            let index = tracks.iter_mut().position(nests).unwrap_or(tracks.len().min(MOST_SPAN_TRACKS - 1));
            if index == tracks.len() {
                tracks.push((self.track(&format!("{thread_name}: spans"), None), Vec::new()));
            }
            tracks[index].1.push(end_ns);
            self.span(tracks[index].0, span, start_ns);
        }
    }

    fn span(&mut self, track: Track, span: &Span, start_ns: i64) {
        let (name, args) = (self.profile.caption_of(span), &object(self.profile.label_sets.get(span.attributes)));
        self.events.complete(Event { name, category: &span.kind, track, start_ns, args }, span.duration_ns);
    }
}

fn place(function: &Function) -> Value {
    function.file.as_ref().map_or(Value::Null, |file| json!({ "file": file, "line": function.line }))
}

fn object(labels: &[(String, String)]) -> Value {
    task::claim_briefly(labels_bytes(labels));
    let object: Map<_, _> = labels.iter().map(|(name, value)| (name.clone(), value.as_str().into())).collect();
    if object.is_empty() { Value::Null } else { object.into() }
}
