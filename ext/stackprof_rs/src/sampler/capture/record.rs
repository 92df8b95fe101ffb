//! One observation of a thread, on its way through the ring.

use stackprof_profile::model::State;

use super::slots::SlotId;
use crate::vm::Object;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event {
    /// The thread was on a CPU; the weight is an estimate.
    Tick,
    /// The thread waited for a measured time.
    Wait,
    /// A poll found the thread waiting; the weight is an estimate.
    Stall,
    /// The thread is still in the wait that the last poll found.
    StallGoesOn,
    /// For the timeline. Has no stack.
    GcPause,
    /// Has no weight: only gives the stack for a later `Stack::AsBefore`.
    Bookmark,
    /// A fiber waited for a measured time while its thread ran others. Only its calls count this.
    Away,
    /// Has no weight: somebody asked what the thread is doing now.
    Look,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stack {
    /// The one that `WriterGuard::walk` has just read.
    Walked,
    /// The stack of the thread's last record in the same state.
    AsBefore,
    /// The thread had yet to run its first line.
    NotBegun,
    LostToFault,
    LostToGc,
    LostUnguarded,
    LostToFullRing,
}

impl Stack {
    /// The reason to report if no stack can be given.
    pub fn loss(self) -> &'static str {
        match self {
            Self::Walked | Self::NotBegun | Self::LostToFault => "walk_fault",
            Self::AsBefore | Self::LostToGc => "during_gc",
            Self::LostUnguarded => "walk_unguarded",
            Self::LostToFullRing => "queue_full",
        }
    }
}

/// Whether registers and stack bytes were sent beside a record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Copied {
    No,
    Yes,
    NoRoom,
}

impl Copied {
    pub const LOSS: &str = "native_queue_full";
}

/// What a fiber's samples are labelled with.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Labels {
    /// A frozen Ruby Hash, or `NONE`.
    pub hash: Object,
    /// The request whose endpoint they get once that is known, or 0.
    pub request: u64,
    /// The request began on this very fiber, so its clocks were running.
    pub is_timed: bool,
}

impl Labels {
    pub const NONE: Self = Self { hash: Object::NONE, request: 0, is_timed: false };
}

#[derive(Clone, Copy, Debug)]
pub struct Record {
    pub slot: SlotId,
    pub serial: u64,
    pub event: Event,
    pub state: State,
    pub stack: Stack,
    pub copied: Copied,
    pub labels: Labels,
    pub scope: u64,
    /// Two records with the same count come from one turn of one fiber.
    pub switches: u32,
    pub end_ns: u64,
    pub weight_ns: u64,
}

impl Record {
    pub fn new(slot: SlotId, event: Event, state: State, stack: Stack, end_ns: u64, weight_ns: u64) -> Self {
        let (serial, labels, scope) = (slot.serial(), slot.labels_for_sample(), slot.scope());
        let switches = slot.fiber_switches.get() as u32;
        Self { slot, serial, event, state, stack, copied: Copied::No, labels, scope, switches, end_ns, weight_ns }
    }
}
