//! From a file's bytes to the top-level fields of its protobuf message, within limits.

use std::borrow::Cow;
use std::io::{ErrorKind, Read};

use flate2::read::MultiGzDecoder;
use prost::encoding::{WireType, decode_key, decode_varint};

use crate::format::ReadError;

pub const MAX_BYTES: usize = 1 << 30;
const TOO_MANY_BYTES: ReadError = ReadError::TooLarge("1 GiB unpacked");
/// Two bytes on disk can be a record of a hundred in memory.
const MAX_RECORDS: usize = 20_000_000;
const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];
/// Enough to tell that an archive holds something else, before the rest is unpacked.
const PREVIEW_BYTES: u64 = 1 << 16;

pub fn is_gzip(file: &[u8]) -> bool {
    file.starts_with(&GZIP_MAGIC)
}

pub fn unpack(file: &[u8]) -> Result<Cow<'_, [u8]>, ReadError> {
    if !is_gzip(file) {
        return if file.len() > MAX_BYTES { Err(TOO_MANY_BYTES) } else { Ok(file.into()) };
    }
    let (mut decoder, mut message) = (MultiGzDecoder::new(file), Vec::new());
    let mut read = |limit: u64, message: &mut Vec<u8>| {
        decoder.by_ref().take(limit).read_to_end(message).map_err(|error| match error.kind() {
            ErrorKind::UnexpectedEof => ReadError::Truncated,
            _ => ReadError::Corrupt(error.to_string()),
        })
    };
    read(PREVIEW_BYTES, &mut message)?;
    if fields(&message).any(|field| matches!(field, Err(ReadError::Foreign))) {
        return Err(ReadError::Foreign);
    }
    read(MAX_BYTES as u64, &mut message)?;
    if message.len() > MAX_BYTES { Err(TOO_MANY_BYTES) } else { Ok(message.into()) }
}

/// Each field's number and, if it is length-delimited, its payload. Ends after the first error.
pub fn fields(mut message: &[u8]) -> impl Iterator<Item = Result<(u32, &[u8]), ReadError>> {
    let mut records = 0;
    std::iter::from_fn(move || {
        if message.is_empty() {
            return None;
        }
        records += 1;
        let too_many = ReadError::TooLarge("20 million records");
        let field = if records > MAX_RECORDS { Err(too_many) } else { take_field(&mut message) };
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
