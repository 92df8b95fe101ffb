//! Several profiles as one, in time that grows with their sum.

use std::collections::BTreeMap;

use super::copy::{Copier, Target};
use crate::footprint::header_bytes;
use crate::model::{Metric, ProcessMemory, Profile, Requests, Sample, Stats, Window};
use crate::task;
use crate::{Interner, OrderedMap};

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Mismatch {
    #[error("they have no metric in common: one has {0}, and another {1}")]
    NoSharedMetric(String, String),
    #[error("one of them is already a difference")]
    Difference,
}

/// Samples and spans keep their place on the calendar.
pub fn merge(first: &Profile, others: &[&Profile]) -> Result<Profile, Mismatch> {
    let profiles = [&[first], others].concat();
    let is_difference = first.is_difference();
    if others.iter().any(|other| other.is_difference() != is_difference) {
        return Err(Mismatch::Difference);
    }
    let window = joint_window(&profiles);
    let formats = profiles.iter().flat_map(|profile| &profile.event_formats).map(|format| (format.full_name(), format));
    let event_formats = formats.collect::<OrderedMap<_, _>>().into_values().cloned().collect();
    let mut target = Target::new(Profile { window, event_formats, ..joint_header(first, others)? });
    for profile in profiles {
        let (mut copier, columns) = (Copier::new(profile), columns_of(profile, &target.profile.metrics));
        let (shift_ns, mut values) = (shift_ns(profile.window, window), Vec::new());
        for sample in profile.samples.iter() {
            values.clear();
            values.extend(columns.iter().map(|&column| sample.values[column]));
            let key = copier.key(&mut target, sample.key);
            let time_ns = sample.time_ns.map(|time_ns| time_ns.wrapping_add(shift_ns));
            target.profile.samples.push(Sample { key, time_ns, values: &values });
        }
        for span in &profile.spans {
            let mut span = copier.span(&mut target, span);
            span.start_ns = span.start_ns.wrapping_add(shift_ns);
            target.profile.spans.push(span);
        }
    }
    Ok(target.finish())
}

/// Where `profile` keeps each of `metrics`.
pub(super) fn columns_of(profile: &Profile, metrics: &[Metric]) -> Vec<usize> {
    metrics.iter().filter_map(|metric| profile.metrics.iter().position(|own| own == metric)).collect()
}

/// What is true of all the profiles. A metric that one of them lacks is left out, since its sum would be wrong.
pub(super) fn joint_header(first: &Profile, others: &[&Profile]) -> Result<Profile, Mismatch> {
    let mut metrics = first.metrics.clone();
    for other in others {
        let before = listed(&metrics);
        metrics.retain(|metric| other.metrics.contains(metric));
        if metrics.is_empty() {
            return Err(Mismatch::NoSharedMetric(before, listed(&other.metrics)));
        }
    }
    let profiles = [&[first], others].concat();
    task::claim(header_bytes(first));
    let mut stats = joint_stats(&profiles);
    let all_metrics = profiles.iter().flat_map(|profile| &profile.metrics);
    let left_out: Interner<&Metric> = all_metrics.filter(|metric| !metrics.contains(metric)).collect();
    if !left_out.is_empty() {
        stats.notes.push(format!("Left out, because not every profile has it: {}.", listed(left_out)));
    }
    let mut metadata = first.metadata.clone();
    metadata.retain(|name, value| others.iter().all(|other| other.metadata.get(name) == Some(value)));
    Ok(Profile {
        default_metric: metrics.iter().position(|metric| *metric == first.metrics[first.default_metric]).unwrap_or(0),
        metrics,
        stats,
        pid: agreed(&profiles, |profile| profile.pid),
        metadata,
        ..Profile::default()
    })
}

fn listed<'a>(metrics: impl IntoIterator<Item = &'a Metric>) -> String {
    metrics.into_iter().map(|metric| format!("{}/{}", metric.name, metric.unit)).collect::<Vec<_>>().join(", ")
}

