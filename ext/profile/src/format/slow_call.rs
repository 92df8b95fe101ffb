//! One slow call in words: its findings, its time by state, and its hottest lines.

use std::cmp::Reverse;
use std::fmt::{self, Display, Formatter};
use std::hash::Hash;

use crate::OrderedMap;
use crate::findings::{Finding, MOST_SHOWN, findings, preempted_ns, queued_ns};
use crate::model::{Frame, FrameId, Function, Metric, Origin, Profile, StackId, State, short_path};
use crate::reading::{Reading, readings};
use crate::wording::{printable, rounded};

/// Passing through a proxy takes a moment, with no queue at all.
const SHORTEST_QUEUE_NS: u64 = 20_000_000;
const LINES_SHOWN: usize = 6;
/// A function with less of its state's time than this is not the whole cause.
const MOST_OF_IT: f64 = 0.75;
const OWN_GEM: Origin = Origin::Gem("stackprof_rs");

/// Wall time with one state, one blamed line and one leaf.
struct Part {
    state: Option<State>,
    line: Frame,
    leaf: Frame,
    /// The library's method that the line calls.
    callee: Option<Frame>,
    wall_ns: i128,
}

pub struct SlowCall<'a> {
    profile: &'a Profile,
    parts: Vec<Part>,
    findings: Vec<Finding>,
    base_folder: Option<&'a str>,
}

fn ranked<K: Hash + Eq>(values: impl Iterator<Item = (K, i128)>) -> Vec<(K, i128)> {
    let mut sums = OrderedMap::<K, i128>::default();
    values.for_each(|(key, value)| *sums.entry(key).or_default() += value);
    let mut rows: Vec<_> = sums.into_iter().filter(|&(_, sum)| sum > 0).collect();
    rows.sort_by_key(|&(_, sum)| Reverse(sum));
    rows
}

/// For a stack without a line of the app: the innermost frame of a gem that runs inside the profiler's own.
fn line_of_a_gem(profile: &Profile, origins: &[Origin], stack: StackId) -> Option<FrameId> {
    let frames: Vec<FrameId> = profile.stacks.walk(stack).collect();
    let origin = |frame: FrameId| origins[profile.stacks.frame(frame).function as usize];
    let inside = &frames[..frames.iter().rposition(|&frame| origin(frame) == OWN_GEM).unwrap_or(frames.len())];
    inside.iter().copied().find(|&frame| matches!(origin(frame), Origin::Gem(_)) && origin(frame) != OWN_GEM)
}

fn state_in_words(state: Option<State>) -> &'static str {
    match state {
        Some(State::Running) => "running",
        Some(State::Native) => "of native code",
        Some(State::Gc) => "collecting garbage",
        Some(State::GvlWait) => "waiting for the GVL",
        Some(State::Blocked) => "blocked",
        None => "spent",
    }
}

impl<'a> SlowCall<'a> {
    /// Files under `base_folder` are named relative to it.
    pub fn new(profile: &'a Profile, base_folder: Option<&'a str>) -> Self {
        Self { findings: findings(profile, base_folder), ..Self::native(profile, base_folder, Function::origin) }
    }

    /// For a native program, whose own code cannot be told from its libraries' by name and path. It has no findings.
    pub fn native(
        profile: &'a Profile,
        base_folder: Option<&'a str>,
        origin: impl Fn(&'a Function) -> Origin<'a>,
    ) -> Self {
        let origins: Vec<Origin> = profile.stacks.functions().iter().map(&origin).collect();
        let (wall, readings) = (profile.metric_index(Metric::WALL), readings(profile, origin));
        let samples = profile.samples.iter();
        let sums = ranked(samples.filter_map(|s| Some(((s.key.state, s.key.stack), i128::from(s.values[wall?])))));
        let part = |((state, stack), wall_ns): ((_, StackId), _)| {
            let Reading { line, callee, last, is_in_scheduler, .. } = readings[stack.0 as usize];
            let leaf = last.filter(|_| is_in_scheduler).or(profile.stacks.walk(stack).next())?;
            let callee = line.and(callee).map(|frame| profile.stacks.frame(frame));
            let line = line.or_else(|| line_of_a_gem(profile, &origins, stack)).unwrap_or(leaf);
            Some(Part { state, line: profile.stacks.frame(line), leaf: profile.stacks.frame(leaf), callee, wall_ns })
        };
        Self { profile, parts: sums.into_iter().filter_map(part).collect(), findings: Vec::new(), base_folder }
    }

    fn function(&self, frame: Frame) -> &Function {
        &self.profile.stacks.functions()[frame.function as usize]
    }

    fn states(&self) -> Vec<(Option<State>, i128)> {
        ranked(self.parts.iter().map(|part| (part.state, part.wall_ns)))
    }

    pub fn findings(&self) -> &[Finding] {
        &self.findings
    }

    /// The first finding, or else where most of the time went.
    pub fn cause(&self) -> Option<String> {
        self.findings.first().map(|finding| finding.summary.clone()).or_else(|| self.main_state())
    }

    /// The state with the most time, and where most of that went. `None` if there is no time at all.
    fn main_state(&self) -> Option<String> {
        let &(state, state_ns) = self.states().first()?;
        let in_state = self.parts.iter().filter(|part| part.state == state);
        let &(name, own_ns) =
            ranked(in_state.map(|part| (self.function(part.line).caption(), part.wall_ns))).first()?;
        let (words, share) = (state_in_words(state), own_ns as f64 / state_ns as f64);
        let name = printable(name);
        Some(if name == Function::UNSAMPLED {
            format!("{} {words}, with no sample to say where", rounded(state_ns))
        } else if share >= MOST_OF_IT {
            format!("{} {words} in {name}", rounded(own_ns))
        } else {
            format!("{} {words}, {:.0}% of it in {name}", rounded(state_ns), 100.0 * share)
        })
    }

    pub fn report(&'a self, title: &'a str) -> impl Display {
        Report { call: self, title }
    }
}

struct Report<'a> {
    call: &'a SlowCall<'a>,
    title: &'a str,
}

