//! Each endpoint's totals over all windows of all workers.

use std::path::PathBuf;

use serde_json::{Value, json};

use super::totals::{Partial, Totals};
use super::window::{WindowFile, each_total};
use crate::model::Profile;
use crate::recorder::{ALLOC_OBJECTS, ENDPOINT_LABEL};
use crate::{OrderedMap, task};

/// Each worker admits 1,000 names, but each restart may admit others.
const MOST_ENDPOINTS: usize = 2000;
pub const OTHER_ENDPOINTS: &str = "(other)";
const CHART_STEPS: usize = 24;

#[derive(Default)]
struct Endpoint {
    totals: Totals,
    allocations: Option<Partial>,
    /// Wall time, by step of the chart.
    chart: [Partial; CHART_STEPS],
}

#[derive(Default)]
struct Table {
    endpoints: OrderedMap<String, Endpoint>,
    /// Of the windows that count any request.
    since_ns: Option<i64>,
    until_ns: Option<i64>,
}

/// `windows` has each file with the second in which it was written, the newest first.
pub fn overview(windows: &[(PathBuf, i64)]) -> Value {
    let (first, last) = (windows.last().map_or(0, |it| it.1), windows.first().map_or(0, |it| it.1));
    let (steps, length) = (CHART_STEPS as u64, last.abs_diff(first).max(1));
    let mut table = Table::default();
    for (path, written) in windows {
        let step = (written.abs_diff(first).saturating_mul(steps) / length).min(steps - 1) as usize;
        task::releasing(|| table.add(&WindowFile::open(path)?, step));
    }
    let counted = table.endpoints.iter().filter(|(_, endpoint)| endpoint.totals.requests > 0);
    json!({
        "since_ns": table.since_ns,
        "until_ns": table.until_ns,
        "endpoints": Value::from_iter(counted.map(|(name, endpoint)| endpoint.describe(name))),
    })
}

impl Table {
    fn endpoint(&mut self, name: &str) -> &mut Endpoint {
        let index = self.endpoints.get_index_of(name).unwrap_or_else(|| {
            let has_room = self.endpoints.len() < MOST_ENDPOINTS;
            let entry = self.endpoints.entry(if has_room { name } else { OTHER_ENDPOINTS }.into());
            let index = entry.index();
            entry.or_default();
            index
        });
        &mut self.endpoints[index]
    }

    fn add(&mut self, window: &WindowFile, step: usize) -> Option<()> {
        let outline = window.outline()?;
        let objects = outline.has_text(ALLOC_OBJECTS).then(|| objects_by_endpoint(&window.profile()?)).flatten();
        let mut has_requests = false;
        each_total(&outline, |name, totals| {
            has_requests = true;
            let endpoint = self.endpoint(name);
            endpoint.totals.add(&totals);
            endpoint.chart[step].add(Partial { sum: totals.wall_ns, requests: totals.requests });
            if objects.is_some() {
                endpoint.allocations.get_or_insert_default().add(Partial { sum: 0, requests: totals.requests });
            }
        });
        for (name, sum) in objects.into_iter().flatten() {
            self.endpoint(&name).allocations.get_or_insert_default().add(Partial { sum, requests: 0 });
        }
        if has_requests {
            let end_ns = outline.start_unix_ns.saturating_add(outline.duration_ns);
            self.since_ns = Some(self.since_ns.map_or(outline.start_unix_ns, |ns| ns.min(outline.start_unix_ns)));
            self.until_ns = self.until_ns.max(Some(end_ns));
        }
        Some(())
    }
}

fn objects_by_endpoint(profile: &Profile) -> Option<Vec<(String, u64)>> {
    let (metric, mut by_labels) = (profile.metric_index(ALLOC_OBJECTS)?, vec![0u64; profile.label_sets.iter().count()]);
    for sample in profile.samples.iter() {
        let sum = &mut by_labels[sample.key.labels.0 as usize];
        *sum = sum.saturating_add(sample.values[metric].try_into().unwrap_or(0));
    }
    let named = profile.label_sets.iter().zip(by_labels).filter_map(|(labels, sum)| {
        labels.iter().find(|(name, _)| name == ENDPOINT_LABEL).map(|(_, endpoint)| (endpoint.clone(), sum))
    });
    Some(named.collect())
}

impl Endpoint {
    /// Times are in seconds.
    fn describe(&self, name: &str) -> Value {
        let (totals, seconds) = (&self.totals, |ns: u64| ns as f64 / 1e9);
        let percentile = |percent| totals.latencies.percentile_ns(percent).map(seconds);
        json!({
            "name": name,
            "requests": totals.requests,
            "p50": percentile(50),
            "p95": percentile(95),
            "p99": percentile(99),
            "requests_in_percentiles": totals.latencies.count(),
            "slow": totals.slow,
            "skipped": totals.slow.saturating_sub(totals.captured),
            "unwritten": totals.unwritten,
            "wall": seconds(totals.wall_ns),
            "cpu": totals.cpu_ns.map(seconds),
            "gc": totals.gc_ns.map(seconds),
            "gvl_wait": totals.gvl_wait_ns.map(seconds),
            "queries_per_request": totals.queries.mean(),
            "queued_per_request": totals.queued_ns.mean().map(|ns| ns / 1e9),
            "allocations": self.allocations.map(|objects| objects.sum),
            "allocations_per_request": self.allocations.and_then(Partial::mean),
            "mean_over_time": self.chart.map(|step| step.mean().map(|ns| ns / 1e9)),
        })
    }
}
