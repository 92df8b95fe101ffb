//! One slow call in words: its main cause, its time by state, and its hottest lines.

use std::cmp::Reverse;
use std::fmt::{self, Display, Formatter};
use std::hash::Hash;

use super::wording::{duration, printable};
use crate::OrderedMap;
use crate::model::{Frame, Function, Metric, Origin, Profile, StackId, State, Turn, short_path};

const LINES_SHOWN: usize = 6;
/// A function with less of its state's time than this is not the whole cause.
const MOST_OF_IT: f64 = 0.75;
/// Preemption for less of the call than this is no part of its cause.
const NOTABLE: f64 = 0.2;
const OWN_GEM: Origin = Origin::Gem("stackprof_rs");

/// Wall time with one state, one blamed line and one leaf.
struct Part {
    state: Option<State>,
    line: Frame,
    leaf: Frame,
    wall_ns: i128,
}

pub struct SlowCall<'a> {
    profile: &'a Profile,
    parts: Vec<Part>,
}

fn ranked<K: Hash + Eq>(values: impl Iterator<Item = (K, i128)>) -> Vec<(K, i128)> {
    let mut sums = OrderedMap::<K, i128>::default();
    values.for_each(|(key, value)| *sums.entry(key).or_default() += value);
    let mut rows: Vec<_> = sums.into_iter().filter(|&(_, sum)| sum > 0).collect();
    rows.sort_by_key(|&(_, sum)| Reverse(sum));
    rows
}

/// The app's innermost frame, or else the innermost that is in Ruby. What is around the profiler's own outermost frame
/// is a server's, and explains nothing.
fn blame(profile: &Profile, origins: &[Origin], stack: StackId) -> Option<(Frame, Frame)> {
    let frames: Vec<Frame> = profile.stacks.walk(stack).map(|frame| profile.stacks.frame(frame)).collect();
    let origin = |frame: &&Frame| origins[frame.function as usize];
    let inside = &frames[..frames.iter().rposition(|frame| origin(&frame) == OWN_GEM).unwrap_or(frames.len())];
    let in_app = inside.iter().find(|frame| origin(frame) == Origin::App);
    let in_gem = || inside.iter().find(|frame| matches!(origin(frame), Origin::Gem(_)) && origin(frame) != OWN_GEM);
    let leaf = frames.first()?;
    Some((*in_app.or_else(in_gem).unwrap_or(leaf), *leaf))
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

fn rounded(ns: i128) -> String {
    const MS: i128 = 1_000_000;
    if (100 * MS..999 * MS).contains(&ns) { format!("{} ms", (ns + MS / 2) / MS) } else { duration(ns) }
}

impl<'a> SlowCall<'a> {
    pub fn new(profile: &'a Profile) -> Self {
        Self::blaming(profile, Function::origin)
    }

    /// For a native program, whose own code cannot be told from its libraries' by name and path.
    pub fn blaming(profile: &'a Profile, origin: impl Fn(&'a Function) -> Origin<'a>) -> Self {
        let origins: Vec<Origin> = profile.stacks.functions().iter().map(origin).collect();
        let wall = profile.metric_index(Metric::WALL);
        let samples = profile.samples.iter();
        let sums = ranked(samples.filter_map(|s| Some(((s.key.state, s.key.stack), i128::from(s.values[wall?])))));
        let part = |((state, stack), wall_ns)| {
            blame(profile, &origins, stack).map(|(line, leaf)| Part { state, line, leaf, wall_ns })
        };
        Self { profile, parts: sums.into_iter().filter_map(part).collect() }
    }

    fn function(&self, frame: Frame) -> &Function {
        &self.profile.stacks.functions()[frame.function as usize]
    }

    fn states(&self) -> Vec<(Option<State>, i128)> {
        ranked(self.parts.iter().map(|part| (part.state, part.wall_ns)))
    }

    /// Time runnable without a CPU. `None` unless the scheduler was recorded.
    pub fn preempted_ns(&self) -> Option<i128> {
        let turns = self.profile.spans.iter().filter_map(|span| Some((self.profile.turn_of(span)?, span.duration_ns)));
        turns.map(|(turn, ns)| if turn == Turn::Preempted { i128::from(ns) } else { 0 }).reduce(|sum, ns| sum + ns)
    }

    /// Where most of the time went, and how much of it was for want of a CPU if that matters.
    pub fn cause(&self) -> Option<String> {
        let (cause, total_ns) = (self.main_state()?, self.parts.iter().map(|part| part.wall_ns).sum::<i128>());
        let preempted_ns = self.preempted_ns().filter(|&ns| ns as f64 >= NOTABLE * total_ns as f64);
        Some(preempted_ns.map_or(cause.clone(), |ns| format!("{cause}; {} preempted", rounded(ns))))
    }

    /// The state with the most time, and where most of that went. `None` if there is no time at all.
    fn main_state(&self) -> Option<String> {
        let &(state, state_ns) = self.states().first()?;
        let in_state = self.parts.iter().filter(|part| part.state == state);
        let &(name, own_ns) = ranked(in_state.map(|part| (&self.function(part.line).name, part.wall_ns))).first()?;
        let (words, share) = (state_in_words(state), own_ns as f64 / state_ns as f64);
        let name = printable(template_or_method(self.parts.iter().map(|part| self.function(part.line)), name));
        Some(if name == Function::UNSAMPLED {
            format!("{} {words}, with no sample to say where", rounded(state_ns))
        } else if share >= MOST_OF_IT {
            format!("{} {words} in {name}", rounded(own_ns))
        } else {
            format!("{} {words}, {:.0}% of it in {name}", rounded(state_ns), 100.0 * share)
        })
    }

    pub fn report(&'a self, title: &'a str, base_folder: Option<&'a str>) -> impl Display {
        Report { call: self, title, base_folder }
    }
}

