//! One statement, run again and again from one line.

use foldhash::HashSet;

use crate::findings::case::{Case, Group, is_own_work};
use crate::findings::{FEWEST_REPEATS_IN_A_SMALL_DATABASE, Finding, Kind, Query, statement};
use crate::model::State;
use crate::wording::{printable, with_commas};

const FEWEST_REPEATS: u64 = 5;
/// Each query gives up the GVL, so the waits to get it back are part of an N+1's cost. Past this many times the line's
/// own time, they are the fault of whoever held it.
const MOST_WAITING: u64 = 3;
const MOST_EXAMINED: usize = 200;

const TO_PRELOAD: &str = "Load these for all records at once, with preload or includes where the records are fetched.";
const TO_COUNT: &str = "Get this for all records in one query, with group, or keep a counter_cache.";
const TO_WRITE: &str = "Write all rows in one statement, with insert_all, upsert_all, update_all or delete_all.";

fn remedy(sql: &str) -> &'static str {
    match ["SELECT COUNT(", "SELECT SUM(", "SELECT MAX(", "SELECT MIN("].iter().any(|it| sql.starts_with(it)) {
        _ if statement::writes(sql) => TO_WRITE,
        true => TO_COUNT,
        false => TO_PRELOAD,
    }
}

/// Whether something else sets its pace: it runs once for each batch of `find_each`, or validates each write.
fn goes_with(query: &Query<'_>, other: &Query<'_>) -> bool {
    let (own, theirs) = (query.extent(), other.extent());
    let keeps_pace = query.count() <= other.count() + 2 && own.start < theirs.end && theirs.start < own.end;
    let validates = statement::reads(&query.sql) && statement::writes(&other.sql) && query.place == other.place;
    keeps_pace && (validates || statement::is_next_batch(&other.sql))
}

pub fn find(case: &mut Case<'_>) -> Vec<Finding> {
    let is_small = case.profile.metadata.contains_key("small_database");
    let fewest = if is_small { FEWEST_REPEATS_IN_A_SMALL_DATABASE } else { FEWEST_REPEATS };
    let is_the_apps =
        |it: &&Query<'_>| it.name != "SCHEMA" && (statement::reads(&it.sql) || statement::writes(&it.sql));
    let several = case.queries.iter().filter(|query| query.count() > 1).filter(is_the_apps);
    let several: Vec<&Query<'_>> = several.take(MOST_EXAMINED).collect();
    let (mut places, mut found) = (HashSet::default(), Vec::new());
    for &query in several.iter().filter(|query| query.count() >= fewest) {
        if several.iter().any(|other| goes_with(query, other))
            || query.place.as_ref().is_some_and(|it| places.contains(it))
        {
            continue;
        }
        let (ns, group) = cost(case, query);
        // Loops that write are often meant, and without a call site the repeats may come from many lines.
        if (statement::reads(&query.sql) && query.place.is_some()) || case.is_notable(ns) {
            places.extend(&query.place);
            found.push((describe(case, query, ns), group));
        }
    }
    found.iter().for_each(|(_, group)| case.explain(group));
    found.into_iter().map(|(finding, _)| finding).collect()
}

/// All the time under its line, and the moments that this explains.
fn cost(case: &Case<'_>, query: &Query<'_>) -> (u64, Group) {
    let Some(place) = &query.place else { return (query.ns, Group::default()) };
    let own = Group::joined(case.by_line(|it| is_own_work(it) && !it.is_explained && case.is_at(it, place)));
    let waits = Group::joined(case.by_line(|it| it.state == State::GvlWait && case.is_at(it, place)));
    // A fast request has few samples or none, but its spans are exact. They include their waits.
    let own_ns = own.ns.max(if case.starvation.is_some() { 0 } else { query.ns.saturating_sub(waits.ns) });
    (own_ns.saturating_add(if waits.ns / MOST_WAITING <= own_ns { waits.ns } else { 0 }), own)
}

fn describe(case: &Case<'_>, query: &Query<'_>, ns: u64) -> Finding {
    let from = case.in_words(if query.is_place_guessed { ", probably from" } else { ", from" }, query.place.as_ref());
    let (count, sql) = (with_commas(query.count()), printable(&statement::in_short(&query.sql)));
    let cached = if query.cached >= query.count() { " and more from the query cache" } else { "" };
    let what = format!("in {}{count} repeats of {sql}{cached}{from}", case.at_least_for_queries());
    let finding = case.finding(Kind::NPlusOne, ns, &what, remedy(&query.sql));
    Finding { count: Some(query.count()), place: query.place.clone(), ..finding }
}
