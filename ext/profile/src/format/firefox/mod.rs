//! The Firefox Profiler's processed format. That viewer upgrades a file of any earlier version as it loads it.
//!
//! The fxprof-processed-profile crate gives a named frame no file or line, and a sample only a whole number for weight.

mod read;
mod thread;

use std::io::{self, Write};

use serde_json::{Value, json};

use super::gzip;
use crate::footprint::header_bytes;
use crate::model::{Origin, Profile, State, Thread};
use crate::task;
use crate::transform::lanes;
use crate::{Interner, OrderedMap};
pub(super) use read::{is_one, read};

const FORMAT_VERSION: u32 = 55;
const NS_IN_A_MS: f64 = 1e6;
/// Names and colours. The viewer takes the grey one for whatever has no other.
const CATEGORIES: [(&str, &str); 9] = [
    ("Other", "grey"),
    ("App", "orange"),
    ("Gem", "blue"),
    ("Ruby core", "lightblue"),
    ("Native", "green"),
    ("GC", "red"),
    ("GVL wait", "purple"),
    ("Blocked", "transparent"),
    ("Span", "yellow"),
];

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Category {
    Other,
    App,
    Gem,
    Core,
    Native,
    Gc,
    GvlWait,
    Blocked,
    Span,
}

impl Category {
    fn of_origin(origin: Origin<'_>) -> Self {
        match origin {
            Origin::App => Self::App,
            Origin::Gem(_) => Self::Gem,
            Origin::Core => Self::Core,
            Origin::Native => Self::Native,
            Origin::Synthetic | Origin::Unknown => Self::Other,
        }
    }

    /// A leaf takes its colour from the state, unless the thread was simply running.
    fn of_state(state: State) -> Option<Self> {
        match state {
            State::Running => None,
            State::Native => Some(Self::Native),
            State::Gc => Some(Self::Gc),
            State::GvlWait => Some(Self::GvlWait),
            State::Blocked => Some(Self::Blocked),
        }
    }
}

/// Samples weigh their value of `metric`.
pub fn write(profile: &Profile, metric: usize, is_gzipped: bool) -> io::Result<Vec<u8>> {
    task::limit_by_input(profile.heap_bytes());
    task::claim(header_bytes(profile));
    let lanes = lanes(profile);
    let used = profile.threads.iter().zip(&lanes).filter(|(_, lane)| !lane.is_empty());
    // Ids must differ, and a merged profile can have one twice.
    let mut taken = Interner::default();
    let mut id = |index: usize, tid: Option<u32>| {
        tid.filter(|&tid| taken.insert(tid)).map_or(json!(format!("#{index}")), Value::from)
    };
    let describe = |(index, (thread, lane)): (usize, (&Thread, _))| {
        let text = task::releasing(|| thread::describe(profile, metric, id(index, thread.tid), thread, lane));
        task::claim(2 * text.len());
        text
    };
    let mut threads: Vec<_> = used.enumerate().map(describe).collect();
    if threads.is_empty() {
        // The viewer refuses a profile without threads.
        threads.push(thread::describe(profile, metric, 0.into(), &Default::default(), &Default::default()));
    }
    let json = format!(
        r#"{{"meta":{},"libs":[],"pages":[],"counters":[],"threads":[{}]}}"#,
        meta(profile, threads.len()),
        threads.join(",")
    );
    if !is_gzipped {
        return Ok(json.into_bytes());
    }
    let mut packer = gzip::packer(Vec::new());
    packer.write_all(json.as_bytes())?;
    packer.finish()
}

fn meta(profile: &Profile, threads: usize) -> Value {
    let category = |(name, color)| json!({ "name": name, "color": color, "subcategories": ["Other"] });
    let entry = |label: &str, value: String| json!({ "label": label, "format": "string", "value": value });
    let metadata =
        profile.metadata.iter().map(|(name, value)| entry(name, value.as_str().map_or(value.to_string(), Into::into)));
    let losses = profile.stats.lost.iter().map(|(reason, count)| entry("Lost", format!("{count} {reason}")));
    let notes = profile.stats.notes.iter().map(|note| entry("Note", note.clone()));
    json!({
        "version": 24,
        "preprocessedProfileVersion": FORMAT_VERSION,
        "product": "stackprof_rs",
        "processType": 0,
        "startTime": profile.window.start_unix_ns.unwrap_or(0) as f64 / NS_IN_A_MS,
        "profilingStartTime": profile.window.duration_ns.map(|_| 0),
        "profilingEndTime": profile.window.duration_ns.map(|ns| ns as f64 / NS_IN_A_MS),
        "interval": profile.stats.requested_hz.filter(|&hz| hz > 0.0).map_or(1.0, |hz| 1000.0 / hz),
        "sampleUnits": { "time": "ms", "eventDelay": "ms", "threadCPUDelta": "ns" },
        "categories": CATEGORIES.map(category),
        "markerSchema": marker_schemas(profile),
        "initialVisibleThreads": Value::from_iter(0..threads),
        "extra": [{ "label": "Profile", "entries": Value::from_iter(metadata.chain(losses).chain(notes)) }],
        "symbolicated": true,
        "stackwalk": 0,
        "usesOnlyOneStackType": true,
        "sourceCodeIsNotOnSearchfox": true,
    })
}

/// One for each kind of span, with a field for each attribute that it ever has.
fn marker_schemas(profile: &Profile) -> Value {
    let mut kinds = OrderedMap::<&str, Interner<&str>>::default();
    for span in &profile.spans {
        let names = profile.label_sets.get(span.attributes).iter().map(|(name, _)| name.as_str());
        kinds.entry(&span.kind).or_default().extend(names);
    }
    Value::from_iter(kinds.into_iter().map(|(kind, names)| {
        let field = |name| json!({ "key": field_key(name), "label": name, "format": "string", "searchable": true });
        json!({
            "name": marker_type(kind),
            "display": ["marker-chart", "marker-table", "timeline-overview"],
            "chartLabel": "{marker.data.caption}",
            "tableLabel": "{marker.data.caption}",
            "tooltipLabel": "{marker.data.caption}",
            "fields": Value::from_iter(names.into_iter().map(field).chain([json!({ "key": "caption", "format": "string", "hidden": true })])),
        })
    }))
}

// The viewer gives meanings of its own to types such as `Network` and to fields such as `type` and `cause`.

fn marker_type(kind: &str) -> String {
    format!("span:{kind}")
}

fn field_key(attribute: &str) -> String {
    format!("_{attribute}")
}
