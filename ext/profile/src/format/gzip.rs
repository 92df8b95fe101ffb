//! Packing files, and unpacking them within the limit.

use std::io::{self, ErrorKind, Read, Write};

use flate2::Compression;
use flate2::bufread::MultiGzDecoder;
use flate2::write::GzEncoder;

use super::ReadError;
use super::limits::{MAX_BYTES, check_bytes};

/// Enough to tell that an archive holds something else, before the rest is unpacked.
const PREVIEW_BYTES: u64 = 1 << 16;

pub fn is_gzip(file: &[u8]) -> bool {
    file.starts_with(&[0x1f, 0x8b])
}

pub fn packer<W: Write>(out: W) -> GzEncoder<W> {
    GzEncoder::new(out, Compression::new(2))
}

pub fn unpack(file: &[u8], check_start: impl FnOnce(&[u8]) -> Result<(), ReadError>) -> Result<Vec<u8>, ReadError> {
    let (mut decoder, mut bytes) = (MultiGzDecoder::new(file), Vec::new());
    decoder.by_ref().take(PREVIEW_BYTES).read_to_end(&mut bytes).map_err(explained)?;
    check_start(&bytes)?;
    // The last bytes give the unpacked size, or in a cut file mean nothing. If it is too much, count without keeping.
    if file.last_chunk().is_some_and(|&size| u32::from_le_bytes(size) as usize > MAX_BYTES) {
        let counted = io::copy(&mut MultiGzDecoder::new(file).take(MAX_BYTES as u64 + 1), &mut io::sink());
        check_bytes(counted.map_err(explained)? as usize)?;
    }
    decoder.take(MAX_BYTES as u64).read_to_end(&mut bytes).map_err(explained)?;
    check_bytes(bytes.len()).map(|()| bytes)
}

fn explained(error: io::Error) -> ReadError {
    if error.kind() == ErrorKind::UnexpectedEof { ReadError::Truncated } else { ReadError::Corrupt(error.to_string()) }
}
