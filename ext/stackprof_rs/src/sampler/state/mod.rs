//! The process's one sampler, behind its lock. The files beside this one each hold a job of it.
//!
//! Locking: requests and collections wait for this lock, and the worker takes it without the GVL. So while holding it,
//! never allocate a Ruby object, call Ruby, wait for the GVL or do slow work. Signal handlers never take it.

mod arming;
pub mod callbacks;
mod draining;
mod feeds;
mod marking;
pub mod naming;
mod tracking;
pub mod unwinding;
mod witnessing;

use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

use stackprof_profile::findings::blame::Actor;

use super::capture::Receiver;
use super::recordings::{Calls, Others, Recordings};
use super::store::RawStacks;
use super::threads::{Registry, SignalChoice};

pub type Locked = MutexGuard<'static, Sampler>;

static SAMPLER: LazyLock<Mutex<Sampler>> = LazyLock::new(Mutex::default);

pub fn lock() -> Locked {
    SAMPLER.lock().unwrap_or_else(PoisonError::into_inner)
}

#[derive(Default)]
pub struct Sampler {
    recordings: Recordings,
    calls: Calls,
    threads: Registry,
    signal: SignalChoice,
    receiver: Option<Receiver>,
    raw: RawStacks,
    holding: naming::Holding,
    copies: unwinding::Copies,
    witness_until: u64,
    has_early_yjit: bool,
    /// After a panic the tables may be half changed, so no stack is stored again.
    has_panicked: bool,
}

impl Sampler {
    pub fn install(&mut self, receiver: Receiver, has_early_yjit: bool) {
        (self.receiver, self.has_early_yjit) = (Some(receiver), has_early_yjit);
    }

    pub fn has_early_yjit(&self) -> bool {
        self.has_early_yjit
    }

    pub fn recordings(&mut self) -> &mut Recordings {
        &mut self.recordings
    }

    pub fn threads(&mut self) -> &mut Registry {
        &mut self.threads
    }

    pub fn calls(&mut self) -> (&mut Calls, &mut Recordings) {
        (&mut self.calls, &mut self.recordings)
    }

    /// Every raw id must have a name.
    pub fn others(&mut self, own: Actor, since: u64) -> Others {
        self.calls.meanwhile().others(&self.raw, own, since)
    }

    pub fn raw(&mut self) -> (&mut RawStacks, &mut Recordings) {
        (&mut self.raw, &mut self.recordings)
    }
}
