//! A profile, made ready for the rules.

use std::cmp::Reverse;

use super::blame::Witnesses;
use super::finding::{Finding, Kind, Place};
use super::moments::{Moment, moments};
use super::preempted_ns;
use super::queries::{self, Query};
use crate::model::{FrameId, Function, Profile, SampleKey, State};
use crate::reading::{Idleness, Signs, Wait, readings};
use crate::wording::{printable, rounded};
use crate::{OrderedMap, task};

pub const MS: u64 = 1_000_000;
/// Less than this, or than a tenth of the whole, is not worth a finding.
const LEAST_NS: u64 = 20 * MS;
/// At a low rate, one tick can stand for a tenth of a request.
const FEWEST_TICKS: i64 = 3;
/// Some waiting for a CPU is usual. From this share of the whole on, it is a cause of its own.
const STARVED_ONE_IN: u64 = 5;

/// Moments that have something in common.
#[derive(Default)]
pub struct Group {
    /// The app's line that has the most of the group's samples.
    pub line: Option<FrameId>,
    pub ns: u64,
    /// The group's samples come from several lines, of which `line` is one.
    pub is_spread: bool,
    /// Indexes into `Case::moments`.
    pub members: Vec<usize>,
}

impl Group {
    /// `groups` has the largest first.
    pub fn joined(groups: impl IntoIterator<Item = Self>) -> Self {
        groups.into_iter().fold(Self::default(), |mut all, group| {
            all.is_spread |= all.ns > 0;
            (all.line, all.ns) = (all.line.or(group.line), all.ns + group.ns);
            all.members.extend(group.members);
            all
        })
    }
}

/// Time without a CPU, and whether that was measured.
#[derive(Clone, Copy)]
pub struct Starvation {
    pub ns: u64,
    pub is_measured: bool,
}

pub struct Case<'a> {
    pub profile: &'a Profile,
    pub moments: Vec<Moment>,
    pub queries: Vec<Query<'a>>,
    pub witnesses: Witnesses<'a>,
    pub starvation: Option<Starvation>,
    /// Without idle threads.
    pub total_ns: u64,
    base_folder: Option<&'a str>,
}

impl<'a> Case<'a> {
    pub fn open(profile: &'a Profile, base_folder: Option<&'a str>) -> Option<Self> {
        let mut moments = moments(profile, &readings(profile, Function::origin))?;
        let (queries, witnesses) = (queries::grouped(profile, &moments), Witnesses::of(profile, &moments));
        witnesses.separate_waits_for_a_turn(&mut moments);
        if let Some(idleness) = Idleness::of(profile) {
            moments.retain(|moment| !idleness.is_idle(SampleKey { state: Some(moment.state), ..moment.key }));
        }
        let total_ns = moments.iter().map(|moment| moment.ns).sum();
        let mut case = Self { profile, moments, queries, witnesses, starvation: None, total_ns, base_folder };
        case.take_out_starvation();
        Some(case)
    }

    /// Time without a CPU is no fault of the line that it fell on. It stretches the samples that were on a CPU, and
    /// what is left of it passed for blocking, in C code that had let go of the GVL.
    fn take_out_starvation(&mut self) {
        let on_cpu = self.moments.iter().filter(|moment| moment.state.is_on_cpu());
        let stretch_ns: u64 = on_cpu.map(|moment| moment.ns - moment.cpu_ns).sum();
        let measured_ns = preempted_ns(self.profile);
        let ns = measured_ns.unwrap_or(stretch_ns).min(self.total_ns);
        if ns < LEAST_NS || ns < self.total_ns / STARVED_ONE_IN {
            return;
        }
        self.starvation = Some(Starvation { ns, is_measured: measured_ns.is_some() });
        let is_doubtful = |moment: &Moment| matches!(moment.wait(), Some(Wait::Unknown | Wait::File | Wait::Database));
        let doubtful_ns: u64 = self.moments.iter().filter(|it| is_doubtful(it)).map(|moment| moment.ns).sum();
        let kept = 1.0 - (ns.saturating_sub(stretch_ns) as f64 / doubtful_ns.max(1) as f64).min(1.0);
        for moment in &mut self.moments {
            if moment.state.is_on_cpu() {
                moment.ns = moment.cpu_ns;
            } else if is_doubtful(moment) {
                moment.ns = (moment.ns as f64 * kept) as u64;
            }
        }
    }

    pub fn is_notable(&self, ns: u64) -> bool {
        ns >= LEAST_NS && ns >= self.total_ns / 10
    }

    /// The same, if enough samples say so.
    pub fn is_notable_group(&self, group: &Group) -> bool {
        let weight = |moment: &Moment| moment.samples.filter(|_| moment.state.is_on_cpu()).unwrap_or(FEWEST_TICKS);
        self.is_notable(group.ns) && self.members(group).map(weight).fold(0, i64::saturating_add) >= FEWEST_TICKS
    }

