//! Moves queued records into the recordings and calls that want them. Needs no GVL.

use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};

use stackprof_profile::model::{LabelSet, StackId, State};
use stackprof_profile::transform::GC_SPAN;

use super::Sampler;
use crate::platform::Tid;
use crate::sampler::capture::{Copied, Event, Receiver, Record, Stack, ring};
use crate::sampler::recordings::{Recording, notes};
use crate::sampler::store::Synthetic;
use crate::sampler::unwinder::Reach;

const LOST_TO_PANIC: &str = "sampler_panic";

impl Sampler {
    /// Always leaves the queue empty, since nothing marks the frames in it.
    pub fn drain(&mut self) {
        if catch_unwind(AssertUnwindSafe(|| self.drain_records())).is_err() {
            self.has_panicked = true;
            self.recordings.lose(LOST_TO_PANIC, 1);
            self.recordings.note(notes::PANICKED);
            self.threads.slots().into_iter().for_each(|slot| self.arm(slot));
            self.drain_records();
        }
    }

    fn drain_records(&mut self) {
        while let Some((record, unchanged)) = self.receiver.as_mut().and_then(Receiver::next) {
            if self.has_panicked {
                self.recordings.lose(LOST_TO_PANIC, 1);
            } else if self.store(&record, unchanged).is_none() && record.stack == Stack::Walked {
                self.raw.skip(unchanged);
            }
        }
        match ring::take_dropped() {
            0 => {}
            dropped => self.recordings.lose(Stack::LostToFullRing.loss(), dropped),
        }
    }

    /// `None` if nobody wants the record's stack.
    fn store(&mut self, record: &Record, unchanged: usize) -> Option<()> {
        let has_copy = self.copies.find(record);
        let thread = self.threads.tenant(record.slot, record.serial)?;
        let (tid, frames) = (thread.tid(), self.receiver.as_ref()?.frames());
        if record.event == Event::GcPause {
            self.add_span(
                tid,
                record.scope,
                GC_SPAN,
                record.end_ns - record.weight_ns..record.end_ns,
                &LabelSet::new(),
            );
            return None;
        }

        if record.event == Event::Look {
            let mut stack = (record.stack == Stack::Walked).then(|| self.raw.intern(frames, unchanged))?;
            if has_copy {
                stack = self.raw.placeholder(stack);
                self.copies.queue(stack, Reach::of(frames));
            }
            *thread.look() = Some((record.state, stack, record.labels.request));
            return Some(());
        }

        let last = thread.last_stack(record.state);
        let wants = |recording: &Recording| record.event != Event::Away && recording.counts(tid);
        // The samples of a fast call end here, before they grow any table.
        let is_wanted =
            self.recordings.active().any(wants) || self.calls.cover(record) || self.recordings.wants_witnesses();
        if !is_wanted && record.event != Event::Bookmark {
            last.take_if(|_| record.stack == Stack::Walked);
            return None;
        }
        let stack = match record.stack {
            Stack::Walked => Some(*last.insert(self.raw.intern(frames, unchanged))),
            Stack::NotBegun => Some(self.raw.push_synthetic(StackId::EMPTY, Synthetic::NotBegun)),
            Stack::AsBefore => *last,
            _ => None,
        };
        let loss = stack.is_none().then(|| record.stack.loss());
        let mut stack = stack.unwrap_or_else(|| self.raw.push_synthetic(StackId::EMPTY, Synthetic::StackLost));
        if record.state == State::Gc {
            stack = self.raw.push_synthetic(stack, Synthetic::GarbageCollection);
        }
        let labels = self.raw.raw_labels().intern(record.labels, None);
        if record.event != Event::Bookmark && self.recordings.active().any(Recording::is_watcher) {
            self.calls.meanwhile().note(tid, record, stack, labels);
        }
        let mut mixed = stack;
        if has_copy && loss.is_none() {
            mixed = self.raw.placeholder(stack);
            self.copies.queue(mixed, Reach::of(frames));
        }
        let mixed_loss = loss.or((record.copied == Copied::NoRoom).then_some(Copied::LOSS));
        let seen_by = |it: &Recording| if it.options().native { (mixed, mixed_loss) } else { (stack, loss) };
        for recording in self.recordings.all().filter(|recording| wants(recording)) {
            let (stack, loss) = seen_by(recording);
            recording.offer(tid, record, stack, labels, loss);
        }
        self.calls.offer(&self.recordings, record, labels, seen_by);
        Some(())
    }

    pub fn add_span(&mut self, tid: Tid, scope: u64, kind: &str, time: Range<u64>, attributes: &LabelSet) {
        self.recordings.active_mut().for_each(|recording| recording.offer_span(tid, kind, time.clone(), attributes));
        self.calls.offer_span(&self.recordings, |_| true, scope, kind, time, attributes);
    }
}
