//! What the dashboard lists of a capture: its times, its request and its findings.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::findings::{Finding, Place, queued_ns};
use crate::format::slow_call::SlowCall;
use crate::format::{self, gzip, pprof};
use crate::model::{Profile, short_path};
use crate::task::{self, Claiming};

/// Of the field in the gzip header.
const TAG: [u8; 2] = *b"Sp";
/// Another release may find other things, so it works the summary out afresh.
const RELEASE: &str = env!("CARGO_PKG_VERSION");
const LISTED_METADATA: &str =
    "name method path status request_id error queue job_id still_streaming asked_for was_fast unfinished";
/// A job's details are the app's own, and can be any length.
const LONGEST_TEXT: usize = 1000;

pub fn write_capture(profile: &Profile, base_folder: Option<&str>) -> io::Result<Vec<u8>> {
    let mut file = Vec::new();
    pprof::write(profile, Claiming(&mut file))?;
    gzip::put_extra(&mut file, TAG, json!([RELEASE, summary(profile, base_folder)]).to_string().as_bytes());
    Ok(file)
}

/// For each file its summary; null if it is gone or damaged; or false if it has to be read whole, and `patience` had
/// run out.
pub fn summaries(paths: &[PathBuf], base_folder: Option<&str>, patience: Duration) -> Vec<Value> {
    let began = Instant::now();
    let afresh = |path: &Path| Some(summary(&format::read(&format::stored_bytes(path)?).ok()?, base_folder));
    let one = |path: &PathBuf| match stored_summary(path) {
        Some(summary) => summary,
        None if began.elapsed() > patience => false.into(),
        None => task::releasing(|| afresh(path)).into(),
    };
    paths.iter().map(one).collect()
}

fn stored_summary(path: &Path) -> Option<Value> {
    task::step(1000);
    let field = gzip::extra(File::open(Some(path).filter(|it| it.is_file())?).ok()?, TAG)?;
    let (release, summary): (String, Value) = serde_json::from_slice(&field).ok()?;
    (release == RELEASE && summary.is_object()).then_some(summary)
}

/// Times are in seconds.
fn summary(profile: &Profile, base_folder: Option<&str>) -> Value {
    let (call, seconds) = (SlowCall::new(profile, base_folder), |ns: u64| ns as f64 / 1e9);
    let with_place = |mut object: Value, place: Option<&Place>| {
        object["file"] = place.map(|place| short_path(&place.file, base_folder)).into();
        object["line"] = place.and_then(|place| place.line).into();
        object
    };
    let finding = |Finding { kind, ns, share, count, place, culprit, summary, remedy }: &Finding| {
        let culprit = culprit.as_ref().map(|culprit| {
            with_place(json!({ "name": culprit.name, "seconds": seconds(culprit.ns) }), culprit.place.as_ref())
        });
        let facts = json!({
            "kind": kind.name(), "seconds": seconds(*ns), "share": share, "count": count, "culprit": culprit,
            "summary": summary, "remedy": remedy,
        });
        with_place(facts, place.as_ref())
    };
    let mut summary = json!({
        "started_ns": profile.window.start_unix_ns,
        "elapsed": profile.window.duration_ns.map(seconds),
        "queued": queued_ns(profile).map(seconds),
        "cause": call.cause(),
        "findings": Value::from_iter(call.findings().iter().map(finding)),
    });
    for key in LISTED_METADATA.split(' ') {
        summary[key] = match profile.metadata.get(key) {
            Some(Value::String(text)) => text.chars().take(LONGEST_TEXT).collect::<String>().into(),
            Some(plain @ (Value::Number(_) | Value::Bool(_))) => plain.clone(),
            _ => Value::Null,
        };
    }
    summary
}