    /// Most time first.
    pub fn by_line(&self, counts: impl Fn(&Moment) -> bool) -> Vec<Group> {
        task::step(self.moments.len());
        let mut groups = OrderedMap::<_, Group>::default();
        for (index, moment) in self.moments.iter().enumerate().filter(|(_, moment)| counts(moment)) {
            // A block and its method are two functions, and can share a line.
            let line = moment.reading.line;
            let key =
                line.map(|id| (&self.function(id).file, self.profile.stacks.frame(id).line.or(self.function(id).line)));
            let group = groups.entry(key).or_insert_with(|| Group { line, ..Group::default() });
            group.ns += moment.ns;
            group.members.push(index);
        }
        let mut groups: Vec<Group> = groups.into_values().collect();
        groups.sort_by_key(|group| Reverse(group.ns));
        groups
    }

    /// The lines that are notable by themselves, and then the others as one group if that is.
    pub fn notable_lines(&self, counts: impl Fn(&Moment) -> bool) -> Vec<Group> {
        let (mut notable, rest): (Vec<_>, Vec<_>) =
            self.by_line(counts).into_iter().partition(|it| self.is_notable(it.ns));
        notable.extend(Some(Group::joined(rest)).filter(|rest| self.is_notable(rest.ns)));
        notable
    }

    pub fn members<'b>(&'b self, group: &'b Group) -> impl Iterator<Item = &'b Moment> + Clone {
        group.members.iter().map(|&index| &self.moments[index])
    }

    pub fn explain(&mut self, group: &Group) {
        group.members.iter().for_each(|&index| self.moments[index].is_explained = true);
    }

    pub fn function(&self, frame: FrameId) -> &'a Function {
        &self.profile.stacks.functions()[self.profile.stacks.frame(frame).function as usize]
    }

    pub fn place(&self, frame: Option<FrameId>) -> Option<Place> {
        Place::of(self.function(frame?), self.profile.stacks.frame(frame?).line)
    }

    pub fn is_at(&self, moment: &Moment, place: &Place) -> bool {
        moment.reading.line.is_some_and(|id| {
            let (line, function) = (self.profile.stacks.frame(id).line, self.function(id));
            // Where YJIT hides lines, a query's call site has only its file.
            (place.line.is_none() || line.or(function.line) == place.line)
                && function.file.as_ref() == Some(&place.file)
        })
    }

    /// The function that has half of the group's time: the innermost, or else the library's that the app called.
    /// Gives words such as "in Array#sort". A finding's time is the whole group's, so they may say "mostly in".
    pub fn in_main_callee(&self, group: &Group) -> Option<String> {
        let in_half = |choose: fn(&Moment) -> Option<FrameId>| {
            let mut sums = OrderedMap::<&Function, u64>::default();
            for (frame, ns) in self.members(group).filter_map(|moment| Some((choose(moment)?, moment.ns))) {
                *sums.entry(self.function(frame)).or_default() += ns;
            }
            sums.into_iter().find(|&(_, ns)| ns >= group.ns / 2).map(|(function, ns)| {
                let lead = if ns >= group.ns / 10 * 9 { "in" } else { "mostly in" };
                format!("{lead} {}", printable(function.caption()))
            })
        };
        in_half(|it| it.reading.last.filter(|_| !it.reading.leaf.intersects(Signs::APP | Signs::SYNTHETIC)))
            .or_else(|| in_half(|it| it.reading.callee.filter(|_| it.reading.line.is_some())))
    }

    /// `lead` and the place, or nothing if that is not known.
    pub fn in_words(&self, lead: &str, place: Option<&Place>) -> String {
        place.map(|place| format!("{lead} {}", place.in_words(self.base_folder))).unwrap_or_default()
    }

    /// `what` follows the time in the summary.
    pub fn finding(&self, kind: Kind, ns: u64, what: &str, remedy: &'static str) -> Finding {
        let (summary, share) = (format!("{} {what}", rounded(ns.into())), (ns as f64 / self.total_ns as f64).min(1.0));
        Finding { kind, ns, share, count: None, place: None, culprit: None, summary, remedy }
    }

    /// The same for a group, whose line ends the summary.
    pub fn finding_at(&self, kind: Kind, group: &Group, what: &str, remedy: &'static str) -> Finding {
        let place = self.place(group.line);
        let from =
            self.in_words(if group.is_spread { ", from several lines, such as" } else { ", from" }, place.as_ref());
        Finding { place, ..self.finding(kind, group.ns, &format!("{what}{from}"), remedy) }
    }

    /// A request keeps only so many spans, so past that its counts are too low.
    pub fn at_least(&self) -> &'static str {
        if self.profile.metadata.contains_key("spans_dropped") { "at least " } else { "" }
    }

    /// The same for queries, which may be all there even so.
    pub fn at_least_for_queries(&self) -> &'static str {
        if self.profile.metadata.get("queries_dropped").is_some_and(|count| count == 0) { "" } else { self.at_least() }
    }
}

/// Whether the time is the doing of the line that it fell on, through its own code or its queries.
pub fn is_own_work(moment: &Moment) -> bool {
    moment.state.is_on_cpu() || (moment.state == State::Blocked && matches!(moment.wait(), Some(Wait::Database)))
}
