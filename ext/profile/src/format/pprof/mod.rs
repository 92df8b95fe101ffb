//! The project's file format: gzipped pprof with one extra field. `docs/file-format.md` is its specification.

mod extension;
mod messages;
mod read;
mod strings;
mod unpack;
mod write;

pub use read::read;
pub use unpack::MAX_BYTES;
pub use write::write;
