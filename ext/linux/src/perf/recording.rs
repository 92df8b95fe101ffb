//! One recording, from opening its events to its results.

use std::sync::mpsc::RecvTimeoutError;
use std::time::{Duration, Instant};

use stackprof_profile::model::{Profile, Stats, Window};

use super::collector::Collector;
use super::raw_stacks::{Leaf, Naming, RawStack};
use super::reader::Reader;
use super::rings::Rings;
use super::sources::{Counts, Sources};
use super::tally::{Key, Weight};
use super::within::{Placed, Probes};
use super::{BinaryHistogram, Event, Failure, ProcessSummary, Target, Within, histograms};
use crate::procfs;
use crate::sys::clock;

/// Each thread's last period is unfinished, and timers run late. A smaller shortfall than this is only that.
const NOTABLE_SHORTFALL: f64 = 0.05;
const NOTABLE_PERIODS: u64 = 5;

#[derive(Clone, Debug)]
pub struct Settings {
    pub target: Target,
    pub event: Event,
    pub max_frames: usize,
    /// Copied with each sample: a multiple of 8, below 65,536.
    pub stack_bytes: u32,
    pub verbosity: u8,
    pub within: Option<Within>,
    /// Histograms in place of a profile.
    pub for_gmon: bool,
}

pub struct Recording {
    collector: Collector,
    reader: Reader,
    placed: Option<Placed>,
    window: Window,
    has_ended: bool,
}

pub struct Outcome {
    pub profile: Option<Profile>,
    pub binaries: Vec<BinaryHistogram>,
    pub processes: Vec<ProcessSummary>,
    /// Records that found a ring full.
    pub lost: u64,
    pub notes: Vec<String>,
    pub messages: Vec<String>,
    /// Why nothing could be recorded, if that showed only at the end.
    pub failure: Option<Failure>,
}

impl Recording {
    pub fn start(mut settings: Settings) -> Result<Self, Failure> {
        if let Target::Process(pid) = &mut settings.target {
            *pid = procfs::process_of(*pid).ok_or_else(|| Failure::no_such_process(*pid))?;
        }
        let rings = Rings::open()?;
        // Looking for functions can take seconds, during which the rings would overflow.
        let (probes, placed) = settings.within.as_ref().map(|it| Probes::start(it, &settings)).transpose()?.unzip();
        let window =
            Window { start_monotonic_ns: clock::monotonic(), start_unix_ns: Some(clock::unix()), duration_ns: None };
        let sources = Sources::open(&settings, &rings)?;
        let (has_period, ring_kib) = (settings.event.fixed_period().is_none(), rings.bytes_each >> 10);
        let mut collector = Collector::new(settings, sources);
        if let Target::Process(pid) = collector.settings.target {
            collector.processes.get(pid);
        }
        if collector.settings.verbosity > 0 {
            let event = &collector.settings.event.decoded;
            collector.messages.push(format!("stackprof-rs: event {event}, into rings of {ring_kib} KiB"));
        }
        let reader = Reader::start(rings, has_period, probes).map_err(Failure::no_thread)?;
        Ok(Self { collector, reader, placed, window, has_ended: false })
    }

    /// Reads records until there are lines for the user, or the time is up.
    pub fn advance(&mut self, timeout: Duration) -> Vec<String> {
        let deadline = Instant::now() + timeout;
        while self.collector.messages.is_empty() && !self.has_ended {
            let Some(left) = deadline.checked_duration_since(Instant::now()) else { break };
            match self.reader.next(left) {
                Ok(batch) => {
                    let until_ns = batch.until_ns;
                    self.collector.read(batch);
                    let is_attached = matches!(self.collector.settings.target, Target::Process(_));
                    self.has_ended = is_attached && !self.collector.processes.is_any_alive_at(until_ns);
                }
                Err(error) => self.has_ended = error == RecvTimeoutError::Disconnected,
            }
        }
        std::mem::take(&mut self.collector.messages)
    }

