//! A finished log whose frames have names, and its way into a profile.

use foldhash::HashMap;
use stackprof_profile::OrderedMap;
use stackprof_profile::model::{
    Function, LabelSet, Metric, Origin, Profile, Sample, SampleKey, Samples, Span, StackId, Thread, ThreadId, Window,
};

use super::{Event, EventKind, Log};
use crate::Tid;

const DROPPED: &str = "syscalls_dropped";

pub struct Trace {
    pub log: Log,
    /// By frame number.
    pub functions: Vec<Function>,
    pub window: Window,
    pub pid: u32,
}

/// The calls of one name from one stack.
pub struct Tally {
    pub example: Event,
    pub calls: u64,
    pub errors: u64,
    pub duration_ns: u64,
}

impl Trace {
    pub fn tallies(&self) -> impl Iterator<Item = Tally> {
        let mut tallies = OrderedMap::default();
        for event in self.calls() {
            let none = Tally { example: *event, calls: 0, errors: 0, duration_ns: 0 };
            let tally = tallies.entry((event.number, event.stack)).or_insert(none);
            tally.calls += 1;
            tally.errors += u64::from(event.failed());
            tally.duration_ns = tally.duration_ns.saturating_add(event.duration_ns().unwrap_or(0));
        }
        tallies.into_values()
    }

    fn calls(&self) -> impl Iterator<Item = &Event> {
        self.log.events().iter().filter(|event| event.kind != EventKind::Signal)
    }

    /// The innermost frame that has a line in a file of the program's.
    pub fn location(&self, stack: u32) -> Option<(u32, u32)> {
        self.log.walk(stack).find_map(|(frame, line)| {
            let file = self.functions.get(frame as usize)?.file.as_deref()?;
            line.filter(|_| !file.starts_with("<internal:")).map(|line| (frame, line))
        })
    }

    /// The innermost frame that is in the app's own code.
    pub fn app_location(&self, stack: u32) -> Option<(u32, u32)> {
        let is_the_apps = |frame: u32| self.functions.get(frame as usize).is_some_and(|it| it.origin() == Origin::App);
        self.log.walk(stack).find_map(|(frame, line)| line.filter(|_| is_the_apps(frame)).map(|line| (frame, line)))
    }

    /// Each call is a sample, with the call as its leaf and its duration as its wall time, and also a span.
    pub fn to_profile(&self) -> Profile {
        let metrics = vec![Metric::new(Metric::SAMPLES, Metric::COUNT), Metric::new(Metric::WALL, Metric::NANOSECONDS)];
        let (samples, window, pid) = (Samples::new(metrics.len()), self.window, Some(self.pid));
        let mut profile = Profile { metrics, default_metric: 1, samples, window, pid, ..Profile::default() };
        let mut stacks = vec![StackId::EMPTY];
        for node in self.log.nodes() {
            let caller = stacks[node.caller as usize];
            let function =
                self.functions.get(node.frame as usize).map(|function| profile.stacks.intern_named(function));
            let line = Some(node.line).filter(|&line| line > 0);
            stacks.push(function.map_or(caller, |function| profile.stacks.push_call(caller, function, line)));
        }
        let mut threads = Threads::of(&profile);
        for event in self.calls() {
            let leaf = profile.stacks.intern_named(&Function::synthetic(&event.name()));
            let labels = label_set([("errno", event.errno().map(Into::into)), ("syscall", Some(event.name().into()))]);
            let key = SampleKey {
                stack: profile.stacks.push_call(stacks[event.stack as usize], leaf, None),
                thread: threads.id(&mut profile, event.tid),
                labels: profile.label_sets.intern(&labels),
                state: None,
            };
            let wall_ns = event.duration_ns().unwrap_or(0);
            let time_ns = Some(event.start_ns.saturating_add(wall_ns));
            profile.samples.push(Sample { key, time_ns, values: &[1, wall_ns as i64] });
        }
        self.add_spans(&mut profile);
        profile
    }

    /// A call that had not returned lasts until the end of the trace, unless it ended its thread.
    pub fn add_spans(&self, profile: &mut Profile) {
        let mut threads = Threads::of(profile);
        let trace_end_ns = self.window.start_monotonic_ns + self.window.duration_ns.unwrap_or(0);
        for event in self.log.events() {
            let is_instant = event.kind == EventKind::Signal || event.name().starts_with("exit");
            let open_ns = if is_instant { 0 } else { trace_end_ns.saturating_sub(event.start_ns) };
            let end_ns = event.start_ns.saturating_add(event.duration_ns().unwrap_or(open_ns));
            let start_ns = event.start_ns.max(profile.window.start_monotonic_ns);
            let Some(duration_ns) = end_ns.checked_sub(start_ns) else { continue };
            let (kind, attributes) = self.describe(event);
            let (thread, attributes) = (threads.id(profile, event.tid), profile.label_sets.intern(&attributes));
            profile.spans.push(Span { kind: kind.into(), thread, start_ns, duration_ns, attributes });
        }
        if self.log.dropped > 0 {
            profile.stats.lost.insert(DROPPED.into(), self.log.dropped);
        }
    }

    fn describe(&self, event: &Event) -> (&'static str, LabelSet) {
        let (name, text) = (("name", Some(event.name().into())), Some(self.log.text(event)));
        if event.kind == EventKind::Signal {
            return ("signal", label_set([name, ("details", text)]));
        }
        let location = self.location(event.stack);
        let line = location
            .and_then(|(frame, line)| Some(format!("{}:{line}", self.functions[frame as usize].file.as_ref()?)));
        ("syscall", label_set([name, ("args", text), ("result", Some(event.result_text())), ("line", line)]))
    }
}

fn label_set<const N: usize>(labels: [(&str, Option<String>); N]) -> LabelSet {
    labels.into_iter().filter_map(|(name, value)| Some((name.into(), value?))).collect()
}

struct Threads(HashMap<u32, ThreadId>);

impl Threads {
    fn of(profile: &Profile) -> Self {
        Self(profile.threads.iter().zip(0..).filter_map(|(thread, id)| Some((thread.tid?, id))).collect())
    }

    fn id(&mut self, profile: &mut Profile, tid: Tid) -> ThreadId {
        *self.0.entry(tid as u32).or_insert_with(|| {
            let name = (Some(tid as u32) == profile.pid).then(|| "main".into());
            profile.threads.push(Thread { tid: Some(tid as u32), name });
            profile.threads.len() as ThreadId - 1
        })
    }
}
