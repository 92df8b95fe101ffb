//! Readers and writers. No format knows of another.

pub mod firefox;
pub mod folded;
pub mod gmon;
mod gzip;
pub mod html;
mod limits;
pub mod pprof;
pub mod slow_call;
pub mod stackprof;
pub mod tef;
pub mod text;
pub mod trace_dat;
mod wording;

use std::borrow::Cow;

use crate::model::Profile;
pub use limits::MAX_BYTES;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum ReadError {
    #[error("it is empty")]
    Empty,
    #[error("it is not a pprof profile or folded stacks")]
    Foreign,
    #[error("it is not a pprof profile or folded stacks, but {0}")]
    Recognized(&'static str),
    #[error("it is not a pprof profile or folded stacks: line {0} does not end in a count")]
    OtherText(usize),
    #[error("it is truncated or corrupt: line {0} does not end in a count")]
    NoCount(usize),
    #[error("it is truncated; copy or record it again")]
    Truncated,
    #[error("it is corrupt: {0}")]
    Corrupt(String),
    #[error("it holds a Ruby object ({0}), and only plain data is read; keep such objects out of its metadata")]
    NotPlain(String),
    #[error("it is past the limit of {0}")]
    TooLarge(&'static str),
    #[error("it has format version {0}, from a newer stackprof_rs; upgrade the gem")]
    NewerVersion(u32),
}

/// What people are likely to try, by its first bytes.
const OTHER_FILES: [(&[u8], &str); 8] = [
    (b"\x17\x08\x44tracing", "a trace.dat; open it with `trace-cmd report` or KernelShark"),
    (b"\x28\xb5\x2f\xfd", "packed with zstd; unpack it with `zstd -d`"),
    (b"\x04\x22\x4d\x18", "packed with LZ4; unpack it with `lz4 -d`"),
    (b"PK\x03\x04", "a zip archive; unpack it first"),
    (b"PERFILE2", "perf's data; fold the output of `perf script`"),
    (b"<!DOCTYPE", "a web page; use the profile that it was made from"),
    (b"[{\"", "JSON"),
    (b"[\n{", "JSON"),
];

/// pprof, folded stacks or a StackProf dump, gzipped or not, told apart by their content.
pub fn read(file: &[u8]) -> Result<Profile, ReadError> {
    let was_gzipped = gzip::is_gzip(file);
    let bytes = if was_gzipped { Cow::Owned(gzip::unpack(file, check_start)?) } else { Cow::Borrowed(file) };
    limits::check_bytes(bytes.len())?;
    check_kind(&bytes)?;
    if stackprof::is_dump(&bytes) {
        return stackprof::read(&bytes);
    }
    if folded::is_text(&bytes) { folded::read(&bytes) } else { pprof::read(&bytes, was_gzipped) }
}

fn check_kind(start: &[u8]) -> Result<(), ReadError> {
    match OTHER_FILES.iter().find(|(magic, _)| start.starts_with(magic)) {
        Some((_, kind)) => Err(ReadError::Recognized(kind)),
        None if start.trim_ascii().is_empty() => Err(ReadError::Empty),
        None => Ok(()),
    }
}

fn check_start(start: &[u8]) -> Result<(), ReadError> {
    check_kind(start)?;
    if stackprof::is_dump(start) {
        return Ok(());
    }
    if folded::is_text(start) { folded::check_start(start) } else { pprof::check_start(start) }
}
