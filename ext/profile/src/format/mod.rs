//! Readers and writers. No format knows of another.

pub mod firefox;
pub mod folded;
pub mod gmon;
pub(crate) mod gzip;
pub mod html;
pub(crate) mod json;
mod limits;
pub mod pprof;
pub mod slow_call;
mod speedscope;
pub mod stackprof;
pub mod tef;
pub mod text;
pub mod trace_dat;
mod weighted;

use std::borrow::Cow;
use std::path::Path;

use encoding_rs::{Encoding, UTF_8};

use crate::model::Profile;
use crate::task;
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
    #[error("line {0} ends in {1:?}, which is not a count; write counts like 1234 or 12.5")]
    OddCount(usize, String),
    #[error("it is in a legacy format of pprof; convert it with `go tool pprof -proto PROGRAM FILE > new.pb.gz`")]
    Legacy,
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

/// pprof, folded stacks, a StackProf dump, or the JSON of speedscope or the Firefox Profiler, gzipped or not, told apart
/// by their content. Only within `task::run` is its memory limited.
pub fn read(file: &[u8]) -> Result<Profile, ReadError> {
    task::limit_by_input(file.len());
    let was_gzipped = gzip::is_gzip(file);
    let bytes = if was_gzipped { Cow::Owned(gzip::unpack(file, check_start)?) } else { Cow::Borrowed(file) };
    limits::check_bytes(bytes.len())?;
    let recoded = recoded(&bytes);
    let bytes = recoded.as_ref().map_or(&*bytes, |text| text.as_bytes());
    check_kind(bytes)?;
    if stackprof::is_dump(bytes) {
        return match stackprof::parse(bytes)? {
            tree if speedscope::is_one(&tree) => speedscope::read(&tree),
            tree if firefox::is_one(&tree) => firefox::read(&tree),
            tree => stackprof::read(tree, bytes),
        };
    }
    if folded::is_text(bytes) { folded::read(bytes) } else { pprof::read(bytes, was_gzipped) }
}

/// A file of a folder that other processes prune. `None` if it is gone, or is no plain file within the limit.
pub(crate) fn stored_bytes(path: &Path) -> Option<Vec<u8>> {
    let size = path.metadata().ok().filter(|about| about.is_file() && about.len() <= MAX_BYTES as u64)?.len();
    task::claim(size as usize);
    std::fs::read(path).ok()
}

/// UTF-16 text as UTF-8. Other files stay as they are, so that bytes which are not UTF-8 can be kept in names.
fn recoded(bytes: &[u8]) -> Option<Cow<'_, str>> {
    let (encoding, _) = Encoding::for_bom(bytes).filter(|&(encoding, _)| encoding != UTF_8)?;
    task::claim(2 * bytes.len());
    Some(encoding.decode(bytes).0)
}

fn check_kind(start: &[u8]) -> Result<(), ReadError> {
    match OTHER_FILES.iter().find(|(magic, _)| start.starts_with(magic)) {
        Some((_, kind)) => Err(ReadError::Recognized(kind)),
        None if start.trim_ascii().is_empty() => Err(ReadError::Empty),
        None if pprof::is_legacy(start) => Err(ReadError::Legacy),
        None => Ok(()),
    }
}

fn check_start(start: &[u8]) -> Result<(), ReadError> {
    let recoded = recoded(start);
    let start = recoded.as_ref().map_or(start, |text| text.as_bytes());
    check_kind(start)?;
    if stackprof::is_dump(start) {
        return Ok(());
    }
    if folded::is_text(start) { folded::check_start(start) } else { pprof::check_start(start) }
}