fn agreed<T: PartialEq>(profiles: &[&Profile], field: impl Fn(&Profile) -> Option<T>) -> Option<T> {
    field(profiles.first()?).filter(|first| profiles.iter().all(|profile| field(profile).as_ref() == Some(first)))
}

fn joint_stats(profiles: &[&Profile]) -> Stats {
    let notes: Interner<&String> = profiles.iter().flat_map(|profile| &profile.stats.notes).collect();
    let mut stats = Stats {
        requested_hz: agreed(profiles, |profile| profile.stats.requested_hz),
        reached_hz: joint_rate(profiles),
        overhead_ns: profiles.iter().try_fold(0u64, |sum, profile| sum.checked_add(profile.stats.overhead_ns?)),
        preempted_ns: profiles.iter().try_fold(0u64, |sum, profile| sum.checked_add(profile.stats.preempted_ns?)),
        gvl_waits_are_measured: profiles.iter().all(|profile| profile.stats.gvl_waits_are_measured),
        notes: notes.into_iter().inspect(|note| task::claim(3 * size_of::<String>() + note.len())).cloned().collect(),
        process_memory: joint_memory(profiles),
        requests: joint_requests(profiles),
        ..Stats::default()
    };
    for (reason, &count) in profiles.iter().flat_map(|profile| &profile.stats.lost) {
        let sum = stats.lost.entry(reason.clone()).or_default();
        *sum = sum.saturating_add(count);
    }
    stats
}

fn joint_memory(profiles: &[&Profile]) -> Option<ProcessMemory> {
    profiles.iter().try_fold(ProcessMemory { rss: Some(0), heap: 0 }, |sum, profile| {
        let own = profile.stats.process_memory?;
        let rss = sum.rss.zip(own.rss).and_then(|(sum, own)| sum.checked_add(own));
        Some(ProcessMemory { rss, heap: sum.heap.checked_add(own.heap)? })
    })
}

fn joint_requests(profiles: &[&Profile]) -> Option<BTreeMap<String, Requests>> {
    let mut sums = BTreeMap::<String, Requests>::new();
    for profile in profiles {
        for (endpoint, requests) in profile.stats.requests.as_ref()? {
            task::claim(if sums.contains_key(endpoint) { 0 } else { 2 * size_of::<Requests>() + endpoint.len() });
            sums.entry(endpoint.clone()).or_default().absorb(requests);
        }
    }
    Some(sums)
}

/// A rate is per second of CPU time, so that is what weighs it.
fn joint_rate(profiles: &[&Profile]) -> Option<f64> {
    let (mut samples, mut cpu_ns) = (0.0, 0.0);
    for profile in profiles {
        if let Some(hz) = profile.stats.reached_hz {
            let own_ns = profile.total(profile.metric_index(Metric::CPU)?) as f64;
            samples += hz * own_ns;
            cpu_ns += own_ns;
        }
    }
    (cpu_ns > 0.0).then(|| samples / cpu_ns)
}

/// From the first start to the last end, on the clock of the profile that started first.
pub(super) fn joint_window(profiles: &[&Profile]) -> Window {
    let windows = || profiles.iter().map(|profile| profile.window);
    let earliest = windows().min_by_key(|window| window.start_unix_ns.unwrap_or(i64::MAX)).unwrap_or_default();
    let until_end =
        |window: Window| window.start_unix_ns?.abs_diff(earliest.start_unix_ns?).checked_add(window.duration_ns?);
    Window { duration_ns: windows().try_fold(0, |longest, window| Some(until_end(window)?.max(longest))), ..earliest }
}

/// What to add, wrapping, to a time on the clock of `own` to have it on that of `joint`.
fn shift_ns(own: Window, joint: Window) -> u64 {
    let later_ns = own.start_unix_ns.zip(joint.start_unix_ns).map_or(0, |(own, joint)| own.abs_diff(joint));
    joint.start_monotonic_ns.wrapping_add(later_ns).wrapping_sub(own.start_monotonic_ns)
}
