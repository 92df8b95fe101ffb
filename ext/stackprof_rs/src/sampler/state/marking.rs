//! What the sampler does inside a collection, so that the objects which it holds stay alive and in place.

use super::Sampler;
use crate::sampler::capture::{own_tid, ring};
use crate::sampler::threads::polling;
use crate::vm;
use crate::vm::gc::Collector;

/// Pins when it is dropped, so that a panic on the way frees nothing that the tables hold.
struct Pinning<'a>(&'a mut Sampler, &'a Collector);

impl Drop for Pinning<'_> {
    fn drop(&mut self) {
        let Self(sampler, collector) = self;
        sampler.drain_after_walks();
        sampler.raw.pin_young(collector);
        for slot in sampler.threads.iter().map(|thread| thread.slot()) {
            collector.pin(slot.thread());
            collector.pin(slot.labels().hash);
        }
    }
}

impl Sampler {
    /// Waits for a walk that began before this collection did.
    fn drain_after_walks(&mut self) {
        drop(ring::lock());
        self.drain();
    }

    pub fn mark(&mut self, collector: &Collector) {
        let pinning = Pinning(self, collector);
        let sampler = &mut *pinning.0;
        if !vm::HAS_GVL_HOOKS {
            let others = sampler.threads.iter().filter(|thread| thread.tid() != own_tid());
            others.for_each(polling::bookmark_stack);
        }
        sampler.drain_after_walks();
        sampler.raw.raw_labels().measure(collector);
        if !sampler.holding.has_namers() {
            sampler.raw.raw_labels().let_go_of_young(collector);
        }
    }

    pub fn mark_old(&self, collector: &Collector) {
        self.raw.pin_old(collector);
    }

    pub fn follow_moves(&mut self, collector: &Collector) {
        self.drain_after_walks();
        self.raw.follow_moves(collector);
    }
}
