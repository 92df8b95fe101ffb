//! Chrome trace events, for Perfetto.

mod events;

pub use events::{Event, EventWriter, Track};
