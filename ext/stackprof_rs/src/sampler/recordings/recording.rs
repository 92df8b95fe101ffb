//! One recording's share of the sampler: which threads it follows, at what rate, and the window that it is filling.

use std::ops::Range;

use foldhash::HashSet;
use stackprof_profile::model::{
    EventFormat, LabelSet, LabelSetId, SampleKey, StackId, Stats, Thread, ThreadId, Window,
};
use stackprof_profile::recorder::{Recorder, Settings, ThreadUsage};

use super::history::History;
use super::ledger::Ledger;
use super::members::Members;
use super::options::{self, Counting, Options, Threads};
use crate::platform::{Tid, clock};
use crate::sampler::capture::flags::{KERNEL_TICK_NS, OVERHEAD_NS};
use crate::sampler::capture::{Event, Record};
use crate::sampler::store::RawStacks;
use crate::sampler::threads::{Clocks, KernelSource, SampledThread};
use crate::vm;

const OTHER_THREADS: &str = "(other threads)";
const OTHER_THREADS_NOTE: &str = "CPU time under the thread name (other threads) has no stacks. It was used outside \
    the sampled Ruby threads: by Ractors, M:N threads, threads of C libraries, or threads starting and ending.";
/// The process clock lags by up to a tick for each running thread, so a smaller difference means nothing.
const LEAST_OTHER_CPU_NS: u64 = 20_000_000;
/// What a sample costs besides its walk: the signal, and storing it.
const SAMPLE_COST_NS: u64 = 5_000;

/// Each thread that a recording follows, with its clocks at one moment.
pub type Readings<'a> = [(&'a SampledThread, Clocks)];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Phase {
    #[default]
    Stopped,
    /// Looking for the threads that exist, while new ones already report to the sampler.
    Starting,
    Running,
}

/// A window that has been cut off, with its threads closed. Its samples still hold raw ids.
pub struct Cut {
    pub recorder: Recorder,
    pub window: Window,
    pub finish_unix_ns: i64,
    pub event_formats: Vec<EventFormat>,
}

/// The process's clocks when counting last began.
#[derive(Clone, Copy, Default)]
struct Resumed {
    at: u64,
    process_cpu_ns: u64,
    overhead_ns: u64,
}

#[derive(Clone)]
pub struct Recording {
    options: Options,
    kernel: Vec<KernelSource>,
    phase: Phase,
    recorder: Recorder,
    ledger: Ledger,
    history: History,
    /// Said in every window.
    standing_notes: Vec<&'static str>,
    callers: HashSet<Tid>,
    members: Members,
    members_cpu_ns: u64,
    window: Window,
    started_at: u64,
    resumed: Resumed,
}

fn window_from(now: u64, unix_ns: i64) -> Window {
    Window { start_monotonic_ns: now, start_unix_ns: Some(unix_ns), duration_ns: None }
}

/// What it is.
impl Recording {
    pub fn new(timeline: bool, cpu_time: bool) -> Self {
        let settings = Settings {
            timeline,
            cpu_time,
            by_endpoint: !timeline,
            frequency_hz: None,
            max_depth: 0,
            max_memory: 0,
            waits_are_measured: vm::HAS_GVL_HOOKS,
        };
        Self {
            options: Options::default(),
            kernel: Vec::new(),
            phase: Phase::Stopped,
            recorder: Recorder::new(settings),
            ledger: Ledger::default(),
            history: History::default(),
            standing_notes: Vec::new(),
            callers: HashSet::default(),
            members: Members::default(),
            members_cpu_ns: 0,
            window: window_from(clock::monotonic(), clock::unix()),
            started_at: 0,
            resumed: Resumed::default(),
        }
    }

    pub fn options(&self) -> &Options {
        &self.options
    }

    pub fn settings(&self) -> &Settings {
        self.recorder.settings()
    }

    pub fn phase(&self) -> Phase {
        self.phase
    }

    pub fn period_ns(&self) -> u64 {
        options::period_ns(self.options.frequency_hz)
    }

    pub fn recorder(&mut self) -> &mut Recorder {
        &mut self.recorder
    }

    pub fn ledger(&mut self) -> &mut Ledger {
        &mut self.ledger
    }

    pub fn kernel_sources(&self) -> &[KernelSource] {
        &self.kernel
    }

    pub fn event_formats(&self) -> Vec<EventFormat> {
        self.kernel.iter().filter_map(KernelSource::format).cloned().collect()
    }

    /// For a watcher: what each of its calls must say too.
    pub fn notes(&self) -> impl Iterator<Item = &str> {
        self.recorder.stats().notes.iter().map(String::as_str).chain(self.standing_notes.iter().copied())
    }

    pub fn is_watcher(&self) -> bool {
        self.options.threads == Threads::Callers
    }

    pub fn is_roster(&self) -> bool {
        self.options.threads == Threads::Known
    }

