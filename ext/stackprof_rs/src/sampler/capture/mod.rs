//! What runs in the signal handler and in Ruby's GVL and GC hooks, and the queue out of them.
//!
//! Nothing here allocates, calls Ruby or takes the sampler's lock, and nothing here imports the rest of the sampler.

mod absence;
mod births;
pub mod flags;
pub mod gc_pauses;
#[cfg(feature = "linux")]
mod handler;
pub mod native_copies;
mod queue;
mod record;
pub mod ring;
mod slots;
mod sums;
pub mod ticks;
pub mod waits;

pub use births::{note_birth, take_birth};
#[cfg(feature = "linux")]
pub use handler::claim;
pub use queue::Receiver;
pub use record::{Copied, Event, Labels, Record, Stack};
pub use slots::{SlotId, any_in_use, forget_tids_after_fork, fork_count, own_tid};
pub use sums::Sums;

#[cfg(not(feature = "linux"))]
pub fn claim(_signal: i32) -> bool {
    false
}
