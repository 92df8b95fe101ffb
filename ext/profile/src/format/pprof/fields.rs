//! The top-level fields of a protobuf message.

use prost::encoding::{WireType, decode_key, decode_varint};

use crate::format::ReadError;
use crate::format::limits::check_records;

/// Refuses what cannot be the start of a profile.
pub fn check_start(start: &[u8]) -> Result<(), ReadError> {
    fields(start).find(|field| *field == Err(ReadError::Foreign)).transpose().map(drop)
}

/// Each field's number and, if it is length-delimited, its payload. Ends after the first error.
pub fn fields(mut message: &[u8]) -> impl Iterator<Item = Result<(u32, &[u8]), ReadError>> {
    let mut records = 0;
    std::iter::from_fn(move || {
        if message.is_empty() {
            return None;
        }
        records += 1;
        let field = check_records(records).and_then(|()| take_field(&mut message));
        if field.is_err() {
            message = &[];
        }
        Some(field)
    })
}

fn take_field<'a>(message: &mut &'a [u8]) -> Result<(u32, &'a [u8]), ReadError> {
    const LONGEST_VARINT: usize = 10;
    let may_be_cut = message.len() < 2 * LONGEST_VARINT && message.last().is_some_and(|byte| byte & 0x80 != 0);
    let (number, wire_type) =
        decode_key(message).map_err(|_| if may_be_cut { ReadError::Truncated } else { ReadError::Foreign })?;
    let length = match (number, wire_type) {
        (1..=6 | 11 | 13 | 15.., WireType::LengthDelimited) => decode_varint(message),
        (7..=10 | 12.., WireType::Varint) => decode_varint(message).map(|_| 0),
        (16.., WireType::SixtyFourBit) => Ok(8),
        (16.., WireType::ThirtyTwoBit) => Ok(4),
        _ => return Err(ReadError::Foreign),
    };
    let length = length.ok().and_then(|length| usize::try_from(length).ok());
    let (payload, rest) = length.and_then(|length| message.split_at_checked(length)).ok_or(ReadError::Truncated)?;
    *message = rest;
    Ok((number, payload))
}