    /// Whether this recording wants the thread sampled at all times.
    pub fn follows(&self, tid: Tid) -> bool {
        self.phase != Phase::Stopped && [Threads::All, Threads::Only(tid)].contains(&self.options.threads)
    }

    /// Whether this recording wants the thread sampled, at all times or during calls.
    pub fn needs(&self, tid: Tid) -> bool {
        self.follows(tid) || (self.phase != Phase::Stopped && self.callers.contains(&tid))
    }

    pub fn listens(&self, tid: Tid, source: &KernelSource) -> bool {
        self.kernel.contains(source) && self.needs(tid)
    }

    pub fn counts(&self, tid: Tid) -> bool {
        self.phase == Phase::Running && self.members.contains(tid)
    }

    pub fn counts_all_allocations(&self) -> bool {
        let Options { threads, memory, .. } = self.options;
        self.phase == Phase::Running && threads == Threads::All && memory.allocations != Counting::Off
    }

    /// With the open window in it.
    pub fn history(&self) -> History {
        let mut history = self.history.clone();
        history.add(self.recorder.stats());
        if self.phase == Phase::Running {
            history.overhead_ns += OVERHEAD_NS.get() - self.resumed.overhead_ns;
        }
        history
    }

    pub fn heap_bytes(&self) -> usize {
        self.recorder.heap_bytes() + self.ledger.heap_bytes()
    }
}

/// Starting, stopping and windows.
impl Recording {
    pub fn prepare(&mut self, options: Options, kernel: Vec<KernelSource>) {
        (self.options, self.kernel, self.phase) = (options, kernel, Phase::Starting);
        self.started_at = clock::monotonic();
        let settings = self.recorder.settings_mut();
        settings.frequency_hz = Some(options.frequency_hz);
        (settings.max_depth, settings.max_memory) = (options.max_depth, options.max_memory);
        settings.max_memory /= if options.memory.heap { 2 } else { 1 };
        self.ledger = Ledger::new(&options);
        self.expect_allocations();
    }

    pub fn begin(&mut self, threads: &Readings<'_>, now: u64, standing_notes: Vec<&'static str>) {
        if self.settings().timeline {
            self.window = window_from(now, clock::unix());
        }
        self.standing_notes = standing_notes;
        // A trap may have stopped it while its threads were being looked for.
        if self.phase == Phase::Starting {
            self.resume(threads, now);
        }
    }

    /// Makes a window without allocations say 0, and not that they were not counted.
    fn expect_allocations(&mut self) {
        if self.options.memory.allocations != Counting::Off {
            self.recorder.allocations();
        }
    }

    /// Drops all that it holds, and returns the recorder that held it.
    fn empty(&mut self) -> Recorder {
        self.members = Members::default();
        let fresh = Recorder::new(*self.settings());
        let full = std::mem::replace(&mut self.recorder, fresh);
        self.expect_allocations();
        full
    }

    pub fn start_afresh(&mut self, threads: &Readings<'_>, now: u64) {
        self.empty();
        self.ledger = if self.phase == Phase::Running { Ledger::new(&self.options) } else { Ledger::default() };
        self.callers.clear();
        (self.history, self.started_at, self.window) = (History::default(), now, window_from(now, clock::unix()));
        if self.phase == Phase::Running {
            self.resume(threads, now);
        }
    }

    /// The thread that forked is now `main`, and the others are gone.
    pub fn restart_in_child(&mut self, forking_tid: Tid, main: Tid) {
        if let Threads::Only(tid) = self.options.threads {
            self.options.threads = if tid == forking_tid { Threads::Only(main) } else { Threads::None };
        }
        // Whoever was starting it has stayed behind.
        if self.phase == Phase::Starting || self.options.ends_at_fork {
            self.phase = Phase::Stopped;
        }
        self.start_afresh(&[], clock::monotonic());
    }

    fn resume(&mut self, threads: &Readings<'_>, now: u64) {
        self.phase = Phase::Running;
        self.resumed = Resumed { at: now, process_cpu_ns: self.process_cpu(), overhead_ns: OVERHEAD_NS.get() };
        self.members_cpu_ns = 0;
        for &(thread, clocks) in threads.iter().filter(|(thread, _)| !thread.slot().has_ended()) {
            self.join(thread.tid(), clocks);
        }
    }

    /// Bills the threads' clocks, and counts no more.
    pub fn pause(&mut self, threads: &Readings<'_>) {
        if std::mem::replace(&mut self.phase, Phase::Stopped) != Phase::Running {
            return;
        }
        for &(thread, clocks) in threads {
            self.members_cpu_ns += self.members.bill(&mut self.recorder, thread, clocks);
        }
        let overhead_ns = OVERHEAD_NS.get() - self.resumed.overhead_ns;
        self.recorder.add_overhead(overhead_ns);
        self.standing_notes.iter().for_each(|note| self.recorder.note(note));
        if clock::monotonic() - self.resumed.at > KERNEL_TICK_NS.get() {
            self.bill_other_threads(overhead_ns);
        }
    }

