//! State that only the GVL guards, for a hook that runs too often to take a lock.

use std::cell::RefCell;

use magnus::Ruby;

use super::gc::Collector;

pub struct WithGvl<T>(RefCell<T>);

// SAFETY: it is reached only by the thread that holds the main Ractor's GVL, or by a collection, which stops all others.
unsafe impl<T: Send> Sync for WithGvl<T> {}

impl<T> WithGvl<T> {
    pub const fn new(value: T) -> Self {
        Self(RefCell::new(value))
    }

    /// Only in the main Ractor, and `work` must not let go of the GVL. `None` from within another call's `work`.
    #[inline]
    pub fn with<R>(&self, _gvl: &Ruby, work: impl FnOnce(&mut T) -> R) -> Option<R> {
        self.0.try_borrow_mut().ok().map(|mut value| work(&mut value))
    }

    pub fn in_collection<R>(&self, _: &Collector, work: impl FnOnce(&mut T) -> R) -> Option<R> {
        self.with(&super::ruby_in_callback(), work)
    }
}
