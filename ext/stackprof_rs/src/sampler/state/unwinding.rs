//! Samples whose native frames have yet to be unwound. Each is stored at once, with a placeholder for its stack.

use std::collections::VecDeque;

use stackprof_profile::model::StackId;

use super::{Locked, Sampler, lock};
use crate::sampler::capture::native_copies::{Inbox, NativeCopy};
use crate::sampler::capture::{Copied, Record, ring};
use crate::sampler::unwinder::{self, Reach};
use crate::vm;

struct Job {
    copy: Box<NativeCopy>,
    reach: Reach,
    placeholder: StackId,
}

#[derive(Default)]
pub(super) struct Copies {
    inbox: Option<Inbox>,
    /// The copied stack of the record that is being stored.
    found: Option<Box<NativeCopy>>,
    waiting: VecDeque<Job>,
    /// A job has been taken, and its placeholder is still valid.
    is_working: bool,
    /// The unwinder's names were of raw tables that are gone.
    names_are_stale: bool,
}

impl Copies {
    pub fn open(&mut self) {
        self.inbox.get_or_insert_with(ring::open_native_copies);
    }

    fn give_back(&mut self, copy: Option<Box<NativeCopy>>) {
        if let Some((inbox, copy)) = self.inbox.as_mut().zip(copy) {
            inbox.give_back(copy);
        }
    }

    /// Returns whether the record came with a copy, which `queue` may then use.
    pub fn find(&mut self, record: &Record) -> bool {
        let inbox = self.inbox.as_mut().filter(|_| record.copied == Copied::Yes);
        let unwanted = std::mem::replace(&mut self.found, inbox.and_then(|inbox| inbox.take(record.end_ns)));
        self.give_back(unwanted);
        self.found.is_some()
    }

    pub fn queue(&mut self, placeholder: StackId, reach: Reach) {
        self.waiting.extend(self.found.take().map(|copy| Job { copy, reach, placeholder }));
    }

    /// The raw tables are about to be emptied.
    pub fn cancel(&mut self) {
        while let Some(job) = self.waiting.pop_front() {
            self.give_back(Some(job.copy));
        }
        (self.is_working, self.names_are_stale) = (false, true);
    }
}

impl Sampler {
    pub fn has_stacks_to_unwind(&self) -> bool {
        self.copies.is_working || !self.copies.waiting.is_empty()
    }
}

/// Fills every placeholder, and holds the sampler's lock only between stacks. Needs no GVL.
pub fn unwind_all(sampler: Locked) -> Locked {
    if !sampler.has_stacks_to_unwind() {
        return sampler;
    }
    drop(sampler);
    // Parsing debug information and demangling recurse, and the caller may be a fiber.
    vm::stack::on_spare(unwind_waiting);
    lock()
}

fn unwind_waiting() {
    let mut unwinder = unwinder::lock();
    let mut sampler = lock();
    // Set only if the last to hold the unwinder panicked.
    sampler.copies.is_working = false;
    while let Some(job) = sampler.copies.waiting.pop_front() {
        let names_are_stale = std::mem::take(&mut sampler.copies.names_are_stale);
        sampler.copies.is_working = true;
        drop(sampler);
        if names_are_stale {
            unwinder.forget_names();
        }
        let unwound = unwinder.unwind(&job.copy, job.reach);
        sampler = lock();
        if std::mem::take(&mut sampler.copies.is_working) {
            sampler.raw.fill_placeholder(job.placeholder, unwound.is_cut, unwound.names, unwound.frames);
        }
        sampler.copies.give_back(Some(job.copy));
        if let Some(note) = unwound.note {
            // A recording's last stacks are unwound after it has stopped.
            let wanting = sampler.recordings.all().filter(|recording| recording.options().native);
            wanting.for_each(|recording| recording.recorder().note(&note));
        }
    }
}
