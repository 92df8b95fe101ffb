//! Questions asked of a profile, and profiles made from others.

mod gc_spans;
mod top;

pub use gc_spans::{GC_SPAN, estimate_gc_spans};
pub use top::{TopRow, top};