impl Display for Report<'_> {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let states = self.call.states();
        let total: i128 = states.iter().map(|&(_, ns)| ns).sum();
        write!(out, "{} took {}", printable(self.title), rounded(total))?;
        if let Some(ns) = queued_ns(self.call.profile).filter(|&ns| ns >= SHORTEST_QUEUE_NS) {
            write!(out, " after {} in the queue", rounded(ns.into()))?;
        }
        if let Some(cause) = self.call.cause() {
            write!(out, ": {cause}")?;
        }
        for (index, finding) in self.call.findings.iter().take(MOST_SHOWN).enumerate() {
            if index > 0 {
                write!(out, "\n  Also {}", finding.summary)?;
            }
            write!(out, "\n    {}", finding.remedy)?;
        }
        let share = |ns: i128| 100.0 * ns as f64 / total as f64;
        let split: Vec<String> = (states.iter())
            .filter_map(|&(state, ns)| Some(format!("{} {} ({:.0}%)", state?.name(), rounded(ns), share(ns))))
            .collect();
        if !split.is_empty() {
            write!(out, "\n  {}", split.join(", "))?;
        }
        if let Some(ns) = preempted_ns(self.call.profile).map(i128::from).filter(|&ns| share(ns) >= 1.0) {
            write!(out, "\n  of which runnable without a CPU: {} ({:.0}%)", rounded(ns), share(ns))?;
        }
        let lines = ranked(self.call.parts.iter().map(|part| ((part.state, part.line), part.wall_ns)));
        for &((state, line), ns) in lines.iter().take(LINES_SHOWN).filter(|&&(_, ns)| share(ns) >= 1.0) {
            let place = printable(&self.place(state, line));
            write!(out, "\n  {:>9}  {:<8}  {place}", rounded(ns), state.map_or("", State::name))?;
        }
        Ok(())
    }
}

impl Report<'_> {
    /// The line, its method, and what had half of its time: a leaf, or else the library's method that it called.
    fn place(&self, state: Option<State>, line: Frame) -> String {
        let function = self.call.function(line);
        let mut place = String::new();
        if let Some(file) = function.file.as_deref().map(|file| short_path(file, self.call.base_folder)) {
            place = line.line.map_or_else(|| file.into(), |number| format!("{file}:{number}"));
        }
        if function.template().is_none() {
            place.extend([if place.is_empty() { "" } else { " in " }, &function.name]);
        }
        let here = || self.call.parts.iter().filter(|part| (part.state, part.line) == (state, line));
        let line_ns: i128 = here().map(|part| part.wall_ns).sum();
        let in_half = |choose: fn(&Part) -> Option<Frame>| {
            let sums = ranked(here().filter_map(|it| Some((self.call.function(choose(it)?).caption(), it.wall_ns))));
            sums.first().filter(|&&(_, ns)| 2 * ns >= line_ns).map(|&(name, _)| name)
        };
        let callee = in_half(|part| Some(part.leaf)).or_else(|| in_half(|part| part.callee));
        if let Some(name) = callee.filter(|&name| name != function.caption()) {
            place += &format!(" > {name}");
        }
        place
    }
}
