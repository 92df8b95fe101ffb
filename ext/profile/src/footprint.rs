//! About how much memory it takes to copy or write the parts of a profile, to be claimed beforehand.

use serde_json::Value;

use crate::model::{Function, Profile};
use crate::task;

pub const VALUE_BYTES: usize = size_of::<Value>();
/// A small Array or Hash of values, and its text.
pub const RECORD_BYTES: usize = 8 * VALUE_BYTES;

/// The most that `text` becomes in any format, where one byte may be written as `\u003c`.
pub fn escaped_bytes(text: &str) -> usize {
    task::step(text.len() / 8);
    text.len() + 5 * text.bytes().filter(|byte| !matches!(byte, b' '..=b'~') || b"\"\\<`|".contains(byte)).count()
}

/// Text as a value, and then in the output.
pub fn text_bytes(text: &str) -> usize {
    2 * (VALUE_BYTES + escaped_bytes(text))
}

pub fn function_bytes(function: &Function) -> usize {
    RECORD_BYTES + text_bytes(&function.name) + function.file.as_deref().map_or(0, text_bytes)
}

pub fn labels_bytes(labels: &[(String, String)]) -> usize {
    labels.iter().map(|(name, value)| text_bytes(name) + text_bytes(value)).sum()
}

/// Metrics, notes, losses, endpoints, metadata and tracepoints' formats.
pub fn header_bytes(profile: &Profile) -> usize {
    let (stats, metrics) = (&profile.stats, profile.metrics.iter().flat_map(|metric| [&metric.name, &metric.unit]));
    let texts = metrics.chain(&stats.notes).chain(stats.lost.keys()).chain(profile.metadata.keys()).map(String::as_str);
    let texts = texts.chain(stats.requests.iter().flatten().map(|(endpoint, _)| endpoint.as_str()));
    let texts = texts.chain(profile.event_formats.iter().flat_map(|format| [format.system(), format.text()]));
    texts.map(|text| RECORD_BYTES + text_bytes(text)).chain(profile.metadata.values().map(value_bytes)).sum()
}

fn value_bytes(value: &Value) -> usize {
    match value {
        Value::String(text) => text_bytes(text),
        Value::Array(elements) => 2 * VALUE_BYTES + elements.iter().map(value_bytes).sum::<usize>(),
        Value::Object(members) => {
            RECORD_BYTES + members.iter().map(|(name, member)| text_bytes(name) + value_bytes(member)).sum::<usize>()
        }
        _ => 2 * VALUE_BYTES,
    }
}
