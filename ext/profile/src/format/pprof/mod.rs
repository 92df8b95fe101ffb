//! The project's file format: gzipped pprof with one extra field. `docs/file-format.md` is its specification.

mod extension;
mod fields;
mod legacy;
mod locations;
mod messages;
mod read;
mod strings;
mod tables;
mod write;

pub(super) use fields::check_start;
pub(super) use legacy::is_legacy;
pub(super) use read::read;
pub use write::write;
