//! What made a profile slow, on which line, and who is to blame.
//!
//! Findings are a function of the profile alone, so a later release can diagnose a stored capture again. `case` turns
//! the samples into moments, `queries` groups the SQL, `blame` names whoever held what was waited for, and each file in
//! `rules` looks for one kind of trouble. A rule that lacks its evidence says nothing.

pub mod blame;
mod case;
mod finding;
mod intervals;
mod moments;
mod queries;
mod rules;
mod statement;

use case::Case;
pub use finding::{Culprit, Finding, Kind, Place};
pub use queries::{Query, queries};

use crate::model::{Metric, Profile, Turn};

pub const MOST_SHOWN: usize = 5;
/// For an N+1 in a profile whose metadata has `small_database`, as in development and tests.
pub const FEWEST_REPEATS_IN_A_SMALL_DATABASE: u64 = 3;
/// Of the metadata: how long a request waited before the server took it.
const QUEUED_KEY: &str = "queued_ns";

/// Most time first. Files under `base_folder` are named relative to it.
pub fn findings(profile: &Profile, base_folder: Option<&str>) -> Vec<Finding> {
    let Some(mut case) = Case::open(profile, base_folder) else { return Vec::new() };
    let mut findings: Vec<Finding> = rules::ALL.iter().flat_map(|rule| rule(&mut case)).collect();
    findings.sort_by_key(|finding| std::cmp::Reverse(finding.ns));
    findings
}

/// The first few, for a report or a page that shows this metric. Findings are about time.
pub fn findings_to_lead_with(profile: &Profile, metric: usize, base_folder: Option<&str>) -> Vec<Finding> {
    let metric = &profile.metrics[metric];
    let is_about_time = metric.nanoseconds_each().is_some() || metric.name == Metric::SAMPLES;
    let mut findings = if is_about_time { findings(profile, base_folder) } else { Vec::new() };
    findings.truncate(MOST_SHOWN);
    findings
}

/// Time runnable without a CPU, if that was measured.
pub fn preempted_ns(profile: &Profile) -> Option<u64> {
    let turns = profile.spans.iter().filter_map(|span| Some((profile.turn_of(span)?, span.duration_ns)));
    let from_turns = turns.map(|(turn, ns)| if turn == Turn::Preempted { ns } else { 0 }).reduce(u64::saturating_add);
    from_turns.or(profile.stats.preempted_ns)
}

pub fn queued_ns(profile: &Profile) -> Option<u64> {
    profile.metadata.get(QUEUED_KEY)?.as_u64()
}