    /// Whether the process that was attached to has exited, with all the children that it had since.
    pub fn has_ended(&self) -> bool {
        self.has_ended
    }

    pub fn finish(self) -> Outcome {
        let Self { mut collector, reader, placed, mut window, .. } = self;
        let counts = collector.sources.stop();
        let end_ns = clock::monotonic();
        window.duration_ns = Some(end_ns - window.start_monotonic_ns);
        reader.stop().for_each(|batch| collector.read(batch));
        // A ring reports a loss with its next record, and there may have been none.
        let lost = collector.lost.max(counts.map_or(0, |counts| counts.lost));
        let mut stats = Stats { requested_hz: collector.settings.event.hz(), ..Stats::default() };
        counts.into_iter().for_each(|counts| reconcile(&mut collector, counts, &mut stats));
        stats.notes.extend(placed.iter().flat_map(|placed| collector.notes_on_calls(placed, end_ns)));
        stats.notes.extend(caveats(&collector, lost));
        let losses = [("ring_full", lost), ("timeline_over_max_memory", collector.tally.untimed)];
        stats.lost.extend(losses.into_iter().filter(|&(_, count)| count > 0).map(|(why, count)| (why.into(), count)));

        let Collector { settings, tally, stacks, modules, summary, messages, has_seen_a_fork, .. } = collector;
        let (event, pid, notes) = (&settings.event, settings.target.pid(), stats.notes.clone());
        let profile = (!settings.for_gmon).then(|| {
            let samples = tally.profile(Naming::new(&stacks, &modules), event.metric(), settings.within.is_some());
            Profile { window, stats, pid: pid.map(|pid| pid as u32), ..samples }
        });
        let binaries = if settings.for_gmon { histograms::of(&tally, &stacks, &modules, event) } else { Vec::new() };
        let processes = summary.into_rows(lost, pid.is_some() && !has_seen_a_fork);
        let failure = placed.and_then(|placed| placed.failure());
        Outcome { profile, binaries, processes, lost, notes, messages, failure }
    }
}

/// Shows the CPU time that the kernel counted and no sample stands for. On a whole CPU, the count includes idling.
fn reconcile(collector: &mut Collector, counts: Counts, stats: &mut Stats) {
    let Settings { event, target, within, .. } = &collector.settings;
    let is_comparable =
        event.is_clock() && !event.is_partial() && target.pid().is_some() && !collector.sources.may_overlap;
    let Some(period_ns) = event.fixed_period().filter(|_| is_comparable && counts.events > 0) else { return };
    let samples = collector.summary.samples();
    stats.reached_hz = Some(samples as f64 * 1e9 / counts.events as f64);
    let missing_ns = counts.events.saturating_sub(samples * period_ns);
    let share = missing_ns as f64 / counts.events as f64;
    if within.is_none() && share > NOTABLE_SHORTFALL && missing_ns > NOTABLE_PERIODS * period_ns {
        let key = Key { stack: RawStack::only(Leaf::Unsampled), row: collector.tally.shared_row(), state: None };
        collector.tally.add(key, Weight { samples: 0, amount: missing_ns as i64 }, None);
        stats.notes.push(format!("{:.0}% of the CPU time has no sample, and is under (unsampled).", 100.0 * share));
    }
}

fn caveats(collector: &Collector, lost: u64) -> impl Iterator<Item = String> {
    let fixed = [
        (lost > 0, "Samples were lost to full buffers: lower the rate or --stack-size, or raise `ulimit -l`."),
        (collector.was_throttled, "The kernel skipped samples, to keep under kernel.perf_event_max_sample_rate."),
        (collector.sources.lacks_cpus, "Some CPUs do not have this event, and were not sampled."),
        (
            collector.sources.lacks_kernel,
            "Only user mode was sampled: the kernel needs kernel.perf_event_paranoid at 1 or less, or CAP_PERFMON.",
        ),
    ];
    let fixed = fixed.into_iter().filter(|&(applies, _)| applies).map(|(_, note)| note.into());
    fixed.chain(collector.summary.notes()).chain(collector.modules.problems())
}
