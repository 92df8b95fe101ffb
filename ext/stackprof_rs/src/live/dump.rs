//! The process as it is now, as JSON. `docs/reference/live.md` lists the fields. Times are in seconds.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use stackprof_profile::model::{Frame, Function, Origin, short_path};
use stackprof_profile::reading::{Reading, signs_of};

use crate::requests::{self, InFlight};
use crate::sampler::looking::{self, Look};

/// A deeper stack keeps its innermost frames.
const MOST_FRAMES: usize = 500;
/// Of all threads. Past this, each has only a few.
const MOST_FRAMES_IN_ALL: usize = 50_000;
const MOST_REQUESTS: usize = 2000;
const OWN_THREADS: &str = "stackprof_rs ";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Question {
    /// Only the threads that work for one are looked at, and their stacks are not sent.
    Requests,
    Threads,
}

pub fn answer(question: Question) -> String {
    let before = requests::in_flight();
    let mut looks = looking::at_threads(|request| question == Question::Threads || request != 0);
    looks.retain(|look| look.holds_gvl || !look.name.as_ref().is_some_and(|name| name.starts_with(OWN_THREADS)));
    looks.sort_by_key(|look| look.tid);
    let (requests, folder) = (seen_in_flight(before, &looks), std::env::current_dir().ok());
    let base = folder.as_deref().and_then(|folder| folder.to_str());
    let most_frames = (MOST_FRAMES_IN_ALL / looks.len().max(1)).clamp(10, MOST_FRAMES);
    let thread = |look: &Look| {
        let request = requests.iter().find(|request| request.number == look.request);
        let frames = look.frames.as_ref().map(|all| all.iter().take(most_frames).map(|it| describe_frame(it, base)));
        json!({
            "id": look.tid,
            "name": look.name,
            "state": look.state.name(),
            "holds_gvl": look.holds_gvl,
            "seconds": look.for_ns.map(seconds),
            "request": request.map(|request| describe_request(request, Some(look), base)),
            "frames": frames.map(Value::from_iter),
            "depth": look.frames.as_ref().map(Vec::len),
        })
    };
    let request = |it: &InFlight| describe_request(it, looks.iter().find(|look| look.request == it.number), base);
    let threads = (question == Question::Threads).then(|| Value::from_iter(looks.iter().map(thread)));
    json!({ "requests": Value::from_iter(requests.iter().take(MOST_REQUESTS).map(request)), "threads": threads })
        .to_string()
}

/// Requests come and go during a look. One counts if a thread was seen working for it, or if it lasted throughout.
fn seen_in_flight(before: Vec<InFlight>, looks: &[Look]) -> Vec<InFlight> {
    let mut all: BTreeMap<u64, (InFlight, bool)> = before.into_iter().map(|it| (it.number, (it, false))).collect();
    for request in requests::in_flight() {
        let has_lasted = all.contains_key(&request.number);
        all.insert(request.number, (request, has_lasted));
    }
    let was_seen = |number| looks.iter().any(|look| look.request == number);
    all.into_values().filter(|(request, has_lasted)| *has_lasted || was_seen(request.number)).map(|it| it.0).collect()
}

fn seconds(ns: u64) -> f64 {
    ns as f64 / 1e9
}

/// A request has no thread while its fiber is waiting.
fn describe_request(request: &InFlight, look: Option<&Look>, base: Option<&str>) -> Value {
    let InFlight { name, address: [verb, path], age_ns, folder, capture_id, .. } = request;
    let frames = look.and_then(|look| look.frames.as_deref()).unwrap_or_default();
    let leaf = frames.iter().find(|(function, _)| function.binary.is_none());
    json!({
        "name": name,
        "method": verb,
        "path": path,
        "seconds": seconds(*age_ns),
        "thread": look.map(|look| look.tid),
        "state": look.map(|look| look.state.name()),
        "holds_gvl": look.map(|look| look.holds_gvl),
        "line": line_of_the_app(frames).map(|frame| describe_frame(frame, base)),
        "leaf": leaf.map(|frame| describe_frame(frame, base)),
        "folder": folder.as_ref().map(|folder| folder.to_string_lossy()),
        "capture": capture_id,
    })
}

fn line_of_the_app(frames: &[(Function, Option<u32>)]) -> Option<&(Function, Option<u32>)> {
    let reading = frames.iter().enumerate().rev().fold(Reading::default(), |reading, (index, (function, line))| {
        let frame = Frame { function: index as u32, line: *line, address: None };
        reading.then(index as u32, frame, signs_of(function, function.origin()))
    });
    frames.get(reading.line? as usize)
}

fn describe_frame((function, line): &(Function, Option<u32>), base: Option<&str>) -> Value {
    let origin = function.origin();
    json!({
        "name": function.template().unwrap_or(&function.name),
        "file": function.file.as_deref().map(|file| short_path(file, base)),
        "line": line,
        "origin": origin.name(),
        "gem": if let Origin::Gem(name) = origin { Some(name) } else { None },
        "is_below_ruby": function.binary.is_some(),
    })
}
