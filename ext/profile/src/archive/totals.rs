//! What some requests of one endpoint came to, and the row in which a window stores that.

use serde_json::{Value, json};

use super::latencies::Latencies;

/// A request's share of its thread's clocks.
#[derive(Clone, Copy, Debug, Default)]
pub struct Used {
    pub cpu_ns: u64,
    pub gc_ns: u64,
    pub gvl_wait_ns: Option<u64>,
}

/// One request. `None` is for what was not measured.
#[derive(Clone, Copy, Debug, Default)]
pub struct Outcome {
    pub wall_ns: u64,
    pub used: Option<Used>,
    pub queries: Option<u64>,
    pub queued_ns: Option<u64>,
    pub is_slow: bool,
}

/// A sum over those requests that have the value.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Partial {
    pub sum: u64,
    pub requests: u64,
}

impl Partial {
    fn of(value: Option<u64>) -> Self {
        Self { sum: value.unwrap_or(0), requests: value.is_some().into() }
    }

    pub fn add(&mut self, more: Self) {
        (self.sum, self.requests) = (self.sum.saturating_add(more.sum), self.requests.saturating_add(more.requests));
    }

    pub fn mean(self) -> Option<f64> {
        (self.requests > 0).then(|| self.sum as f64 / self.requests as f64)
    }
}

/// A time that some request could not measure is `None`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Totals {
    pub requests: u64,
    pub slow: u64,
    /// Of the slow ones, those that were handed to the writer, and of those the ones that it could not write.
    pub captured: u64,
    pub unwritten: u64,
    pub wall_ns: u64,
    pub cpu_ns: Option<u64>,
    pub gc_ns: Option<u64>,
    pub gvl_wait_ns: Option<u64>,
    pub queries: Partial,
    pub queued_ns: Partial,
    pub latencies: Latencies,
}

impl Default for Totals {
    fn default() -> Self {
        let (queries, queued_ns, latencies) = Default::default();
        let ([requests, slow, captured, unwritten, wall_ns], [cpu_ns, gc_ns, gvl_wait_ns]) = ([0; 5], [Some(0); 3]);
        Self { requests, slow, captured, unwritten, wall_ns, cpu_ns, gc_ns, gvl_wait_ns, queries, queued_ns, latencies }
    }
}

impl Totals {
    /// Allocates only for a time that falls in a new bucket.
    pub fn count(&mut self, outcome: Outcome) {
        self.latencies.record(outcome.wall_ns);
        self.add(&Self {
            requests: 1,
            slow: outcome.is_slow.into(),
            wall_ns: outcome.wall_ns,
            cpu_ns: outcome.used.map(|used| used.cpu_ns),
            gc_ns: outcome.used.map(|used| used.gc_ns),
            gvl_wait_ns: outcome.used.and_then(|used| used.gvl_wait_ns),
            queries: Partial::of(outcome.queries),
            queued_ns: Partial::of(outcome.queued_ns),
            ..Self::default()
        });
    }

    #[inline]
    pub fn add(&mut self, more: &Self) {
        let both = |sum: Option<u64>, more: Option<u64>| Some(sum?.saturating_add(more?));
        self.requests = self.requests.saturating_add(more.requests);
        self.slow = self.slow.saturating_add(more.slow);
        self.captured = self.captured.saturating_add(more.captured);
        self.unwritten = self.unwritten.saturating_add(more.unwritten);
        self.wall_ns = self.wall_ns.saturating_add(more.wall_ns);
        self.cpu_ns = both(self.cpu_ns, more.cpu_ns);
        self.gc_ns = both(self.gc_ns, more.gc_ns);
        self.gvl_wait_ns = both(self.gvl_wait_ns, more.gvl_wait_ns);
        self.queries.add(more.queries);
        self.queued_ns.add(more.queued_ns);
        self.latencies.add(&more.latencies);
    }

    pub fn is_empty(&self) -> bool {
        self.requests == 0 && self.captured == 0 && self.unwritten == 0
    }

    /// `docs/reference/file-format.md` lists the columns.
    pub fn to_row(&self, name: &str) -> Value {
        let Self { requests, slow, captured, unwritten, wall_ns, cpu_ns, gc_ns, gvl_wait_ns, .. } = self;
        let (queries, queued, steps) = (self.queries, self.queued_ns, self.latencies.to_steps());
        let first = [json!(name), json!(requests), json!(slow), json!(captured), json!(wall_ns)];
        let times = [cpu_ns, gc_ns, gvl_wait_ns].map(|time| json!(time));
        let later = [*unwritten, queries.sum, queries.requests, queued.sum, queued.requests].map(Value::from);
        first.into_iter().chain(times).chain(later).chain([steps.into()]).collect()
    }

    /// The first release's rows end after the times.
    pub fn from_row(row: &Value) -> Option<(&str, Self)> {
        let number = |column: usize| row[column].as_u64();
        let partial = |column| number(column).zip(number(column + 1)).map(|(sum, requests)| Partial { sum, requests });
        let steps = row[13].as_array().map_or(&[][..], Vec::as_slice);
        let totals = Self {
            requests: number(1)?,
            slow: number(2)?,
            captured: number(3)?,
            wall_ns: number(4)?,
            cpu_ns: number(5),
            gc_ns: number(6),
            gvl_wait_ns: number(7),
            unwritten: number(8).unwrap_or(0),
            queries: partial(9).unwrap_or_default(),
            queued_ns: partial(11).unwrap_or_default(),
            latencies: Latencies::from_steps(steps.iter().map(Value::as_u64))?,
        };
        Some((row[0].as_str()?, totals))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_unmeasured_request_leaves_a_time_unknown_and_a_mean_to_the_others() {
        let (mut totals, used) = (Totals::default(), Some(Used { cpu_ns: 5, ..Used::default() }));
        for (used, queries) in [(used, Some(4)), (None, None), (used, Some(0))] {
            totals.count(Outcome { wall_ns: 9, used, queries, queued_ns: None, is_slow: true });
        }
        assert_eq!((totals.requests, totals.slow, totals.wall_ns, totals.cpu_ns), (3, 3, 27, None));
        assert_eq!((totals.queries.mean(), totals.queued_ns.mean()), (Some(2.0), None));
        assert_eq!(Totals::from_row(&totals.to_row("a")), Some(("a", totals)));
    }
}
