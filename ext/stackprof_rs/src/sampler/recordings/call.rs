//! One open call: of a watched method, or a request or job. It costs one entry until a sample reaches it.

use std::sync::Arc;

use stackprof_profile::model::{LabelSetId, SampleKey, StackId, Thread, ThreadId, Window};
use stackprof_profile::recorder::{Recorder, Settings, ThreadUsage};

use super::fiber_clocks::Reading;
use super::options;
use super::preemption::{self, Baseline};
use super::recording::{Cut, Recording};
use super::thinners::Thinners;
use crate::platform::Tid;
use crate::sampler::capture::{Event, Record, Sums};
use crate::vm;

const MS: u64 = 1_000_000;
/// A request is sampled in detail once it has lasted this much of its threshold. At least 85% of a slow one then is,
/// even if the worker is a little late.
const LEAD_PERCENT: u64 = 13;
/// The worker cannot be trusted to wake sooner, so a call with a shorter lead is in detail from its start.
const SHORTEST_PAUSE_NS: u64 = 3 * MS;
/// A slow call may be one wait that only a poll can find.
const POLLS_PER_SLOW_CALL: u64 = 3;
/// For Ruby 3.1, where every wait must be found by polling.
pub const POLLING_PAUSE_NS: u64 = 8 * MS;

/// Tells a fiber's calls apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Owner {
    /// By its watcher.
    Watch(u64),
    Request(u64),
}

/// How a call is to be sampled.
#[derive(Clone, Debug)]
pub struct Terms {
    pub owner: Owner,
    /// `None` for a request that is only timed, for other recordings.
    pub watcher: Option<u64>,
    /// The shortest that it could be and still be slow.
    pub threshold_ns: u64,
    /// In place of the watcher's.
    pub frequency_hz: Option<f64>,
    /// A request's, as far as it is known.
    pub endpoint: Option<Arc<str>>,
}

impl Terms {
    /// How long it is left to the rate of the recordings.
    pub fn lead_ns(&self) -> u64 {
        let lead_ns = self.threshold_ns / 100 * LEAD_PERCENT;
        if matches!(self.owner, Owner::Request(_)) && lead_ns >= SHORTEST_PAUSE_NS { lead_ns } else { 0 }
    }
}

#[derive(Clone)]
struct Gathered {
    recorder: Recorder,
    row: ThreadId,
    thinners: Thinners,
}

#[derive(Clone)]
pub struct Call {
    terms: Terms,
    start: Reading,
    frequency_hz: Option<f64>,
    /// When to raise its rate. `None` once that is done, and for a call without a watcher.
    detail_at: Option<u64>,
    gathered: Option<Box<Gathered>>,
    baseline: Option<Box<Baseline>>,
    /// Once it has ended: what it used while its thread was running it.
    on_thread: Sums,
}

pub(super) fn usage_of(sums: Sums) -> ThreadUsage {
    ThreadUsage {
        cpu_ns: sums.cpu_ns.min(sums.wall_ns),
        wall_ns: sums.wall_ns,
        preempted_ns: sums.preempted_ns,
        counted_waits_ns: Some([sums.blocked_ns, sums.gvl_wait_ns]),
        ..ThreadUsage::default()
    }
}

impl Call {
    pub(super) fn new(terms: Terms, watcher: Option<&Recording>, start: Reading) -> Self {
        let frequency_hz = watcher.map(|watcher| terms.frequency_hz.unwrap_or(watcher.options().frequency_hz));
        let lead_ns = watcher.map(|_| terms.lead_ns()).filter(|&ns| ns > 0);
        let detail_at = lead_ns.map(|ns| start.sums().wall_ns.saturating_add(ns));
        Self { terms, start, frequency_hz, detail_at, gathered: None, baseline: None, on_thread: Sums::default() }
    }

    pub fn watcher(&self) -> Option<u64> {
        self.terms.watcher
    }

    pub fn began_at(&self) -> u64 {
        self.start.sums().wall_ns
    }

    pub(super) fn owner(&self) -> Owner {
        self.terms.owner
    }

    pub(super) fn request(&self) -> Option<u64> {
        if let Owner::Request(number) = self.terms.owner { Some(number) } else { None }
    }

    pub fn endpoint(&mut self) -> &mut Option<Arc<str>> {
        &mut self.terms.endpoint
    }

    pub(super) fn used(&self, now: Reading) -> Sums {
        let used = now.since(self.start).sums();
        Sums { cpu_ns: used.cpu_ns.min(used.wall_ns), ..used }
    }

    pub(super) fn end(&mut self, now: Reading) {
        self.on_thread = now.since(self.start).on_thread;
    }

