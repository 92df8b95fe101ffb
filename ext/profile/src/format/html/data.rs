//! The profile as the viewer's script takes it. `viewer/profile.js` has the same shape as a type.

use serde_json::{Map, Value, json};

use super::Page;
use super::column::{column, steps};
use crate::findings::{self, Finding, Query, findings_to_lead_with};
use crate::footprint::{RECORD_BYTES, function_bytes, header_bytes, labels_bytes, text_bytes};
use crate::model::{Function, Origin, Profile, Sample, SampleKey, State, short_path};
use crate::reading::{Idleness, memory_in_words};
use crate::source::SourceFile;
use crate::task;
use crate::transform::{Lane, lanes};
use crate::{Interner, OrderedMap};

pub fn of(page: &Page<'_>) -> Value {
    let profile = page.profile;
    claim_tables(profile);
    let (stacks, stats, lanes) = (&profile.stacks, &profile.stats, lanes(profile));
    let mut files = OrderedMap::default();
    let functions: Vec<Value> = stacks.functions().iter().map(|function| describe(function, &mut files)).collect();
    let mut contexts = Interner::default();
    let samples = samples(profile, &lanes, &mut contexts);
    task::claim(RECORD_BYTES * contexts.len());
    let context = |key: &SampleKey| json!([key.thread, key.state.map(State::name), key.labels.0]);
    json!({
        "title": page.title,
        "metrics": Value::from_iter(profile.metrics.iter().map(|it| json!({ "name": it.name, "unit": it.unit }))),
        "metric": page.metric.unwrap_or(profile.default_metric),
        "isMetricChosen": page.metric.is_some(),
        "dashboard": page.dashboard,
        "pid": profile.pid,
        "startedAtMs": profile.window.start_unix_ns.map(|ns| ns / 1_000_000),
        "durationNs": profile.window.duration_ns,
        "requestedHz": stats.requested_hz,
        "reachedHz": stats.reached_hz,
        "overheadNs": stats.overhead_ns,
        "lost": Value::from_iter(stats.lost.iter().map(|loss| json!(loss))),
        "notes": stats.notes,
        "memory": memory_in_words(profile),
        "metadata": Value::from_iter(profile.metadata.iter().map(|entry| json!(entry))),
        "findings": findings(page),
        "queries": queries(page),
        "files": describe_files(page, &files),
        "functions": functions,
        "threads": Value::from_iter(profile.threads.iter().map(|thread| json!([thread.tid, thread.name]))),
        "labelSets": Value::from_iter(profile.label_sets.iter().map(|labels| json!(labels))),
        "contexts": Value::from_iter(contexts.iter().map(context)),
        "frames": {
            "function": column(stacks.frames().iter().map(|frame| frame.function)),
            "line": column(stacks.frames().iter().map(|frame| frame.line.unwrap_or(0))),
        },
        "stacks": {
            "callerSteps": steps(std::iter::once(0).chain(stacks.nodes().map(|(caller, _)| caller.0.into()))),
            "frame": column(std::iter::once(0).chain(stacks.nodes().map(|(_, frame)| frame))),
        },
        "samples": samples,
        "spans": spans(profile, &lanes),
    })
}

/// The columns of numbers claim for themselves.
fn claim_tables(profile: &Profile) {
    task::claim(header_bytes(profile));
    profile.stacks.functions().iter().for_each(|function| task::claim(function_bytes(function)));
    profile.threads.iter().for_each(|thread| task::claim(RECORD_BYTES + text_bytes(&thread.caption())));
    profile.label_sets.iter().for_each(|labels| task::claim(RECORD_BYTES + labels_bytes(labels)));
}

fn findings(page: &Page<'_>) -> Value {
    let metric = page.metric.unwrap_or(page.profile.default_metric);
    let findings = findings_to_lead_with(page.profile, metric, page.base_folder).into_iter();
    Value::from_iter(findings.map(|Finding { kind, share, place, summary, remedy, .. }| {
        let (path, line) = place.map_or((None, None), |place| (Some(place.file), place.line));
        json!({ "kind": kind.name(), "share": share, "summary": summary, "remedy": remedy, "path": path, "line": line })
    }))
}

