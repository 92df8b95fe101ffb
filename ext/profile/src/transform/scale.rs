//! A profile's values for one request or one second.

use crate::model::{Profile, Stats};
use crate::recorder::ENDPOINT_LABEL;
use crate::task;

/// Multiplies each sample by what `factor` gives for its endpoint. Live objects are a level, so they stay as they are.
pub fn scale(profile: &Profile, factor: impl Fn(Option<&str>) -> f64) -> Profile {
    task::claim(profile.heap_bytes());
    let factors: Vec<f64> = profile.label_sets.iter().map(|labels| factor(endpoint_in(labels))).collect();
    let mut scaled = Profile { stats: Stats { requests: None, ..profile.stats.clone() }, ..profile.clone() };
    for (column, _) in profile.metrics.iter().enumerate().filter(|(_, metric)| !metric.is_level()) {
        // What rounding takes from one sample goes to the next, so that the total stays right.
        let mut owed = 0.0;
        for (index, sample) in profile.samples.iter().enumerate() {
            let exact = owed + sample.values[column] as f64 * factors[sample.key.labels.0 as usize];
            let whole = if exact == owed { 0.0 } else { exact.round() };
            (scaled.samples.values_mut(index)[column], owed) = (whole as i64, exact - whole);
        }
    }
    scaled
}

/// Both sides as one average request. The endpoints that they share are mixed as in `after`, and the rest is left out.
pub fn per_request(before: &Profile, after: &Profile) -> [Profile; 2] {
    let count = |side: &Profile, name: &str| Some(side.stats.requests.as_ref()?.get(name)?.count as f64);
    let mix = |name: &str| count(before, name).and(count(after, name));
    let all: f64 = after.stats.requests.iter().flatten().filter_map(|(name, _)| mix(name)).sum();
    [before, after].map(|side| {
        let factor = |name: &str| Some(mix(name)? / all / count(side, name)?).filter(|factor| factor.is_finite());
        scale(side, |endpoint| endpoint.and_then(factor).unwrap_or(0.0))
    })
}

pub(super) fn endpoint_in(labels: &[(String, String)]) -> Option<&str> {
    labels.iter().find(|(name, _)| name == ENDPOINT_LABEL).map(|(_, endpoint)| endpoint.as_str())
}
