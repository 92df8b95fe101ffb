//! The objects that are still alive, with the stacks that made them.
//!
//! A sample by count cannot see a few large objects, and walking the stack for every object costs too much. So each
//! object gets only a site: a hash of the top of its stack. A census measures every object and adds up each site exactly.
//! The samples, which have whole stacks and labels, then say how to share a site's sum out.

mod census;
mod live_objects;
mod site_map;

pub use census::{Census, Survey};
pub use live_objects::{LiveObjects, Sampled};
pub use site_map::{Site, SiteMap};
