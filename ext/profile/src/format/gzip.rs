//! Packing files, and unpacking them within the limit.

use std::io::{self, ErrorKind, Read, Write};

use flate2::Compression;
use flate2::read::MultiGzDecoder;
use flate2::write::GzEncoder;

use super::ReadError;
use super::limits::{MAX_BYTES, check_bytes};
use crate::task::{Claiming, Stepping};

/// Enough to tell that an archive holds something else, before the rest is unpacked.
const PREVIEW_BYTES: u64 = 1 << 16;

pub fn is_gzip(file: &[u8]) -> bool {
    file.starts_with(&[0x1f, 0x8b])
}

pub fn packer<W: Write>(out: W) -> GzEncoder<W> {
    GzEncoder::new(out, Compression::new(2))
}

pub fn unpack(file: &[u8], check_start: impl FnOnce(&[u8]) -> Result<(), ReadError>) -> Result<Vec<u8>, ReadError> {
    let (mut decoder, mut bytes) = (unpacker(file), Vec::new());
    decoder.by_ref().take(PREVIEW_BYTES).read_to_end(&mut bytes).map_err(explained)?;
    check_start(&bytes)?;
    // The last bytes give the unpacked size, or in a cut file mean nothing. If it is too much, count without keeping.
    if file.last_chunk().is_some_and(|&size| u32::from_le_bytes(size) as usize > MAX_BYTES) {
        let counted = io::copy(&mut unpacker(file).take(MAX_BYTES as u64 + 1), &mut io::sink());
        check_bytes(counted.map_err(explained)? as usize)?;
    }
    io::copy(&mut decoder.take(MAX_BYTES as u64), &mut Claiming(&mut bytes)).map_err(explained)?;
    check_bytes(bytes.len()).map(|()| bytes)
}

/// Both sides report progress, since either can be long while the other is short.
fn unpacker(file: &[u8]) -> impl Read {
    Stepping(MultiGzDecoder::new(Stepping(file)))
}

fn explained(error: io::Error) -> ReadError {
    if error.kind() == ErrorKind::UnexpectedEof { ReadError::Truncated } else { ReadError::Corrupt(error.to_string()) }
}
