//! A profile's SQL, grouped by statement and call site.

use std::cmp::Reverse;
use std::ops::Range;

use foldhash::HashMap;

use super::finding::Place;
use super::intervals::Intervals;
use super::moments::{Moment, moments};
use super::statement;
use crate::model::{FrameId, Function, LabelSetId, Profile, Span, ThreadId};
use crate::reading::{Signs, readings};
use crate::{Interner, OrderedMap, task};

const SQL_SPAN: &str = "sql";
/// The name of a query that Rails answered from its query cache.
const CACHED: &str = "CACHE";
/// Only so many groups are looked for among the samples.
const MOST_GUESSED: usize = 32;

pub(super) struct Call {
    pub thread: ThreadId,
    pub time: Range<u64>,
    pub is_async: bool,
}

pub struct Query<'a> {
    pub sql: String,
    /// Rails' name for it, such as `Comment Load`.
    pub name: &'a str,
    pub place: Option<Place>,
    /// The call site was not recorded, and is that of the samples around the calls.
    pub is_place_guessed: bool,
    pub ns: u64,
    /// `None` unless every call's is known.
    pub rows: Option<u64>,
    /// How often the query cache answered its statement, from any line.
    pub(super) cached: u64,
    pub(super) calls: Vec<Call>,
}

impl Query<'_> {
    pub fn count(&self) -> u64 {
        self.calls.len() as u64
    }

    pub(super) fn extent(&self) -> Range<u64> {
        let (first, last) = (self.calls.first(), self.calls.last());
        first.map_or(0, |call| call.time.start)..last.map_or(0, |call| call.time.end)
    }
}

/// Most time first. Those that the query cache answered are left out.
pub fn queries(profile: &Profile) -> Vec<Query<'_>> {
    if !profile.spans.iter().any(|span| span.kind == SQL_SPAN) {
        return Vec::new();
    }
    grouped(profile, &moments(profile, &readings(profile, Function::origin)).unwrap_or_default())
}

type Site<'a> = Option<(&'a str, Option<u32>)>;

pub(super) fn grouped<'a>(profile: &'a Profile, moments: &[Moment]) -> Vec<Query<'a>> {
    let mut spans: Vec<&Span> = profile.spans.iter().filter(|span| span.kind == SQL_SPAN).collect();
    spans.sort_by_key(|span| Reverse(span.start_ns));
    let (mut statements, mut known) = (Interner::default(), HashMap::<LabelSetId, usize>::default());
    let mut next_sites = HashMap::<(ThreadId, usize), Site<'_>>::default();
    let mut cached = HashMap::<usize, u64>::default();
    let mut groups = OrderedMap::<(usize, Site<'_>), Query<'_>>::default();
    for span in spans {
        let attribute = |name| profile.attribute_of(span, name);
        let Some(sql) = attribute("sql") else { continue };
        let statement = *known.entry(span.attributes).or_insert_with(|| {
            task::claim(3 * sql.len());
            statements.insert_full(statement::normalized(sql)).0
        });
        if profile.caption_of(span) == CACHED {
            *cached.entry(statement).or_default() += 1;
            continue;
        }
        // A request's first queries have no call sites, so each takes that of the next one with its statement.
        let next_site = next_sites.entry((span.thread, statement)).or_default();
        *next_site =
            attribute("file").map(|file| (file, attribute("line").and_then(|it| it.parse().ok()))).or(*next_site);
        let query = groups.entry((statement, *next_site)).or_insert_with(|| Query {
            sql: statements[statement].clone(),
            name: profile.caption_of(span),
            place: next_site.map(|(file, line)| Place { file: file.into(), line, method: None }),
            is_place_guessed: false,
            ns: 0,
            rows: Some(0),
            cached: 0,
            calls: Vec::new(),
        });
        task::claim(2 * size_of::<Call>());
        query.ns = query.ns.saturating_add(span.duration_ns);
        query.rows = query.rows.and_then(|sum| sum.checked_add(attribute("rows")?.parse().ok()?));
        let time = span.start_ns..span.start_ns.saturating_add(span.duration_ns);
        query.calls.push(Call { thread: span.thread, time, is_async: attribute("async").is_some() });
    }
    for ((statement, _), query) in &mut groups {
        query.cached = cached.get(statement).copied().unwrap_or(0);
        query.calls.reverse();
    }
    let mut queries: Vec<Query<'_>> = groups.into_values().collect();
    queries.sort_by_key(|query| Reverse(query.ns));
    for query in queries.iter_mut().filter(|query| query.place.is_none()).take(MOST_GUESSED) {
        query.place = likely_place(profile, moments, query);
        query.is_place_guessed = query.place.is_some();
    }
    queries
}

/// The line that nearly all samples during its calls agree on.
fn likely_place(profile: &Profile, moments: &[Moment], query: &Query<'_>) -> Option<Place> {
    let thread = query.calls.first()?.thread;
    let during: Intervals = query.calls.iter().filter(|call| !call.is_async).map(|call| call.time.clone()).collect();
    let is_during = |moment: &&Moment| {
        let is_in_query = moment.key.thread == thread && moment.reading.below.contains(Signs::DATABASE);
        is_in_query && moment.time.as_ref().is_some_and(|time| during.contains(time.end))
    };
    task::step(moments.len());
    let mut votes = OrderedMap::<FrameId, usize>::default();
    moments.iter().filter(is_during).filter_map(|it| it.reading.line).for_each(|it| *votes.entry(it).or_default() += 1);
    let all: usize = votes.values().sum();
    let frame = profile.stacks.frame(votes.into_iter().find(|&(_, count)| 4 * count > 3 * all)?.0);
    let place = Place::of(&profile.stacks.functions()[frame.function as usize], frame.line)?;
    Some(Place { method: None, ..place })
}
