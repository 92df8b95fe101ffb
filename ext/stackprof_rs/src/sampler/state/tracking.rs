//! Beginning and ending the sampling of threads, and reading their clocks for a recording. Needs the GVL.

use magnus::Ruby;

use super::Sampler;
use crate::platform::clock;
use crate::sampler::capture::flags::ACTIVE;
use crate::sampler::capture::{SlotId, waits};
use crate::sampler::recordings::{Phase, Readings, Recording};
use crate::sampler::threads::{Clocks, SampledThread, polling};
use crate::vm;
use crate::vm::thread::Living;

impl Sampler {
    /// Begins to sample a thread, if any recording wants it. `made_at` is for one that is having its first turn.
    pub fn track(&mut self, ruby: &Ruby, living: &Living, made_at: Option<u64>) {
        if !ACTIVE.get() || !self.threads.admits(living.tid) || !self.recordings.need(living.tid) {
            return;
        }
        let (labels, request) = (vm::thread::labels(ruby, living.thread), vm::thread::request(ruby, living.thread));
        let Some(mut thread) = SampledThread::new(living, labels, request) else {
            return self.recordings.lose("threads_not_tracked", 1);
        };
        let (slot, now) = (thread.slot(), clock::monotonic());
        let clocks = Clocks { wall_ns: made_at.unwrap_or(now), ..thread.clocks(now) };
        self.recordings.all().for_each(|recording| recording.join(living.tid, clocks));
        self.threads.insert(thread);
        self.arm(slot);
        if let Some(made_at) = made_at {
            waits::record_first_wait(slot, made_at, now);
        }
    }

    /// Lets go of the threads that no recording wants any more.
    pub fn untrack_unwanted(&mut self) {
        self.threads.retain(|tid| ACTIVE.get() && self.recordings.need(tid));
    }

    /// Bills a thread that has ended to its recordings, and lets go of it.
    pub fn retire(&mut self, slot: SlotId) {
        self.drain();
        self.drain_feeds_of(slot, slot.scope(), Some(clock::monotonic()));
        if let Some(mut thread) = self.threads.remove(slot) {
            let clocks = thread.clocks(clock::monotonic());
            if let Some(name) = thread.name() {
                self.calls.meanwhile().note_ended(thread.tid(), name);
            }
            self.recordings.all().for_each(|recording| recording.part(&thread, clocks));
        }
    }

    /// Records the wait that a thread is still in, and reads its clocks.
    pub fn catch_up(&mut self, slot: SlotId, with_wait: bool, now: u64) -> Option<Clocks> {
        if with_wait {
            polling::catch_up(&mut self.threads, slot, now);
        }
        let thread = self.threads.get(slot)?;
        thread.read_preemption();
        let clocks = thread.clocks(now);
        self.drain();
        Some(clocks)
    }

    /// Brings a recording up to the present moment, then runs `work` on it with its threads' clocks.
    pub fn with_clocks<T>(&mut self, id: u64, work: impl FnOnce(&mut Recording, &Readings<'_>, u64) -> T) -> Option<T> {
        let (now, recording) = (clock::monotonic(), self.recordings.get(id)?);
        let (is_running, by_endpoint) = (recording.phase() == Phase::Running, recording.settings().by_endpoint);
        let slots: Vec<SlotId> =
            self.threads.iter().filter(|it| recording.follows(it.tid())).map(|it| it.slot()).collect();
        if !recording.kernel_sources().is_empty() {
            self.drain_feeds(Some(now));
        }
        let read = slots.into_iter().filter_map(|slot| Some((slot, self.catch_up(slot, is_running, now)?)));
        let clocks: Vec<(SlotId, Clocks)> = read.collect();
        if by_endpoint {
            self.calls.bill_requests(&mut self.recordings, now);
        }
        let readings: Vec<_> =
            clocks.into_iter().filter_map(|(slot, it)| Some((self.threads.peek(slot)?, it))).collect();
        Some(work(self.recordings.get_mut(id)?, &readings, now))
    }
}
