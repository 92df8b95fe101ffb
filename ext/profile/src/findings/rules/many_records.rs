//! Turning many rows into ActiveRecord objects.

use crate::findings::case::{Case, Group, is_own_work};
use crate::findings::{Finding, Kind, Query};
use crate::reading::Signs;
use crate::wording::{printable, with_commas};

const FEWEST: u64 = 500;
/// With less of the loading than this, the database is what takes the time.
const LEAST_BUILDING_ONE_IN: u64 = 5;
const REMEDY: &str = "Load fewer with a limit or pages, or skip the objects: use pluck, or count and sum in SQL.";

pub fn find(case: &mut Case<'_>) -> Vec<Finding> {
    let signs = Signs::LOADS_RECORDS | Signs::BUILDS_RECORDS;
    let lines = case.by_line(|it| is_own_work(it) && !it.is_explained && it.reading.below.intersects(signs));
    let notable = lines.into_iter().filter(|group| case.is_notable_group(group));
    let found: Vec<_> = notable.filter_map(|group| Some((examine(case, &group)?, group))).collect();
    found.iter().for_each(|(_, group)| case.explain(group));
    found.into_iter().map(|(finding, _)| finding).collect()
}

/// The queries of the line, or else the last that ended before it began to build.
fn sources<'a>(case: &'a Case<'_>, group: &Group, building_from: Option<u64>) -> Vec<&'a Query<'a>> {
    let first = case.members(group).next();
    let is_here = |query: &&Query<'_>| query.place.as_ref().zip(first).is_some_and(|(place, it)| case.is_at(it, place));
    let here: Vec<_> = case.queries.iter().filter(is_here).collect();
    let ended_at =
        |query: &Query<'_>| query.calls.iter().map(|it| it.time.end).filter(|&it| Some(it) <= building_from).max();
    let last = case.queries.iter().filter(|query| ended_at(query).is_some()).max_by_key(|query| ended_at(query));
    if here.is_empty() { last.filter(|query| query.place.is_none()).into_iter().collect() } else { here }
}

fn examine(case: &Case<'_>, group: &Group) -> Option<Finding> {
    let mut building = case.members(group).filter(|moment| moment.reading.below.contains(Signs::BUILDS_RECORDS));
    if building.clone().map(|moment| moment.ns).sum::<u64>() < group.ns / LEAST_BUILDING_ONE_IN {
        return None;
    }
    let sources = sources(case, group, building.find_map(|moment| Some(moment.time.as_ref()?.end)));
    let name = sources.iter().max_by_key(|query| (query.rows, query.ns)).map(|query| query.name);
    let rows = sources.iter().filter(|query| Some(query.name) == name).map(|query| query.rows);
    let count = rows.reduce(|sum, rows| sum?.checked_add(rows?)).flatten();
    if count.is_some_and(|count| count < FEWEST) {
        return None;
    }
    let model = name.and_then(|name| name.strip_suffix(" Load")).map(|model| format!("{} ", printable(model)));
    let amount = count.map(|count| format!("{}{} ", case.at_least_for_queries(), with_commas(count)));
    let what = format!("loading and building {}{}records", amount.unwrap_or_default(), model.unwrap_or_default());
    Some(Finding { count, ..case.finding_at(Kind::ManyRecords, group, &what, REMEDY) })
}
