//! Native frames under Ruby's. A tick only copies registers and stack; they are unwound when the ring is emptied.

mod captures;
mod names;
mod tail;

pub use captures::{Capture, Outbox};
pub use names::NativeNames;
use stackprof_linux::sys::clock;
use stackprof_linux::unwind::{AddressSpace, ModuleKind, Modules};
use stackprof_profile::model::StackId;
use tail::{Reach, Tail};

use super::state::Sampler;
use super::{notes, ring};
use crate::vm;

/// The loader would say when a library comes or goes, but only under a lock that a forked child may inherit held.
/// So the mappings are read again when an address is in none, and this often in case one was replaced.
const MAPPINGS_LAST_NS: u64 = 1_000_000_000;
const PAUSE_AFTER_READING_IN_VAIN_NS: u64 = 250_000_000;

/// Made for the first recording that wants native frames, and kept so that the next need not read the files again.
pub struct Native {
    pub inbox: captures::Inbox,
    modules: Modules,
    /// `None` if `/proc` cannot be read.
    space: Option<AddressSpace>,
    read_at: u64,
    paused_until: u64,
    tail: Tail,
}

impl Native {
    /// The caller must not hold the ring's lock.
    pub fn open() -> Self {
        let (outbox, inbox) = captures::open();
        ring::lock().send_captures_to(outbox);
        Self { inbox, modules: Modules::default(), space: None, read_at: 0, paused_until: 0, tail: Tail::default() }
    }

    pub fn forget_mappings(&mut self) {
        (self.space, self.read_at, self.paused_until) = (None, 0, 0);
    }

    fn unwind(&mut self, capture: &Capture, reach: Reach) {
        self.unwind_as_mapped(capture, reach);
        let age_ns = capture.time_ns.saturating_sub(self.read_at);
        let may_be_new = self.tail.was_lost && age_ns > 0 && capture.time_ns > self.paused_until;
        if may_be_new || (age_ns > MAPPINGS_LAST_NS && !self.tail.frames.is_empty()) {
            self.read_at = clock::monotonic();
            self.space = AddressSpace::of_own_process().ok().or(self.space.take());
            self.unwind_as_mapped(capture, reach);
            if self.tail.was_lost {
                self.paused_until = self.read_at + PAUSE_AFTER_READING_IN_VAIN_NS;
            }
        }
    }

    fn unwind_as_mapped(&mut self, capture: &Capture, reach: Reach) {
        match &self.space {
            Some(space) => self.tail.unwind(space, &mut self.modules, capture, reach),
            None => self.tail = Tail { was_lost: true, ..Tail::default() },
        }
    }

    /// What the last stack lacks.
    fn note(&self) -> Option<String> {
        let mut modules = self.tail.frames.iter().map(|frame| frame.module);
        match modules.find(|&id| self.modules.get(id).kind() == ModuleKind::Unreadable) {
            Some(unreadable) => self.modules.problem(unreadable),
            None => self.space.is_none().then(|| notes::NO_MAPPINGS.into()),
        }
    }
}

impl Sampler {
    /// `stack` is the one that the ring's reader holds.
    pub fn with_native_frames(&mut self, stack: StackId, capture: &Capture) -> StackId {
        let Some((native, reader)) = self.native.as_mut().zip(self.reader.as_ref()) else { return stack };
        // Parsing debug information and demangling recurse, and a fiber may be the one that empties the ring.
        let mixed = vm::stack::on_spare(|| {
            native.unwind(capture, Reach::of(reader.frames()));
            self.raw.with_native_frames(stack, &native.modules, &native.tail.frames, native.tail.is_cut)
        });
        if let Some(note) = native.note() {
            self.active().filter(|it| it.options.native).for_each(|subscription| subscription.recorder.note(&note));
        }
        mixed
    }
}
