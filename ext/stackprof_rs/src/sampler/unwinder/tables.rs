//! Unwinds and names a copied stack, by the tables in the process's binaries.

use stackprof_profile::model::{Frame, Function, Stacks};

use super::tail::Tail;
use super::{Reach, Unwound};
use crate::platform::clock;
use crate::platform::unwind::{AddressSpace, ModuleKind, Modules, Namer};
use crate::sampler::capture::native_copies::NativeCopy;

/// The loader would say when a library comes or goes, but only under a lock that a forked child may inherit held.
/// So the mappings are read again when an address is in none, and this often in case one was replaced.
const MAPPINGS_LAST_NS: u64 = 1_000_000_000;
const PAUSE_AFTER_READING_IN_VAIN_NS: u64 = 250_000_000;
/// Parsing takes several times this in memory, and whoever ends a recording waits for it.
const MOST_DEBUG_BYTES: u64 = 4 << 20;

const NO_MAPPINGS: &str = "Native frames are missing, because /proc/self/maps could not be read.";

/// Keeps what it has read of binaries, so that the next recording need not read the files again.
#[derive(Default)]
pub struct Unwinder {
    modules: Modules,
    /// `None` if `/proc` cannot be read.
    space: Option<AddressSpace>,
    read_at: u64,
    paused_until: u64,
    tail: Tail,
    namer: Option<Namer>,
    names: Stacks<Function>,
    frames: Vec<Frame>,
}

impl Unwinder {
    pub fn forget_mappings(&mut self) {
        (self.space, self.read_at, self.paused_until) = (None, 0, 0);
    }

    pub fn forget_names(&mut self) {
        (self.namer, self.names) = (None, Stacks::default());
    }

    pub fn unwind(&mut self, copy: &NativeCopy, reach: Reach) -> Unwound<'_> {
        self.find_tail(copy, reach);
        let namer = self.namer.get_or_insert_with(|| Namer::with_debug_info_up_to(MOST_DEBUG_BYTES));
        self.frames.clear();
        for &location in self.tail.frames.iter().rev() {
            let ids = namer.frames(&self.modules, &mut self.names, location);
            self.frames.extend(ids.iter().map(|&id| self.names.frame(id)));
        }
        Unwound { names: &self.names, frames: &self.frames, is_cut: self.tail.is_cut, note: self.note() }
    }

    fn find_tail(&mut self, copy: &NativeCopy, reach: Reach) {
        self.find_tail_as_mapped(copy, reach);
        let age_ns = copy.time_ns().saturating_sub(self.read_at);
        let may_be_new = self.tail.was_lost && age_ns > 0 && copy.time_ns() > self.paused_until;
        if may_be_new || (age_ns > MAPPINGS_LAST_NS && !self.tail.frames.is_empty()) {
            self.read_at = clock::monotonic();
            self.space = AddressSpace::of_own_process().ok().or(self.space.take());
            self.find_tail_as_mapped(copy, reach);
            if self.tail.was_lost {
                self.paused_until = self.read_at + PAUSE_AFTER_READING_IN_VAIN_NS;
            }
        }
    }

    fn find_tail_as_mapped(&mut self, copy: &NativeCopy, reach: Reach) {
        match &self.space {
            Some(space) => self.tail.unwind(space, &mut self.modules, copy, reach),
            None => self.tail = Tail { was_lost: true, ..Tail::default() },
        }
    }

    fn note(&self) -> Option<String> {
        let mut modules = self.tail.frames.iter().map(|frame| frame.module);
        match modules.find(|&id| self.modules.get(id).kind() == ModuleKind::Unreadable) {
            Some(unreadable) => self.modules.problem(unreadable),
            None => self.space.is_none().then(|| NO_MAPPINGS.into()),
        }
    }
}
