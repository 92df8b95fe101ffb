//! One recording's share of the sampler: which threads it follows, at what rate, and the window that it is filling.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};
use stackprof_linux::Tid;
use stackprof_linux::sys::clock;
use stackprof_profile::model::{
    EventFormat, LabelSet, LabelSetId, SampleKey, StackId, Stats, Thread, ThreadId, Window,
};
use stackprof_profile::recorder::{Recorder, Settings, ThreadUsage};

use super::flags::{KERNEL_TICK_NS, OVERHEAD_NS};
use super::kernel::KernelSource;
use super::memory::{Counting, Ledger, Wanted};
use super::raw_stacks::RawStacks;
use super::ring::{Event, Record};
use super::thinners::Thinners;
use super::tracked::{Clocks, Tracked};
use crate::vm;

const OTHER_THREADS: &str = "(other threads)";
const OTHER_THREADS_NOTE: &str = "CPU time under the thread name (other threads) has no stacks. It was used outside \
    the sampled Ruby threads: by Ractors, M:N threads, threads of C libraries, or threads starting and ending.";
/// The process clock lags by up to a tick for each running thread, so a smaller difference means nothing.
const LEAST_OTHER_CPU_NS: u64 = 20_000_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Threads {
    All,
    Only(Tid),
    /// A watcher: those that have made one of its calls, and only during calls. It holds no samples itself.
    Callers {
        shortest_call_ns: u64,
    },
    /// Its one thread has ended, or stayed behind in a fork.
    None,
}

#[derive(Clone, Copy, Debug)]
pub struct Options {
    pub frequency_hz: f64,
    pub threads: Threads,
    pub signals: bool,
    pub max_depth: usize,
    pub max_memory: usize,
    pub memory: Wanted,
    pub native: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    Stopped,
    /// Looking for the threads that exist, while new ones already report to the sampler.
    Starting,
    Running,
}

#[derive(Clone, Default)]
struct Member {
    row: Option<ThreadId>,
    /// The clocks when this recording began to count them. `None` while it is stopped.
    since: Option<Clocks>,
    thinners: Thinners,
}

/// Everything since the subscription was made, or since the fork.
#[derive(Clone, Default)]
pub struct History {
    pub windows: u64,
    pub samples: u64,
    pub lost: BTreeMap<String, u64>,
    pub overhead_ns: u64,
    pub reached_hz: Option<f64>,
}

impl History {
    pub fn add(&mut self, stats: &Stats) {
        stats.lost.iter().for_each(|(reason, count)| *self.lost.entry(reason.clone()).or_default() += count);
        self.overhead_ns += stats.overhead_ns.unwrap_or(0);
        self.reached_hz = stats.reached_hz.or(self.reached_hz);
    }
}

/// A window that has been cut off, with its threads closed. Its samples still hold raw ids.
pub struct Cut {
    pub recorder: Recorder,
    pub window: Window,
    pub finish_unix_ns: i64,
    pub event_formats: Vec<EventFormat>,
}

#[derive(Clone)]
pub struct Subscription {
    pub options: Options,
    pub kernel: Vec<KernelSource>,
    pub phase: Phase,
    pub period_ns: u64,
    pub recorder: Recorder,
    pub ledger: Ledger,
    pub history: History,
    /// Said in every window.
    pub standing_notes: [Option<&'static str>; 2],
    pub callers: HashSet<Tid>,
    members: HashMap<Tid, Member>,
    window: Window,
    started_at: u64,
    resumed_at: u64,
    process_cpu_since: u64,
    overhead_since: u64,
    members_cpu_ns: u64,
}

impl Subscription {
    pub fn new(timeline: bool, cpu_time: bool) -> Self {
        let options = Options {
            frequency_hz: 1.0,
            threads: Threads::None,
            signals: true,
            max_depth: 0,
            max_memory: 0,
            memory: Wanted::default(),
            native: false,
        };
        let settings = Settings {
            timeline,
            cpu_time,
            frequency_hz: None,
            max_depth: options.max_depth,
            max_memory: options.max_memory,
            waits_are_measured: vm::HAS_GVL_HOOKS,
        };
        let mut subscription = Self {
            options,
            kernel: Vec::new(),
            phase: Phase::Stopped,
            recorder: Recorder::new(settings),
            ledger: Ledger::default(),
            history: History::default(),
            standing_notes: [None; 2],
            callers: HashSet::default(),
            members: HashMap::default(),
            window: Window::default(),
            period_ns: 0,
            started_at: 0,
            resumed_at: 0,
            process_cpu_since: 0,
            overhead_since: 0,
            members_cpu_ns: 0,
        };
        subscription.open_window(clock::monotonic(), clock::unix());
        subscription
    }

