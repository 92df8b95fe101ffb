//! A request's ActiveSupport events. Most requests are fast, so an event is only its times and references to its
//! Strings until the request proves slow.

use foldhash::HashMap;

use crate::vm::Object;
use crate::vm::gc::Collector;

/// Queries that reached the database have room of their own, so that a count of them stays right.
const MOST_QUERIES: usize = 25_000;
const MOST_OTHERS: usize = 10_000;
/// Past either, there is room for so many more, if they are this long.
const MORE_FOR_LONG: (usize, u64) = (1000, 20_000_000);
/// Buffers are used again, unless a request has made them larger than this.
const MOST_KEPT: usize = 256;
/// What Rails may give a time in: 7.0 publishes milliseconds, and later releases seconds.
const NANOSECONDS_PER_UNIT: [f64; 2] = [1e9, 1e6];
/// More than a Float loses of a time.
const ROUNDING_NS: u64 = 1000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Query,
    AsyncQuery,
    /// Rails answered it from its query cache.
    CachedQuery,
    View,
    Cache,
    Controller,
}

impl Kind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Query => "sql",
            Self::AsyncQuery => "async_sql",
            Self::CachedQuery => "cached_sql",
            Self::View => "view",
            Self::Cache => "cache",
            Self::Controller => "controller",
        }
    }
}

#[derive(Clone, Copy)]
pub struct Span {
    pub kind: Kind,
    pub start_ns: u64,
    pub end_ns: u64,
    /// A name; then SQL with its values still in, a cache's hit or an action; then the class of the SQL's connection.
    pub objects: [Object; 3],
    /// A query's: the app's file and line that made it, and how many rows it gave.
    pub site: Option<(Object, Option<u32>)>,
    pub rows: Option<u32>,
}

#[derive(Clone, Copy, Default)]
pub struct Dropped {
    pub spans: u64,
    /// Of those.
    pub queries: u64,
}

#[derive(Default)]
pub struct Spans {
    ended: Vec<Span>,
    /// The payloads of the events that are going on, with their starts.
    open: Vec<(Object, u64)>,
    queries: usize,
    dropped: Dropped,
    last_dropped_at: u64,
}

impl Spans {
    pub fn open(&mut self, payload: Object, now: u64) {
        if self.open.len() < MOST_OTHERS {
            self.open.push((payload, now));
        }
    }

    /// Gives the event's start. Those that began inside it and were interrupted are forgotten.
    pub fn close(&mut self, payload: Object) -> Option<u64> {
        let index = self.open.iter().rposition(|&(open, _)| open == payload)?;
        self.open.drain(index..).next().map(|(_, start_ns)| start_ns)
    }

    pub fn add(&mut self, span: Span) {
        let (is_query, (more, long_ns)) = (matches!(span.kind, Kind::Query | Kind::AsyncQuery), MORE_FOR_LONG);
        let (kept, most) =
            if is_query { (self.queries, MOST_QUERIES) } else { (self.ended.len() - self.queries, MOST_OTHERS) };
        if kept < most || (kept < most + more && span.end_ns - span.start_ns >= long_ns) {
            self.queries += usize::from(is_query);
            self.ended.push(span);
        } else {
            self.dropped =
                Dropped { spans: self.dropped.spans + 1, queries: self.dropped.queries + u64::from(is_query) };
            self.last_dropped_at = span.end_ns;
        }
    }

    /// Before Rails 7.2, a query's rows are known only when records are built from them.
    pub fn count_rows(&mut self, rows: u32) {
        if let Some(span) = self.ended.last_mut().filter(|span| span.kind == Kind::Query && self.dropped.queries == 0) {
            span.rows.get_or_insert(rows);
        }
    }

    /// Whether some line has made this many queries.
    pub fn has_site_with(&self, queries: usize) -> bool {
        let mut counts = HashMap::<_, usize>::default();
        let mut sites = self.ended.iter().filter_map(|span| span.site);
        sites.any(|site| *counts.entry(site).and_modify(|count| *count += 1).or_insert(1) >= queries)
    }

    /// Nanoseconds from published times, in whichever unit puts them inside the request. A mocked clock's fit none.
    pub fn times_of(&mut self, [start, end]: [f64; 2], began_at: u64, now: u64) -> Option<[u64; 2]> {
        let so_far = began_at.saturating_sub(ROUNDING_NS) as f64..=(now + ROUNDING_NS) as f64;
        let fits = |unit: &f64| start < end && so_far.contains(&(start * unit)) && so_far.contains(&(end * unit));
        let unit = NANOSECONDS_PER_UNIT.into_iter().find(fits);
        self.dropped.spans += u64::from(unit.is_none());
        self.dropped.queries += u64::from(unit.is_none());
        unit.map(|unit| [start, end].map(|time| (time * unit).round() as u64))
    }

    pub fn queries(&self) -> u64 {
        self.queries as u64 + self.dropped.queries
    }

    /// The payloads of the events that are going on, with their starts.
    pub fn unended(&self) -> &[(Object, u64)] {
        &self.open
    }

    pub fn ended(&self) -> &[Span] {
        &self.ended
    }

    pub fn dropped(&self) -> Dropped {
        self.dropped
    }

    pub fn last_dropped_at(&self) -> u64 {
        self.last_dropped_at
    }

    pub fn clear(&mut self) {
        self.ended.clear();
        self.open.clear();
        self.ended.shrink_to(MOST_KEPT);
        self.open.shrink_to(MOST_KEPT);
        (self.queries, self.dropped) = (0, Dropped::default());
    }

    pub fn pin(&self, collector: &Collector) {
        let payloads = self.open.iter().map(|&(payload, _)| payload);
        let files = self.ended.iter().filter_map(|span| span.site).map(|(file, _)| file);
        self.ended
            .iter()
            .flat_map(|span| span.objects)
            .chain(files)
            .chain(payloads)
            .for_each(|object| collector.pin(object));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_interrupted_event_does_not_take_the_start_of_the_one_around_it() {
        let (mut spans, [outer, inner, stranger]) = (Spans::default(), [8, 16, 24].map(Object::made_up));
        spans.open(outer, 1);
        spans.open(inner, 2);
        assert_eq!([stranger, outer, inner].map(|payload| spans.close(payload)), [None, Some(1), None]);
    }

    #[test]
    fn published_times_are_read_in_the_unit_that_fits() {
        let (mut spans, began_at, now) = (Spans::default(), 5_000_000_000, 6_000_000_000);
        let expected = Some([5_250_000_000, 5_500_000_000]);
        assert_eq!(spans.times_of([5.25, 5.5], began_at, now), expected);
        assert_eq!(spans.times_of([5250.0, 5500.0], began_at, now), expected);
        assert_eq!((spans.times_of([1.0, 2.0], began_at, now), spans.dropped().spans), (None, 1));
    }
}
