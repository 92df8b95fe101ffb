//! Native stacks of other processes, sampled by the kernel.
//!
//! ```text
//! sources -> rings -> reader (a thread: time order) -> collector (processes, unwinding) -> tally -> Profile, gmon
//! ```

mod collector;
mod event;
mod failure;
mod histograms;
mod order;
mod processes;
mod raw_stacks;
mod reader;
mod record;
mod recording;
mod rings;
mod sources;
mod summary;
mod tally;
mod within;

pub use event::Event;
pub use failure::Failure;
pub use histograms::BinaryHistogram;
pub use recording::{Outcome, Recording, Settings};
pub use sources::Target;
pub use summary::ProcessSummary;
pub use within::Within;
