//! Wakes the gem's own Ruby threads when the program runs again. `Pause` says why they park.
//!
//! Only a running thread asks for the job that wakes them. A request that landed on a sleeping thread would make Ruby
//! take it for one that is about to wake, and so hide the deadlock.

use magnus::Ruby;

use super::flags::{JOB_WANTED_NOW, JOB_WANTED_SOON};
use super::fork::lock_in_this_process;
use super::slots::SlotId;
use super::state::Sampler;
use crate::vm;

/// Returns false if the calling thread is not one that could be woken.
pub fn set_parked(ruby: &Ruby, parked: bool) -> bool {
    let _restarted_if_forked = lock_in_this_process(ruby);
    SlotId::own().map(|slot| slot.is_parked.set(parked.into())).is_some()
}

impl Sampler {
    fn parked(&self) -> impl Iterator<Item = SlotId> {
        self.threads.keys().copied().filter(|slot| slot.is_parked.get() != 0)
    }

    pub fn ask_to_wake_parked(&self) {
        if self.parked().next().is_some() {
            JOB_WANTED_SOON.set(true);
            JOB_WANTED_NOW.set(true);
        }
    }
}

/// From the postponed job.
pub fn wake_parked(ruby: &Ruby) {
    let threads: Vec<_> = lock_in_this_process(ruby).parked().map(SlotId::thread).collect();
    threads.into_iter().for_each(|thread| vm::thread::wake(ruby, thread));
}