    /// Stops without billing. Every raw id must have a name.
    pub fn halt(&mut self, raw: &RawStacks) {
        self.phase = Phase::Stopped;
        self.settle(raw);
    }

    fn bill_other_threads(&mut self, overhead_ns: u64) {
        let process_cpu_ns = self.process_cpu().saturating_sub(self.resumed.process_cpu_ns);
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
    pub fn cut(&mut self, threads: &Readings<'_>, now: u64) -> Cut {
        let (phase, unix_ns) = (self.phase, clock::unix());
        self.pause(threads);
        let window = Window { duration_ns: Some(now.saturating_sub(self.window.start_monotonic_ns)), ..self.window };
        let (census, note) = self.ledger.end_window();
        self.recorder.census = census;
        if let Some(note) = note {
            self.recorder.note(note);
        }
        let cut = Cut { recorder: self.empty(), window, finish_unix_ns: unix_ns, event_formats: self.event_formats() };
        self.history.windows += 1;
        (self.window, self.phase) = (window_from(now, unix_ns), phase);
        if phase == Phase::Running {
            self.resume(threads, now);
        }
        cut
    }

    /// For the stats of a window that has been cut and finished.
    pub fn remember(&mut self, stats: &Stats) {
        self.history.add(stats);
    }

    /// Every raw id must have a name.
    pub fn settle(&mut self, raw: &RawStacks) {
        self.recorder.settle(raw);
        if let Some(live) = self.ledger.live() {
            live.settle(raw);
        }
    }
}

/// Threads, and what they did.
impl Recording {
    /// Returns whether the thread is new to this watcher.
    pub fn add_caller(&mut self, tid: Tid) -> bool {
        self.callers.insert(tid)
    }

    /// The clocks of a new thread are those of its making, which may have been before this window.
    pub fn join(&mut self, tid: Tid, clocks: Clocks) {
        if self.phase == Phase::Running && self.follows(tid) {
            self.members.join(tid, Clocks { wall_ns: clocks.wall_ns.max(self.resumed.at), ..clocks });
        }
    }

    /// For a thread that has ended.
    pub fn part(&mut self, thread: &SampledThread, clocks: Clocks) {
        self.members_cpu_ns += self.members.bill(&mut self.recorder, thread, clocks);
        self.members.remove(thread.tid());
        self.callers.remove(&thread.tid());
        if self.options.threads == Threads::Only(thread.tid()) {
            self.options.threads = Threads::None;
        }
    }

    /// The row of a thread that it is recording.
    pub fn row_of(&mut self, tid: Tid) -> Option<ThreadId> {
        self.members.counted(tid, u64::MAX).map(|(member, _)| member.row(&mut self.recorder))
    }

    /// Takes what it wants of a record. `loss` says why the stack is missing, if it is.
    pub fn offer(&mut self, tid: Tid, record: &Record, stack: StackId, labels: LabelSetId, loss: Option<&str>) {
        // A tick that was on its way when the last window was cut belongs to this one.
        let always_counts = record.event == Event::Tick && record.end_ns > self.started_at;
        let (time_ns, period_ns) = (if always_counts { u64::MAX } else { record.end_ns }, self.period_ns());
        let Some((member, since)) = self.members.counted(tid, time_ns) else { return };
        let Some(weight) = member.thinners().weigh(record, since, period_ns) else { return };
        let thread = member.row(&mut self.recorder);
        self.recorder.add(SampleKey { stack, thread, labels, state: Some(record.state) }, record.end_ns, weight);
        self.history.samples += weight.samples as u64;
        // Polls come at their own pace.
        if matches!(record.event, Event::Tick | Event::Wait) {
            self.history.sampling_ns += record.slot.walk_cost_ns() + SAMPLE_COST_NS;
        }
        if let Some(reason) = loss {
            self.recorder.lose(reason, weight.samples as u64);
        }
    }

    pub fn offer_span(&mut self, tid: Tid, kind: &str, time: Range<u64>, attributes: &LabelSet) {
        let timeline = self.settings().timeline;
        if let Some((member, since)) = self.members.counted(tid, time.end).filter(|_| timeline) {
            let thread = member.row(&mut self.recorder);
            self.recorder.add_span(thread, kind, time.start.max(since), time.end, attributes);
        }
    }

    /// So much of the thread's time since the last call went to this endpoint. `ended` is as for the recorder.
    pub fn bill_endpoint(&mut self, tid: Tid, endpoint: &str, usage: &ThreadUsage, ended: Option<[u64; 2]>) {
        if let Some(row) = self.settings().by_endpoint.then(|| self.row_of(tid)).flatten() {
            self.recorder.bill_endpoint(row, endpoint, usage, ended);
        }
    }
}
