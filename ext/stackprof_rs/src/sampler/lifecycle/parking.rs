//! Wakes the gem's own Ruby threads when the program runs again. `Pause` says why they park.
//!
//! Only a running thread asks for the job that wakes them. A request that landed on a sleeping thread would make Ruby
//! take it for one that is about to wake, and so hide the deadlock.

use magnus::Ruby;

use super::fork::lock_in_this_process;
use crate::sampler::capture::SlotId;
use crate::vm;

/// Returns false if the calling thread is not one that could be woken.
pub fn set_parked(ruby: &Ruby, parked: bool) -> bool {
    let mut sampler = lock_in_this_process(ruby);
    SlotId::own().and_then(|slot| sampler.threads().get(slot)).map(|thread| thread.set_parked(parked)).is_some()
}

/// From the postponed job.
pub(super) fn wake_parked(ruby: &Ruby) {
    let mut sampler = lock_in_this_process(ruby);
    let parked: Vec<_> = sampler.threads().iter().filter(|it| it.is_parked()).map(|it| it.slot().thread()).collect();
    drop(sampler);
    parked.into_iter().for_each(|thread| vm::thread::wake(ruby, thread));
}
