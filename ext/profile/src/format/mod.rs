//! Readers and writers. No format knows of another.

pub mod html;
pub mod pprof;
pub mod tef;
pub mod text;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum ReadError {
    #[error("it is empty")]
    Empty,
    #[error("it is not a pprof profile")]
    Foreign,
    #[error("it is truncated; copy or record it again")]
    Truncated,
    #[error("it is corrupt: {0}")]
    Corrupt(String),
    #[error("it is past the limit of {0}")]
    TooLarge(&'static str),
    #[error("it has format version {0}, from a newer stackprof_rs; upgrade the gem")]
    NewerVersion(u32),
}
