//! Decodes all but a profile's samples and spans, a field at a time, so that each one's memory is claimed first.

use prost::Message;

use super::extension::{self, EVENT_FORMAT_FIELD, Extension, SPAN_FIELD};
use super::fields::{fields, fields_where};
use super::messages::{COMMENT_FIELD, EXTENSION_FIELD, LOCATION_FIELD, SAMPLE_FIELD, Tables};
use crate::format::ReadError;
use crate::format::limits::check_metrics;
use crate::task;

/// The most that a field takes besides what it holds: its row in a table, and the reader's index of that.
const ROW_BYTES: usize = 128;
/// The most that a byte of a list becomes: a line of two bytes is 16, and then a frame's id.
const LIST_GROWTH: usize = 10;

/// Also gives the spans, still encoded.
pub fn decode(message: &[u8], was_gzipped: bool) -> Result<(Tables, Vec<&[u8]>), ReadError> {
    // gzip has checked its length and checksum, and plain text often looks like a cut field: only a run of whole
    // fields before the cut shows a truncated profile.
    const FIELDS_OF_A_PROFILE: usize = 4;
    for (index, field) in fields(message).enumerate() {
        match field {
            Err(ReadError::Truncated) if was_gzipped || index < FIELDS_OF_A_PROFILE => return Err(ReadError::Foreign),
            other => other?,
        };
    }
    let (mut tables, mut spans) = (Tables::default(), Vec::new());
    for field in fields(message).flatten() {
        match field.number {
            SAMPLE_FIELD => {}
            EXTENSION_FIELD => merge_extension(tables.extension.get_or_insert_default(), field.payload, &mut spans)?,
            LOCATION_FIELD | COMMENT_FIELD => merge(&mut tables, field.whole, LIST_GROWTH)?,
            _ => merge(&mut tables, field.whole, 1)?,
        }
    }
    if tables.sample_types.is_empty() || tables.strings.first().is_none_or(|first| !first.is_empty()) {
        return Err(ReadError::Foreign);
    }
    check_metrics(tables.sample_types.len())?;
    match tables.extension.as_ref().map(|extension| extension.version) {
        Some(version) if version > extension::VERSION => Err(ReadError::NewerVersion(version)),
        _ => Ok((tables, spans)),
    }
}

fn merge_extension<'a>(
    extension: &mut Extension,
    message: &'a [u8],
    spans: &mut Vec<&'a [u8]>,
) -> Result<(), ReadError> {
    for field in fields_where(message, |_, _| true) {
        let field = field.map_err(|cause| if cause == ReadError::Truncated { ReadError::Foreign } else { cause })?;
        match field.number {
            SPAN_FIELD => {
                task::claim(size_of::<&[u8]>());
                spans.push(field.payload);
            }
            EVENT_FORMAT_FIELD => merge(extension, field.whole, LIST_GROWTH)?,
            _ => merge(extension, field.whole, 1)?,
        }
    }
    Ok(())
}

fn merge(message: &mut impl Message, field: &[u8], growth: usize) -> Result<(), ReadError> {
    task::claim(ROW_BYTES + growth * field.len());
    message.merge(field).map_err(|_| ReadError::Foreign)
}
