//! Allocation and live-heap profiles. Everything here needs the GVL, except `sleep`.
//!
//! ```text
//! allocation hook -> windows (is it in one?) -> sites (for the heap) -> picking (is it a sample?) -> each recording
//! ```
//!
//! These samples skip the ring: their hook holds the GVL, so it may take the sampler's lock.

mod census;
mod pacing;
mod picking;
mod sites;
mod switching;
mod windows;

pub use census::{let_go, take_census};
pub use sites::follow_moves;
pub use switching::{after_fork, at_safe_point, close_books, expect_ractors, on_collection, reconfigure, start_over};
pub use windows::sleep;
