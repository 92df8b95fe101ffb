//! The project's file format: gzipped pprof with one extra field. `docs/reference/file-format.md` is its specification.

mod extension;
mod fields;
mod label;
mod legacy;
mod locations;
mod messages;
mod outline;
mod read;
mod strings;
mod tables;
mod write;

pub(crate) use fields::check_start;
pub(super) use legacy::is_legacy;
pub(crate) use outline::{Outline, outline};
pub(crate) use read::read;
pub use write::write;
