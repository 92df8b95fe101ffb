//! One partial, rendered many times over.

use std::cmp::Reverse;

use crate::OrderedMap;
use crate::findings::case::{Case, Group, MS};
use crate::findings::intervals::Intervals;
use crate::findings::moments::Moment;
use crate::findings::{Finding, Kind};
use crate::model::{FrameId, Function, Origin, Span, ThreadId};
use crate::wording::{printable, with_commas};

const FEWEST: usize = 20;
/// A partial that takes longer than this each time is slow for what it does, which other rules find.
const LONGEST_EACH_NS: u64 = 2 * MS;
const MOST_EXAMINED: usize = 10;
const REMEDY: &str =
    "Render them in one call, with render partial:, collection:, and add cached: true if they seldom change.";

pub fn find(case: &mut Case<'_>) -> Vec<Finding> {
    let mut renders = OrderedMap::<(ThreadId, &str), Vec<&Span>>::default();
    for span in case.profile.spans.iter().filter(|span| span.kind == "view") {
        renders.entry((span.thread, case.profile.caption_of(span))).or_default().push(span);
    }
    renders.retain(|_, spans| spans.len() >= FEWEST);
    // An outer partial explains those that it renders.
    renders.sort_by_cached_key(|_, spans| Reverse(spans.iter().map(|span| u128::from(span.duration_ns)).sum::<u128>()));
    renders
        .into_iter()
        .take(MOST_EXAMINED)
        .filter_map(|((thread, name), spans)| examine(case, thread, name, &spans))
        .collect()
}

/// The app's innermost line outside the partial.
fn rendering_line(case: &Case<'_>, moment: &Moment, partial: &str) -> Option<FrameId> {
    let is_partial = |function: &Function| function.file.as_deref().is_some_and(|file| file.ends_with(partial));
    let in_app = case.profile.stacks.walk(moment.key.stack).filter(|&it| case.function(it).origin() == Origin::App);
    let frames: Vec<FrameId> = in_app.collect();
    frames.get(frames.iter().rposition(|&frame| is_partial(case.function(frame))).map_or(0, |index| index + 1)).copied()
}

fn examine(case: &mut Case<'_>, thread: ThreadId, name: &str, spans: &[&Span]) -> Option<Finding> {
    const MOST_VOTES: usize = 50;
    let during: Intervals = spans.iter().map(|it| it.start_ns..it.start_ns.saturating_add(it.duration_ns)).collect();
    let counts = |it: &Moment| it.key.thread == thread && it.state.is_on_cpu() && !it.is_explained;
    let is_during = |moment: &Moment| moment.time.as_ref().is_some_and(|time| during.contains(time.end));
    let mut votes = OrderedMap::<FrameId, usize>::default();
    let voters = case.moments.iter().filter(|moment| counts(moment) && is_during(moment)).take(MOST_VOTES);
    voters.filter_map(|moment| rendering_line(case, moment, name)).for_each(|it| *votes.entry(it).or_default() += 1);
    let line = votes.into_iter().max_by_key(|&(_, count)| count).map(|(line, _)| line);

    // Finding the partial's file comes before its span begins.
    let place = case.place(line);
    let is_under = |it: &Moment| is_during(it) || place.as_ref().is_some_and(|place| case.is_at(it, place));
    let mut group = Group { line, is_spread: false, ..Group::joined(case.by_line(|it| counts(it) && is_under(it))) };
    if !case.is_notable_group(&group) || group.ns / spans.len() as u64 > LONGEST_EACH_NS {
        return None;
    }
    let (shown, count) = (name.rsplit_once("/views/").map_or(name, |(_, rest)| rest), spans.len() as u64);
    let what = format!("rendering {} {}{} times", printable(shown), case.at_least(), with_commas(count));
    let finding = Finding { count: Some(count), ..case.finding_at(Kind::Partials, &group, &what, REMEDY) };
    // A slow helper that the partial calls is still worth a finding of its own.
    let is_in_template = |frame| case.function(frame).template().is_some() || Some(frame) == line;
    group.members.retain(|&index| case.moments[index].reading.line.is_none_or(is_in_template));
    case.explain(&group);
    Some(finding)
}