    pub fn prepare(&mut self, options: Options, kernel: Vec<KernelSource>) {
        (self.options, self.kernel, self.phase) = (options, kernel, Phase::Starting);
        self.started_at = clock::monotonic();
        self.period_ns = (1e9 / options.frequency_hz) as u64;
        let settings = self.recorder.settings_mut();
        settings.frequency_hz = Some(options.frequency_hz);
        (settings.max_depth, settings.max_memory) = (options.max_depth, options.max_memory);
        settings.max_memory /= if options.memory.heap { 2 } else { 1 };
        self.ledger = Ledger::new(&options);
        self.expect_allocations();
    }

    /// So that a window without allocations says 0, and not that they were not counted.
    fn expect_allocations(&mut self) {
        if self.options.memory.allocations != Counting::Off {
            self.recorder.allocations();
        }
    }

    pub fn counts_all_allocations(&self) -> bool {
        let Options { threads, memory, .. } = self.options;
        self.phase == Phase::Running && threads == Threads::All && memory.allocations != Counting::Off
    }

    /// Every raw id must have a name.
    pub fn settle(&mut self, raw: &RawStacks) {
        self.recorder.settle(raw);
        self.ledger.live.iter_mut().for_each(|live| live.settle(raw));
    }

    /// The row of a thread that it is recording.
    pub fn row_of(&mut self, tid: Tid) -> Option<ThreadId> {
        let (member, _) = counted(&mut self.members, tid, u64::MAX)?;
        Some(*member.row.get_or_insert_with(|| self.recorder.open_thread()))
    }

    pub fn keeps_timeline(&self) -> bool {
        self.recorder.settings().timeline
    }

    pub fn is_watcher(&self) -> bool {
        matches!(self.options.threads, Threads::Callers { .. })
    }

    pub fn has_member(&self, tid: Tid) -> bool {
        self.members.contains_key(&tid)
    }

    /// The period at which it wants `tid` sampled.
    pub fn period_for(&self, tid: Tid) -> Option<u64> {
        let follows = [Threads::All, Threads::Only(tid)].contains(&self.options.threads) || self.callers.contains(&tid);
        (self.phase != Phase::Stopped && follows).then_some(self.period_ns)
    }

    pub fn open_window(&mut self, now: u64, unix_ns: i64) {
        self.window = Window { start_monotonic_ns: now, start_unix_ns: Some(unix_ns), duration_ns: None };
    }

    /// Drops all that it holds, and returns the recorder that held it.
    fn empty(&mut self) -> Recorder {
        self.members.clear();
        let fresh = Recorder::new(*self.recorder.settings());
        let full = std::mem::replace(&mut self.recorder, fresh);
        self.expect_allocations();
        full
    }

    pub fn start_afresh(&mut self) {
        self.empty();
        self.ledger = if self.phase == Phase::Running { Ledger::new(&self.options) } else { Ledger::default() };
        self.callers.clear();
        self.history = History::default();
        self.started_at = clock::monotonic();
        self.open_window(clock::monotonic(), clock::unix());
    }

    /// Starts counting the threads' clocks.
    pub fn resume(&mut self, threads: &[(&Tracked, Clocks)]) {
        self.phase = Phase::Running;
        threads
            .iter()
            .filter(|(thread, _)| !thread.slot.has_ended())
            .for_each(|&(thread, clocks)| self.join(thread.tid, clocks));
        (self.process_cpu_since, self.members_cpu_ns) = (self.process_cpu(), 0);
        (self.resumed_at, self.overhead_since) = (clock::monotonic(), OVERHEAD_NS.get());
    }

    /// Bills the threads' clocks, and counts no more.
    pub fn pause(&mut self, threads: &[(&Tracked, Clocks)]) {
        if std::mem::replace(&mut self.phase, Phase::Stopped) != Phase::Running {
            return;
        }
        threads.iter().for_each(|&(thread, clocks)| self.bill(thread, clocks));
        let overhead_ns = OVERHEAD_NS.get() - self.overhead_since;
        self.recorder.add_overhead(overhead_ns);
        self.standing_notes.into_iter().flatten().for_each(|note| self.recorder.note(note));

        if clock::monotonic() - self.resumed_at > KERNEL_TICK_NS.get() {
            self.bill_other_threads(overhead_ns);
        }
    }

    /// The history with the open window in it.
    pub fn history_so_far(&self) -> History {
        let mut history = self.history.clone();
        history.add(self.recorder.stats());
        if self.phase == Phase::Running {
            history.overhead_ns += OVERHEAD_NS.get() - self.overhead_since;
        }
        history
    }

