//! A query that is slow by itself.

use crate::findings::case::{Case, Group, MS, is_own_work};
use crate::findings::intervals::Intervals;
use crate::findings::moments::Moment;
use crate::findings::queries::Call;
use crate::findings::{Finding, Kind, Query, statement};
use crate::model::{State, ThreadId};
use crate::reading::Signs;
use crate::wording::printable;

const SHORTEST_NS: u64 = 100 * MS;
const MOST_EXAMINED: usize = 20;
const REMEDY: &str = "Run EXPLAIN on it: it may need an index, read more rows than you use, or wait for a lock.";

fn times_in(case: &Case<'_>, thread: ThreadId, states: &[State]) -> Intervals {
    let moments = case.moments.iter().filter(|it| it.key.thread == thread && states.contains(&it.state));
    moments.filter_map(|moment| moment.time.clone()).collect()
}

/// The calls that took long, each with the time that it cost.
fn slow_calls<'a>(case: &Case<'_>, query: &'a Query<'_>) -> Vec<(&'a Call, u64)> {
    let mut long = query.calls.iter().filter(|call| call.time.end - call.time.start >= SHORTEST_NS).peekable();
    let Some(thread) = long.peek().map(|call| call.thread) else { return Vec::new() };
    let [others, waits] = [&[State::GvlWait, State::Gc][..], &[State::Blocked]].map(|it| times_in(case, thread, it));
    // A span also holds the waits to get the GVL back. One from `load_async` costs only what is waited for.
    let own_ns = |call: &Call| match call.is_async {
        true => waits.overlap(&call.time),
        false => call.time.end - call.time.start - others.overlap(&call.time),
    };
    long.map(|call| (call, own_ns(call))).filter(|&(_, ns)| ns >= SHORTEST_NS).collect()
}

pub fn find(case: &mut Case<'_>) -> Vec<Finding> {
    let found: Vec<_> = case.queries.iter().take(MOST_EXAMINED).filter_map(|query| examine(case, query)).collect();
    found.iter().for_each(|(_, group)| case.explain(group));
    found.into_iter().map(|(finding, _)| finding).collect()
}

fn examine(case: &Case<'_>, query: &Query<'_>) -> Option<(Finding, Group)> {
    let calls = slow_calls(case, query);
    let ns = Some(calls.iter().map(|&(_, ns)| ns).fold(0, u64::saturating_add)).filter(|&ns| case.is_notable(ns))?;
    let (thread, during) =
        (calls.first()?.0.thread, calls.iter().map(|(call, _)| call.time.clone()).collect::<Intervals>());
    let is_during = |moment: &Moment| {
        let is_in_query =
            (is_own_work(moment) && moment.reading.below.contains(Signs::DATABASE)) || moment.wait().is_some();
        let is_mostly = |time: &std::ops::Range<u64>| during.overlap(time) >= (time.end - time.start) / 2;
        is_in_query && moment.key.thread == thread && moment.time.as_ref().is_some_and(is_mostly)
    };
    let group = Group::joined(case.by_line(is_during));
    let place = query.place.clone().or_else(|| case.place(group.line));
    let count = if calls.len() == 1 { "one query".into() } else { format!("{} slow runs of one query", calls.len()) };
    let (sql, from) = (printable(&statement::in_short(&query.sql)), case.in_words(", from", place.as_ref()));
    let finding = case.finding(Kind::SlowQuery, ns, &format!("in {count}, {sql}{from}"), REMEDY);
    Some((Finding { count: Some(calls.len() as u64), place, ..finding }, group))
}