/// A compiled template's method has a made-up name, so its file's is shown.
fn template_or_method<'a>(mut functions: impl Iterator<Item = &'a Function>, name: &'a str) -> &'a str {
    let file = functions.find(|function| function.name == name).and_then(|function| function.file.as_deref());
    file.filter(|file| !file.ends_with(".rb")).and_then(|file| Some(file.rsplit_once("/views/")?.1)).unwrap_or(name)
}

struct Report<'a> {
    call: &'a SlowCall<'a>,
    title: &'a str,
    base_folder: Option<&'a str>,
}

impl Display for Report<'_> {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let states = self.call.states();
        let total: i128 = states.iter().map(|&(_, ns)| ns).sum();
        write!(out, "{} took {}", printable(self.title), rounded(total))?;
        self.call.cause().into_iter().try_for_each(|cause| write!(out, ": {cause}"))?;
        let share = |ns: i128| 100.0 * ns as f64 / total as f64;
        let split: Vec<String> = (states.iter())
            .filter_map(|&(state, ns)| Some(format!("{} {} ({:.0}%)", state?.name(), rounded(ns), share(ns))))
            .collect();
        if !split.is_empty() {
            write!(out, "\n  {}", split.join(", "))?;
        }
        if let Some(ns) = self.call.preempted_ns().filter(|_| total > 0) {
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
    /// The line, its method, and the leaf that had the most of its time.
    fn place(&self, state: Option<State>, line: Frame) -> String {
        let function = self.call.function(line);
        let mut place = String::new();
        if let Some(file) = function.file.as_deref().map(|file| short_path(file, self.base_folder)) {
            place = line.line.map_or_else(|| format!("{file} in "), |number| format!("{file}:{number} in "));
        }
        place += &function.name;
        let here = self.call.parts.iter().filter(|part| (part.state, part.line) == (state, line));
        let leaves = ranked(here.map(|part| (&self.call.function(part.leaf).name, part.wall_ns)));
        if let Some((leaf, _)) = leaves.first().filter(|&&(leaf, _)| *leaf != function.name) {
            place += &format!(" > {leaf}");
        }
        place
    }
}
