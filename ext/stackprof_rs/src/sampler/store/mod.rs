//! Stacks and labels as Ruby objects, which are pinned until someone with the GVL gives them names.

mod frame_names;
mod labels;
mod last_stack;
mod stacks;

pub use frame_names::function_of;
pub use labels::label_set;
pub use stacks::{RawStacks, Synthetic, set_own_folder};
