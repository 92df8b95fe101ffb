//! Scheduler turns and tracepoints, as spans of the recordings and calls that asked for them. Needs no GVL.

use std::ops::Range;

use stackprof_profile::model::LabelSet;

use super::Sampler;
use crate::platform;
use crate::sampler::capture::SlotId;
use crate::sampler::capture::flags::Flag;
use crate::sampler::recordings::Recording;
use crate::sampler::threads::Feed;

/// Some thread has had a feed.
static IN_USE: Flag = Flag::new();

impl Sampler {
    /// Gives the thread the feeds that its recordings want, and no others.
    pub(super) fn tune_feeds(&mut self, slot: SlotId) {
        let Some(thread) = self.threads.get(slot) else { return };
        let (tid, feeds) = (thread.tid(), thread.feeds());
        feeds.retain(|feed| self.recordings.active().any(|recording| recording.listens(tid, feed.source())));
        for recording in self.recordings.all().filter(|recording| recording.needs(tid)) {
            for source in recording.kernel_sources().to_vec() {
                if feeds.iter().any(|feed| *feed.source() == source) {
                    continue;
                }
                IN_USE.set(true);
                let kind = source.span_kind();
                match Feed::open(source, tid) {
                    Ok(feed) => feeds.push(feed),
                    Err(error) if platform::is_thread_gone(&error) => {}
                    Err(error) => {
                        recording
                            .recorder()
                            .note(&format!("Some threads have no {kind} events: {error}. Raise `ulimit -l`."));
                    }
                }
            }
        }
    }

    /// With `until_ns`, the turn that each thread is in is recorded up to then.
    pub fn drain_feeds(&mut self, until_ns: Option<u64>) {
        if IN_USE.get() {
            self.threads.slots().into_iter().for_each(|slot| self.drain_feeds_of(slot, slot.scope(), until_ns));
        }
    }

    /// `scope` is that of the fiber which has been running.
    pub fn drain_feeds_of(&mut self, slot: SlotId, scope: u64, until_ns: Option<u64>) {
        let Self { threads, recordings, calls, .. } = self;
        let Some(thread) = IN_USE.get().then(|| threads.get(slot)).flatten() else { return };
        // Ruby keeps a native thread for a while after its own has ended.
        let (tid, end_ns) = (thread.tid(), slot.end().map_or(u64::MAX, |(at, _)| at));
        for feed in thread.feeds() {
            let source = feed.source().clone();
            let (kind, listens) = (source.span_kind(), |recording: &Recording| recording.listens(tid, &source));
            let offer = |time: Range<u64>, attributes: &LabelSet| {
                if time.start < end_ns {
                    let time = time.start..time.end.min(end_ns);
                    let listeners = recordings.all().filter(|it| listens(it));
                    listeners.for_each(|it| it.offer_span(tid, kind, time.clone(), attributes));
                    calls.offer_span(recordings, listens, scope, kind, time, attributes);
                }
            };
            let lost = feed.drain(until_ns, offer);
            if lost > 0 {
                recordings.all().filter(|it| listens(it)).for_each(|it| it.recorder().lose(source.loss(), lost));
                calls.lose(recordings, listens, scope, source.loss(), lost);
            }
        }
    }
}
