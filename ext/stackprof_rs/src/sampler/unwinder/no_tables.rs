//! The portable build copies no native stacks, so it has nothing to unwind.

use stackprof_profile::model::{Function, Stacks};

use super::{Reach, Unwound};
use crate::sampler::capture::native_copies::NativeCopy;

#[derive(Default)]
pub struct Unwinder(Stacks<Function>);

impl Unwinder {
    pub fn forget_mappings(&mut self) {}

    pub fn forget_names(&mut self) {}

    pub fn unwind(&mut self, _: &NativeCopy, _: Reach) -> Unwound<'_> {
        Unwound { names: &self.0, frames: &[], is_cut: false, note: None }
    }
}
