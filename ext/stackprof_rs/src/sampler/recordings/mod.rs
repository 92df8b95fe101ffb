//! What wants samples: recordings, and the open calls of watchers. Each thins the one stream to its own rate.

mod all;
mod call;
mod calls;
mod fiber_clocks;
mod history;
mod ledger;
mod meanwhile;
mod members;
pub mod notes;
mod options;
mod pace;
mod preemption;
mod recording;
mod scope;
mod thinners;

pub use all::Recordings;
pub use call::{Call, Owner, POLLING_PAUSE_NS, Terms};
pub use calls::Calls;
pub use history::History;
pub use meanwhile::Others;
pub use options::{Counting, Options, Threads, Wanted};
pub use recording::{Cut, Phase, Readings, Recording};