    fn bill_other_threads(&mut self, overhead_ns: u64) {
        let process_cpu_ns = self.process_cpu().saturating_sub(self.process_cpu_since);
        let cpu_ns = process_cpu_ns.saturating_sub(self.members_cpu_ns + overhead_ns);
        if cpu_ns > LEAST_OTHER_CPU_NS.max(process_cpu_ns / 50) {
            let thread = Thread { tid: None, name: Some(OTHER_THREADS.into()) };
            self.recorder.close_thread(None, ThreadUsage { thread, cpu_ns, ..ThreadUsage::default() });
            self.recorder.note(OTHER_THREADS_NOTE);
        }
    }

    fn process_cpu(&self) -> u64 {
        if self.options.threads == Threads::All { clock::process_cpu().unwrap_or(0) } else { 0 }
    }

    /// Ends the window at `now` and begins the next.
    pub fn cut(&mut self, threads: &[(&Tracked, Clocks)], now: u64, unix_ns: i64) -> Cut {
        let phase = self.phase;
        self.pause(threads);
        let window = Window { duration_ns: Some(now.saturating_sub(self.window.start_monotonic_ns)), ..self.window };
        self.ledger.note.into_iter().for_each(|note| self.recorder.note(note));
        self.recorder.census = self.ledger.census.take();
        let cut = Cut { recorder: self.empty(), window, finish_unix_ns: unix_ns, event_formats: self.event_formats() };
        self.history.windows += 1;
        self.open_window(now, unix_ns);
        self.phase = phase;
        if phase == Phase::Running {
            self.resume(threads);
        }
        cut
    }

    pub fn join(&mut self, tid: Tid, clocks: Clocks) {
        if self.phase == Phase::Running && self.period_for(tid).is_some() && !self.is_watcher() {
            let member = self.members.entry(tid).or_default();
            member.since = Some(clocks);
            member.thinners = Thinners::new(clocks.wall_ns);
        }
    }

    /// For a thread that has ended.
    pub fn part(&mut self, thread: &Tracked, clocks: Clocks) {
        self.bill(thread, clocks);
        self.members.remove(&thread.tid);
        self.callers.remove(&thread.tid);
        if self.options.threads == Threads::Only(thread.tid) {
            self.options.threads = Threads::None;
        }
    }

    fn bill(&mut self, thread: &Tracked, clocks: Clocks) {
        let Some(member) = self.members.get_mut(&thread.tid) else { return };
        let Some(since) = member.since.take() else { return };
        let usage = ThreadUsage {
            thread: Thread { tid: Some(thread.tid as u32), name: thread.name.clone() },
            cpu_ns: clocks.cpu_ns.saturating_sub(since.cpu_ns),
            wall_ns: clocks.wall_ns.saturating_sub(since.wall_ns),
            preempted_ns: clocks.preempted_ns.saturating_sub(since.preempted_ns),
            counted_waits_ns: None,
            ended: thread.slot.has_ended(),
        };
        self.members_cpu_ns += usage.cpu_ns;
        // The two clocks are not read at the same instant.
        let usage = ThreadUsage { wall_ns: usage.wall_ns.max(usage.cpu_ns), ..usage };
        member.row = Some(self.recorder.close_thread(member.row, usage));
    }

    /// Takes what it wants of a record. `loss` says why the stack is missing, if it is.
    pub fn offer(&mut self, tid: Tid, record: &Record, stack: StackId, labels: LabelSetId, loss: Option<&str>) {
        // A tick that was on its way when the last window was cut belongs to this one.
        let always_counts = record.event == Event::Tick && record.end_ns > self.started_at;
        let time_ns = if always_counts { u64::MAX } else { record.end_ns };
        let Some((member, since)) = counted(&mut self.members, tid, time_ns) else { return };
        let Some(weight) = member.thinners.weigh(record, since, self.period_ns) else { return };
        let thread = *member.row.get_or_insert_with(|| self.recorder.open_thread());
        self.recorder.add(SampleKey { stack, thread, labels, state: Some(record.state) }, record.end_ns, weight);
        self.history.samples += weight.samples as u64;
        if let Some(reason) = loss {
            self.recorder.lose(reason, weight.samples as u64);
        }
    }

    pub fn offer_span(&mut self, tid: Tid, kind: &str, start_ns: u64, end_ns: u64, attributes: &LabelSet) {
        let timeline = self.keeps_timeline();
        if let Some((member, since)) = counted(&mut self.members, tid, end_ns).filter(|_| timeline) {
            let thread = *member.row.get_or_insert_with(|| self.recorder.open_thread());
            self.recorder.add_span(thread, kind, start_ns.max(since), end_ns, attributes);
        }
    }
}

/// The member and when its count began, if that was before `time_ns`.
fn counted(members: &mut HashMap<Tid, Member>, tid: Tid, time_ns: u64) -> Option<(&mut Member, u64)> {
    let member = members.get_mut(&tid)?;
    let since = member.since?.wall_ns;
    (since < time_ns).then_some((member, since))
}