/// The slowest groups, with the sums of all.
fn queries(page: &Page<'_>) -> Value {
    const MOST_LISTED: usize = 200;
    let all = findings::queries(page.profile);
    let describe = |query: &Query<'_>| {
        let place = query.place.as_ref().map(|place| place.in_words(page.base_folder));
        json!({
            "sql": query.sql, "calls": query.count(), "ns": query.ns, "rows": query.rows, "place": place,
            "isPlaceGuessed": query.is_place_guessed,
        })
    };
    json!({
        "slowest": Value::from_iter(all.iter().take(MOST_LISTED).map(describe)),
        "groups": all.len(),
        "calls": all.iter().map(Query::count).sum::<u64>(),
        "ns": all.iter().fold(0, |sum: u64, query| sum.saturating_add(query.ns)),
    })
}

/// Each path, with a function in it.
type Files<'a> = OrderedMap<&'a str, &'a Function>;

fn describe<'a>(function: &'a Function, files: &mut Files<'a>) -> Value {
    let file = function.file.as_deref().map(|file| files.insert_full(file, function).0);
    let origin = function.origin();
    let gem = if let Origin::Gem(name) = origin { Some(name) } else { None };
    json!([function.name, file, function.line, origin.name(), gem, function.template()])
}

fn describe_files(page: &Page<'_>, files: &Files<'_>) -> Value {
    let stacks = &page.profile.stacks;
    let mut sampled = vec![Vec::new(); files.len()];
    for frame in stacks.frames() {
        let file = stacks.functions()[frame.function as usize].file.as_deref();
        if let Some(index) = file.and_then(|file| files.get_index_of(file)) {
            sampled[index].extend(frame.line);
        }
    }
    Value::from_iter(files.iter().zip(sampled).map(|((&path, &function), lines)| {
        task::claim(2 * RECORD_BYTES + text_bytes(path));
        let is_quoted = page.with_source && function.origin() != Origin::Native && !lines.is_empty();
        let source = is_quoted.then(|| SourceFile::of(function, page.profile, page.base_folder)).flatten();
        let is_withheld = page.dashboard.is_some() && source.as_ref().is_some_and(|source| !source.is_untouched);
        let source = source.filter(|_| !is_withheld);
        let quote = |line: u32| {
            let text = source.as_ref()?.line(line)?.trim_start();
            task::claim(2 * text_bytes(text));
            Some((line.to_string(), text.into()))
        };
        json!({
            "path": path,
            "short": short_path(path, page.base_folder),
            "source": lines.into_iter().filter_map(quote).collect::<Map<_, _>>(),
            "mayDiffer": source.is_some_and(|source| source.may_differ),
            "isWithheld": is_withheld,
        })
    }))
}

/// Samples with a time come first, thread by thread.
fn samples(profile: &Profile, lanes: &[Lane<'_>], contexts: &mut Interner<SampleKey>) -> Value {
    let slices = || lanes.iter().flat_map(|lane| &lane.slices);
    let all = || slices().map(|slice| &slice.sample).chain(lanes.iter().flat_map(|lane| &lane.sums));
    let values = |metric: usize| column(all().map(|sample: &Sample<'_>| sample.values[metric]));
    let idle = Idleness::to_leave_out(profile).map(|it| column(all().map(|sample| it.is_idle(sample.key))));
    json!({
        "idle": idle,
        "stack": column(all().map(|sample| sample.key.stack.0)),
        "context": column(all().map(|sample| contexts.insert_full(sample.key.without_stack()).0 as i64)),
        "values": Value::from_iter((0..profile.metrics.len()).map(values)),
        "timedByThread": Value::from_iter(lanes.iter().map(|lane| lane.slices.len())),
        // The start and the end of each, in turn.
        "edgeSteps": steps(slices().flat_map(|slice| [slice.start_ns, slice.end_ns])),
    })
}

fn spans(profile: &Profile, lanes: &[Lane<'_>]) -> Value {
    let spans = || lanes.iter().flat_map(|lane| &lane.spans);
    let mut kinds = Interner::default();
    json!({
        "kind": column(spans().map(|span| kinds.insert_full(span.kind.as_str()).0 as i64)),
        "kinds": Value::from_iter(kinds.into_iter().inspect(|kind| task::claim(text_bytes(kind)))),
        "thread": column(spans().map(|span| span.thread)),
        "startSteps": steps(spans().map(|span| profile.window.offset_ns(span.start_ns))),
        "duration": column(spans().map(|span| span.signed_duration_ns())),
        "attributes": column(spans().map(|span| span.attributes.0)),
    })
}
