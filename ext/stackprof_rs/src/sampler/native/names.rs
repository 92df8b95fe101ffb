//! The native functions in the raw stacks. Unlike Ruby's, they are named at once, since that needs no GVL.

use stackprof_linux::unwind::{Location, Modules, Namer};
use stackprof_profile::model::{Frame, Function, FunctionId, Stacks};

/// Parsing holds the sampler's lock, and takes several times this in memory.
const MOST_DEBUG_BYTES: u64 = 4 << 20;
/// Ids from here on are native.
const FIRST_ID: FunctionId = 1 << 31;

pub struct NativeNames {
    namer: Namer,
    table: Stacks<Function>,
}

impl Default for NativeNames {
    fn default() -> Self {
        Self { namer: Namer::with_debug_info_up_to(MOST_DEBUG_BYTES), table: Stacks::default() }
    }
}

impl NativeNames {
    /// Outermost first.
    pub fn frames(&mut self, modules: &Modules, location: Location) -> impl Iterator<Item = Frame> {
        let ids = self.namer.frames(modules, &mut self.table, location);
        ids.iter().map(|&id| self.table.frame(id)).map(|frame| Frame { function: FIRST_ID + frame.function, ..frame })
    }

    pub fn function(&self, id: FunctionId) -> Option<&Function> {
        self.table.functions().get_index(id.checked_sub(FIRST_ID)? as usize)
    }
}
