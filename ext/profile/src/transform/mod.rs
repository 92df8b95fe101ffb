//! Questions asked of a profile, and profiles made from others.

mod call_tree;
mod copy;
mod diff;
mod endpoint_changes;
mod filter;
mod gc_spans;
mod lines;
mod merge;
mod regroup;
mod scale;
mod series;
mod sum;
mod timeline;
mod top;

pub use call_tree::call_tree;
pub use diff::diff;
pub use endpoint_changes::{EndpointChange, FEWEST_REQUESTS, LineChange, endpoint_changes};
pub use filter::{Filter, filter};
pub use gc_spans::{GC_SPAN, estimate_gc_spans};
pub use lines::{LineValues, Neighborhood, app_lines, neighborhood};
pub use merge::{Mismatch, merge};
pub use regroup::{By, regroup};
pub use scale::{per_request, scale};
pub use series::split_into_series;
pub use sum::Sum;
pub use timeline::{Lane, Slice, lanes};
pub use top::{TopRow, top};
