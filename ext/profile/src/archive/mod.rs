//! What the middleware stores, and how its dashboard reads that inside the app without hurting it.
//!
//! A capture has a summary in its gzip header, so a list reads a few kilobytes of each. A window has each endpoint's
//! totals in its metadata, so a table reads no samples. An endpoint's profile is added up one window at a time.

mod capture_summary;
mod endpoint_profile;
mod latencies;
mod memory;
mod overview;
mod totals;
mod window;

pub use capture_summary::{summaries, write_capture};
pub use endpoint_profile::endpoint_profile;
pub use memory::memory_readings;
pub use overview::{OTHER_ENDPOINTS, overview};
pub use totals::{Outcome, Totals, Used};
