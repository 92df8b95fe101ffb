//! The little of one of our files that can be had without reading its samples.

use prost::Message;

use super::extension::{self, METADATA_FIELD, VERSION_FIELD};
use super::fields::{fields, fields_where};
use super::messages::{DURATION_FIELD, EXTENSION_FIELD, STRING_FIELD, TIME_FIELD, Tables};

#[derive(Default)]
pub struct Outline<'a> {
    pub start_unix_ns: i64,
    pub duration_ns: i64,
    pub metadata_json: &'a str,
    strings: Vec<&'a [u8]>,
}

impl Outline<'_> {
    /// Whether some metric, label or function may have this name or value.
    pub fn has_text(&self, text: &str) -> bool {
        self.strings.contains(&text.as_bytes())
    }
}

/// `None` if it is damaged, or has a newer format.
pub fn outline(message: &[u8]) -> Option<Outline<'_>> {
    let (mut outline, mut times, mut own) = (Outline::default(), Tables::default(), extension::Extension::default());
    for field in fields(message) {
        let field = field.ok()?;
        match field.number {
            STRING_FIELD => outline.strings.push(field.payload),
            TIME_FIELD | DURATION_FIELD => times.merge(field.whole).ok()?,
            EXTENSION_FIELD => {
                for field in fields_where(field.payload, |_, _| true) {
                    let field = field.ok()?;
                    match field.number {
                        VERSION_FIELD => own.merge(field.whole).ok()?,
                        METADATA_FIELD => outline.metadata_json = str::from_utf8(field.payload).ok()?,
                        _ => {}
                    }
                }
            }
            _ => {}
        }
    }
    let (start_unix_ns, duration_ns) = (times.time_nanos, times.duration_nanos);
    (own.version <= extension::VERSION).then_some(Outline { start_unix_ns, duration_ns, ..outline })
}
