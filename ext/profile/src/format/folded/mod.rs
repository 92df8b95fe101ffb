//! Folded stacks: a line for each stack, its names from the root joined by `;`, then a space and a count.
//!
//! A difference has two counts, before and after, as `difffolded.pl` writes them and `flamegraph.pl` reads them.

mod read;
mod write;

pub(super) use read::{check_start, is_text, read};
pub use write::write;
