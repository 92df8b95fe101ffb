//! The fields of a protobuf message, one by one.

use prost::encoding::{WireType, decode_key, decode_varint};

use crate::format::ReadError;
use crate::format::limits::check_records;
use crate::task;

pub fn corrupt(cause: impl ToString) -> ReadError {
    ReadError::Corrupt(cause.to_string())
}

/// Refuses what cannot be the start of a profile.
pub fn check_start(start: &[u8]) -> Result<(), ReadError> {
    fields(start).find(|field| matches!(field, Err(ReadError::Foreign))).transpose().map(drop)
}

pub struct Field<'a> {
    pub number: u32,
    /// Empty for a varint.
    pub payload: &'a [u8],
    /// With its key, and so a message of one field.
    pub whole: &'a [u8],
}

/// A profile's fields. Ends after the first error.
pub fn fields(message: &[u8]) -> impl Iterator<Item = Result<Field<'_>, ReadError>> {
    fields_where(message, |number, wire_type| {
        matches!(
            (number, wire_type),
            (1..=6 | 11 | 13 | 15, WireType::LengthDelimited) | (7..=10 | 12..=15, WireType::Varint) | (16.., _)
        )
    })
}

pub fn fields_where(
    mut message: &[u8],
    is_expected: fn(u32, WireType) -> bool,
) -> impl Iterator<Item = Result<Field<'_>, ReadError>> {
    let mut records = 0;
    std::iter::from_fn(move || {
        if message.is_empty() {
            return None;
        }
        task::step_at(records);
        records += 1;
        let field = check_records(records).and_then(|()| take_field(&mut message, is_expected));
        if field.is_err() {
            message = &[];
        }
        Some(field)
    })
}

fn take_field<'a>(message: &mut &'a [u8], is_expected: fn(u32, WireType) -> bool) -> Result<Field<'a>, ReadError> {
    const LONGEST_VARINT: usize = 10;
    let start = *message;
    let may_be_cut = message.len() < 2 * LONGEST_VARINT && message.last().is_some_and(|byte| byte & 0x80 != 0);
    let (number, wire_type) =
        decode_key(message).map_err(|_| if may_be_cut { ReadError::Truncated } else { ReadError::Foreign })?;
    let length = match Some(wire_type).filter(|&wire_type| is_expected(number, wire_type)) {
        Some(WireType::LengthDelimited) => decode_varint(message),
        Some(WireType::Varint) => decode_varint(message).map(|_| 0),
        Some(WireType::SixtyFourBit) => Ok(8),
        Some(WireType::ThirtyTwoBit) => Ok(4),
        _ => return Err(ReadError::Foreign),
    };
    let length = length.ok().and_then(|length| usize::try_from(length).ok());
    let (payload, rest) = length.and_then(|length| message.split_at_checked(length)).ok_or(ReadError::Truncated)?;
    *message = rest;
    Ok(Field { number, payload, whole: &start[..start.len() - rest.len()] })
}
