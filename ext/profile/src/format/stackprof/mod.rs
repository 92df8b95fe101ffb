//! StackProf's result Hash, in the Marshal and JSON files that it is saved as.

mod call_graph;
mod marshal_in;
mod marshal_out;
mod pace;
mod read;
mod write;

pub use read::plain_data;
pub(super) use read::{is_dump, parse, read};
pub use write::{Dump, write};

/// StackProf's file name for a method in C.
const C_FILE: &str = "<cfunc>";
