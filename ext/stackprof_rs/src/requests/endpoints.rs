//! What one process's requests have used since its last window was written, by endpoint.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use serde_json::Value;
use stackprof_profile::OrderedMap;
use stackprof_profile::archive::{OTHER_ENDPOINTS, Outcome, Totals};

use crate::sampler;

/// Visitors can make up any number of paths.
const MOST_NAMES: usize = 1000;

#[derive(Default)]
struct Table {
    totals: OrderedMap<Arc<str>, Totals>,
    /// Ever.
    requests: u64,
    is_closed: bool,
}

pub struct Endpoints {
    table: Mutex<Table>,
    forks: u64,
}

impl Endpoints {
    pub fn new() -> Self {
        Self { table: Mutex::default(), forks: sampler::fork_count() }
    }

    fn table(&self) -> MutexGuard<'_, Table> {
        self.table.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// False once nobody will write its sums: after `close`, and in a forked child.
    pub fn is_open(&self) -> bool {
        self.forks == sampler::fork_count() && !self.table().is_closed
    }

    pub fn close(&self) {
        self.table().is_closed = true;
    }

    /// The name to count it under.
    pub fn admit(&self, name: &str) -> Arc<str> {
        let totals = &mut self.table().totals;
        if let Some((known, _)) = totals.get_key_value(name) {
            return Arc::clone(known);
        }
        let name: Arc<str> = if totals.len() < MOST_NAMES { name } else { OTHER_ENDPOINTS }.into();
        totals.entry(Arc::clone(&name)).or_default();
        name
    }

    pub fn count(&self, name: &Arc<str>, outcome: Outcome) {
        let mut table = self.table();
        table.requests += 1;
        table.totals.entry(Arc::clone(name)).or_default().count(outcome);
    }

    pub fn count_captured(&self, name: &str) {
        self.table().totals.entry(name.into()).and_modify(|totals| totals.captured += 1);
    }

    pub fn count_unwritten(&self, name: &str) {
        self.table().totals.entry(name.into()).and_modify(|totals| totals.unwritten += 1);
    }

    pub fn requests(&self) -> u64 {
        self.table().requests
    }

    pub fn is_empty(&self) -> bool {
        self.table().totals.values().all(Totals::is_empty)
    }

    /// As the rows of a window. The names stay admitted.
    pub fn take(&self) -> Value {
        let mut table = self.table();
        let counted = table.totals.iter_mut().filter(|(_, totals)| !totals.is_empty());
        counted.map(|(name, totals)| std::mem::take(totals).to_row(name)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_past_the_limit_share_one_row_in_every_window() {
        let endpoints = Endpoints::new();
        for window in 0..2 {
            for name in 0..MOST_NAMES + 7 {
                endpoints.count(&endpoints.admit(&name.to_string()), Outcome { wall_ns: 2, ..Outcome::default() });
            }
            let rows = endpoints.take();
            let (name, totals) = Totals::from_row(&rows[MOST_NAMES]).unwrap();
            assert_eq!((name, totals.wall_ns), (OTHER_ENDPOINTS, 14), "{window}");
            assert!(rows[MOST_NAMES + 1].is_null() && endpoints.is_empty());
        }
    }
}
