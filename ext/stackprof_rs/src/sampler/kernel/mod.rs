//! Scheduler turns and tracepoints, as spans of the recordings and calls that asked for them. Needs no GVL.

mod feed;

use std::ops::Range;
use std::sync::Arc;

pub use feed::Feed;
use stackprof_linux::Tid;
use stackprof_profile::model::{EventFormat, KERNEL_SPAN, LabelSet, SCHEDULER_SPAN};

use super::flags::Flag;
use super::slots::SlotId;
use super::state::Sampler;
use super::subscription::Subscription;

const LOST_SWITCHES: &str = "scheduler_ring_full";
const LOST_HITS: &str = "kernel_event_ring_full";

/// Some thread has had a feed.
static IN_USE: Flag = Flag::new();

#[derive(Clone, Debug)]
pub enum KernelSource {
    Scheduler,
    Tracepoint(Arc<EventFormat>),
}

impl PartialEq for KernelSource {
    fn eq(&self, other: &Self) -> bool {
        self.format().map(EventFormat::id) == other.format().map(EventFormat::id)
    }
}

impl KernelSource {
    pub fn format(&self) -> Option<&EventFormat> {
        if let Self::Tracepoint(format) = self { Some(format) } else { None }
    }

    fn span_kind(&self) -> &'static str {
        self.format().map_or(SCHEDULER_SPAN, |_| KERNEL_SPAN)
    }

    fn loss(&self) -> &'static str {
        self.format().map_or(LOST_SWITCHES, |_| LOST_HITS)
    }
}

impl Subscription {
    fn listens(&self, tid: Tid, source: &KernelSource) -> bool {
        self.kernel.contains(source) && self.period_for(tid).is_some()
    }

    pub fn event_formats(&self) -> Vec<EventFormat> {
        self.kernel.iter().filter_map(KernelSource::format).cloned().collect()
    }
}

impl Sampler {
    /// Gives the thread the feeds that its recordings want, and no others.
    pub fn tune_feeds(&mut self, slot: SlotId) {
        let Some(thread) = self.threads.get_mut(&slot) else { return };
        let tid = thread.tid;
        thread.feeds.retain(|feed| self.subscriptions.values().any(|s| s.listens(tid, &feed.source)));
        for subscription in self.subscriptions.values_mut().filter(|s| s.period_for(tid).is_some()) {
            for source in &subscription.kernel {
                if thread.feeds.iter().any(|feed| feed.source == *source) {
                    continue;
                }
                IN_USE.set(true);
                match Feed::open(source.clone(), tid) {
                    Ok(feed) => thread.feeds.push(feed),
                    Err(error) if error.raw_os_error() == Some(libc::ESRCH) => {}
                    Err(error) => subscription.recorder.note(&format!(
                        "Some threads have no {} events: {error}. Raise `ulimit -l`.",
                        source.span_kind()
                    )),
                }
            }
        }
    }

    /// With `until_ns`, the turn that each thread is in is recorded up to then.
    pub fn drain_feeds(&mut self, until_ns: Option<u64>) {
        if IN_USE.get() {
            for index in 0..self.threads.len() {
                let slot = self.threads[index].slot;
                self.drain_feeds_of(slot, slot.scope.get(), until_ns);
            }
        }
    }

    /// `scope` is that of the fiber which has been running.
    pub fn drain_feeds_of(&mut self, slot: SlotId, scope: u64, until_ns: Option<u64>) {
        let Self { threads, subscriptions, calls, .. } = self;
        let Some(thread) = IN_USE.get().then(|| threads.get_mut(&slot)).flatten() else { return };
        // Ruby keeps a native thread for a while after its own has ended.
        let end_ns = if slot.has_ended() { slot.ended_at.get() } else { u64::MAX };
        for feed in &mut thread.feeds {
            let (tid, source) = (thread.tid, feed.source.clone());
            let (kind, listens) = (source.span_kind(), |s: &Subscription| s.listens(tid, &source));
            let offer = |time: Range<u64>, attributes: &LabelSet| {
                if time.start < end_ns {
                    let time = time.start..time.end.min(end_ns);
                    let listeners = subscriptions.values_mut().filter(|s| listens(s));
                    listeners.for_each(|s| s.offer_span(tid, kind, time.start, time.end, attributes));
                    calls.offer_span(subscriptions, listens, scope, kind, time, attributes);
                }
            };
            let lost = feed.drain(until_ns, offer);
            if lost > 0 {
                subscriptions.values_mut().filter(|s| listens(s)).for_each(|s| s.recorder.lose(source.loss(), lost));
                calls.lose(subscriptions, listens, scope, source.loss(), lost);
            }
        }
    }
}
