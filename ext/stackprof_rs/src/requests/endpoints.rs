//! What one process's requests have used since its last window was written, by endpoint.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use stackprof_profile::OrderedMap;

use crate::sampler::{self, calls::Sums};
use crate::vm;

/// Visitors can make up any number of paths.
const MOST_NAMES: usize = 1000;
const OTHER: &str = "(other)";

/// A time that some request could not measure is `None`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Totals {
    pub requests: u64,
    pub slow: u64,
    pub captured: u64,
    pub wall_ns: u64,
    pub cpu_ns: Option<u64>,
    pub gc_ns: Option<u64>,
    pub gvl_wait_ns: Option<u64>,
}

impl Totals {
    const ZERO: Self =
        Self { requests: 0, slow: 0, captured: 0, wall_ns: 0, cpu_ns: Some(0), gc_ns: Some(0), gvl_wait_ns: Some(0) };
}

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
        let name: Arc<str> = if totals.len() < MOST_NAMES { name } else { OTHER }.into();
        totals.entry(Arc::clone(&name)).or_insert(Totals::ZERO);
        name
    }

    pub fn count(&self, name: &Arc<str>, wall_ns: u64, used: Option<Sums>, is_slow: bool) {
        let mut table = self.table();
        table.requests += 1;
        let totals = table.totals.entry(Arc::clone(name)).or_insert(Totals::ZERO);
        totals.requests += 1;
        totals.slow += u64::from(is_slow);
        totals.wall_ns += wall_ns;
        totals.cpu_ns = totals.cpu_ns.zip(used).map(|(sum, used)| sum + used.cpu_ns);
        totals.gc_ns = totals.gc_ns.zip(used).map(|(sum, used)| sum + used.gc_ns);
        totals.gvl_wait_ns =
            totals.gvl_wait_ns.zip(used.filter(|_| vm::HAS_GVL_HOOKS)).map(|(sum, used)| sum + used.gvl_wait_ns);
    }

    pub fn count_captured(&self, name: &str) {
        if let Some(totals) = self.table().totals.get_mut(name) {
            totals.captured += 1;
        }
    }

    pub fn requests(&self) -> u64 {
        self.table().requests
    }

    pub fn is_empty(&self) -> bool {
        self.table().totals.values().all(|totals| *totals == Totals::ZERO)
    }

    /// The names stay admitted.
    pub fn take(&self) -> Vec<(Arc<str>, Totals)> {
        let mut table = self.table();
        let counted = table.totals.iter_mut().filter(|(_, totals)| **totals != Totals::ZERO);
        counted.map(|(name, totals)| (Arc::clone(name), std::mem::replace(totals, Totals::ZERO))).collect()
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
                endpoints.count(&endpoints.admit(&name.to_string()), 2, Some(Sums::default()), false);
            }
            let taken = endpoints.take();
            assert_eq!(
                (taken.len(), &*taken[MOST_NAMES].0, taken[MOST_NAMES].1.wall_ns),
                (MOST_NAMES + 1, OTHER, 14),
                "{window}"
            );
            assert!(endpoints.is_empty());
        }
    }

    #[test]
    fn one_unmeasured_request_leaves_the_sum_unknown() {
        let (endpoints, used) = (Endpoints::new(), Some(Sums { cpu_ns: 5, ..Sums::default() }));
        let name = endpoints.admit("a");
        [used, None, used].into_iter().for_each(|used| endpoints.count(&name, 9, used, true));
        let totals = endpoints.take()[0].1;
        assert_eq!((totals.requests, totals.slow, totals.wall_ns, totals.cpu_ns), (3, 3, 27, None));
    }
}
