//! Allocation and live-heap profiles. Everything here needs the GVL, except `sleep`.
//!
//! ```text
//! allocation hook -> windows (is it in one?) -> picking (is it a sample?) -> ledger of each recording
//! free hook       -> followed (may it be a sample?) -> ledger
//! ```
//!
//! These samples skip the ring: their hook holds the GVL, so it may take the sampler's lock.

mod followed;
mod last_stack;
mod ledger;
mod picking;
mod switching;
mod windows;

use magnus::Ruby;

pub use followed::follow_moves;
pub use last_stack::LastStack;
pub use ledger::{Counting, Ledger, Wanted, let_go, take_census};
pub use picking::{Picker, unobserved};
pub use switching::{
    Switch, after_fork, at_safe_point, close_books, expect_ractors, on_collection, reconfigure, start_over,
};
pub use windows::sleep;

use crate::vm::objects::{NewObject, Observer};

struct Hooks;

impl Observer for Hooks {
    #[inline]
    fn allocated(ruby: &Ruby, object: NewObject) {
        if switching::admits(ruby, object) && windows::admits(ruby) {
            picking::offer(ruby, object);
        }
    }

    #[inline]
    fn freed(address: usize) {
        followed::forget(address);
    }
}