    /// Whether the call is sampled in detail, and has lasted long enough that it may well be slow.
    pub(super) fn is_under_way(&self, now: u64) -> bool {
        let age_ns = now.saturating_sub(self.began_at());
        self.detail_period_ns().is_some()
            && age_ns >= SHORTEST_PAUSE_NS.max(self.terms.threshold_ns / 100 * LEAD_PERCENT)
    }

    pub(super) fn has_baseline(&self) -> bool {
        self.baseline.is_some()
    }

    pub(super) fn set_baseline(&mut self, run_delay_ns: u64, now: Reading) {
        self.baseline = Some(Box::new(Baseline { run_delay_ns, used: now.since(self.start).on_thread }));
    }

    /// Once it has ended, from the kernel's sum for its thread.
    pub fn preempted_ns(&self, run_delay_ns: Option<u64>) -> u64 {
        preemption::estimate(self.baseline.as_deref().copied(), run_delay_ns, self.on_thread)
    }

    pub(super) fn detail_at(&self) -> Option<u64> {
        self.detail_at
    }

    /// `None` while it is not in detail.
    pub(super) fn detail_period_ns(&self) -> Option<u64> {
        self.frequency_hz.filter(|_| self.detail_at.is_none()).map(options::period_ns)
    }

    /// The longest that the worker may sleep from the moment that such a call begins, or is raised.
    pub(super) fn longest_pause_ns(&self) -> Option<u64> {
        self.frequency_hz?;
        let for_stalls = (self.terms.threshold_ns / POLLS_PER_SLOW_CALL).max(SHORTEST_PAUSE_NS);
        let in_detail = if vm::HAS_GVL_HOOKS { for_stalls } else { for_stalls.min(POLLING_PAUSE_NS) };
        // The worker varies its pauses by a quarter, and must not miss the end of a lead.
        Some(if self.detail_at.is_some() { self.terms.lead_ns() / 5 * 4 } else { in_detail })
    }

    pub(super) fn raise(&mut self) {
        self.detail_at = None;
    }

    /// The samples so far were taken at a lower rate, so they are scaled apart from those to come.
    pub(super) fn close_first_phase(&mut self, watcher: &Recording, now: Reading) {
        let used = self.used(now);
        let known = Sums { wall_ns: used.cpu_ns + used.blocked_ns + used.gvl_wait_ns, preempted_ns: 0, ..used };
        let (recorder, row) = self.recorder(watcher);
        recorder.close_first_phase(row, &usage_of(known));
    }

    fn gather(&mut self, watcher: &Recording) -> &mut Gathered {
        let (seed, frequency_hz) = (self.began_at(), self.frequency_hz);
        self.gathered.get_or_insert_with(|| {
            let mut recorder = Recorder::new(Settings { frequency_hz, ..*watcher.settings() });
            Box::new(Gathered { row: recorder.open_thread(), recorder, thinners: Thinners::new(seed) })
        })
    }

    pub(super) fn recorder(&mut self, watcher: &Recording) -> (&mut Recorder, ThreadId) {
        let Gathered { recorder, row, .. } = self.gather(watcher);
        (recorder, *row)
    }

    pub(super) fn recorder_if_any(&mut self) -> Option<&mut Recorder> {
        self.gathered.as_mut().map(|gathered| &mut gathered.recorder)
    }

    pub(super) fn offer(
        &mut self,
        watcher: &Recording,
        record: &Record,
        key: (StackId, LabelSetId),
        loss: Option<&str>,
    ) {
        // A poll stands for its whole interval even at the call's start, since none stands for the call's end.
        let since = if record.event == Event::Stall { 0 } else { self.began_at() };
        let period_ns = self.frequency_hz.map_or(watcher.period_ns(), options::period_ns);
        let Gathered { recorder, row, thinners } = self.gather(watcher);
        let Some(weight) = thinners.weigh(record, since, period_ns) else { return };
        let key = SampleKey { stack: key.0, thread: *row, labels: key.1, state: Some(record.state) };
        recorder.add(key, record.end_ns, weight);
        if let Some(reason) = loss {
            recorder.lose(reason, weight.samples as u64);
        }
    }

    pub fn into_cut(mut self, watcher: &Recording, tid: Tid, used: Sums, window: Window) -> Option<Cut> {
        let (recorder, row) = self.recorder(watcher);
        watcher.notes().for_each(|note| recorder.note(note));
        recorder.close_thread(
            Some(row),
            ThreadUsage { thread: Thread { tid: Some(tid as u32), name: None }, ..usage_of(used) },
        );
        Some(Cut {
            recorder: self.gathered?.recorder,
            window,
            finish_unix_ns: 0,
            event_formats: watcher.event_formats(),
        })
    }
}
