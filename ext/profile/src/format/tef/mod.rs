//! Chrome trace events, for Perfetto.

mod events;
mod write;

pub use events::{Event, EventWriter, Track};
pub use write::write;
