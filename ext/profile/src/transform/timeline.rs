//! Samples as stretches of time on their threads, for the formats that draw a timeline.

use crate::model::{Metric, Profile, Sample, Span, State};
use crate::task;

/// How long a thread may go without a sample because the kernel has given its CPU to another.
const TURN_NS: i64 = 12_000_000;

/// Times are from the start of the profile.
#[derive(Clone, Copy, Debug)]
pub struct Slice<'a> {
    pub sample: Sample<'a>,
    pub start_ns: i64,
    pub end_ns: i64,
}

/// One thread.
#[derive(Clone, Debug, Default)]
pub struct Lane<'a> {
    /// In order, and never overlapping.
    pub slices: Vec<Slice<'a>>,
    /// The samples that have no time, those with a common caller side by side.
    pub sums: Vec<Sample<'a>>,
    /// By start, and the outer before the inner.
    pub spans: Vec<&'a Span>,
}

impl<'a> Lane<'a> {
    pub fn is_empty(&self) -> bool {
        self.slices.is_empty() && self.sums.is_empty() && self.spans.is_empty()
    }

    /// The sums from time 0 on, each as long as its value. One of anything but time is a millisecond.
    pub fn sums_end_to_end(&self, profile: &Profile, metric: usize) -> Vec<Slice<'a>> {
        let (each_ns, mut end_ns) = (profile.metrics[metric].nanoseconds_each().unwrap_or(1_000_000), 0i64);
        let slice = |&sample: &Sample<'a>| {
            let start_ns = end_ns;
            end_ns = end_ns.saturating_add(sample.values[metric].saturating_mul(each_ns));
            Slice { sample, start_ns, end_ns }
        };
        task::claim(size_of::<Slice<'_>>() * self.sums.len());
        self.sums.iter().filter(|sum| sum.values[metric] > 0).map(slice).collect()
    }
}

/// A lane for each of `profile.threads`.
pub fn lanes(profile: &Profile) -> Vec<Lane<'_>> {
    task::claim(2 * size_of::<Lane<'_>>() * profile.threads.len() + 2 * size_of::<&Span>() * profile.spans.len());
    // Sorting takes as much again.
    task::claim(2 * size_of::<Slice<'_>>() * profile.samples.len());
    let mut lanes = vec![Lane::default(); profile.threads.len()];
    for sample in profile.samples.iter() {
        let lane = &mut lanes[sample.key.thread as usize];
        match sample.time_ns.map(|time_ns| profile.window.offset_ns(time_ns)) {
            Some(end_ns) => lane.slices.push(Slice { sample, start_ns: end_ns, end_ns }),
            None => lane.sums.push(sample),
        }
    }
    profile.spans.iter().for_each(|span| lanes[span.thread as usize].spans.push(span));

    let ranks = profile.stacks.preorder().ranks;
    let length = profile.metric_index(Metric::WALL).or_else(|| profile.metric_index(Metric::CPU));
    for lane in &mut lanes {
        task::step(lane.sums.len() + lane.slices.len() + lane.spans.len());
        lane.sums.sort_by_key(|sum| ranks[sum.key.stack.0 as usize]);
        lane.spans.sort_by_key(|span| (profile.window.offset_ns(span.start_ns), std::cmp::Reverse(span.duration_ns)));
        lane.slices.sort_by_key(|slice| slice.end_ns);
        if let Some(length) = length {
            find_starts(&mut lane.slices, length, profile.stats.requested_hz.is_some());
        }
    }
    lanes
}

/// A sampler's weights are averages, so a slice that nearly reaches the one before it is drawn up to it. The first is
/// never stretched, because its thread may not have existed earlier.
fn find_starts(slices: &mut [Slice<'_>], length: usize, is_sampled: bool) {
    let (mut previous_ns, mut was_on_cpu) = (slices.first().map_or(0, |first| first.end_ns.min(0)), true);
    for (index, slice) in slices.iter_mut().enumerate() {
        let (length_ns, is_on_cpu) =
            (slice.sample.values[length].max(0), slice.sample.key.state.is_some_and(State::is_on_cpu));
        let slack_ns = length_ns.saturating_add(if was_on_cpu && is_on_cpu { TURN_NS } else { 0 });
        let start_ns = slice.end_ns.saturating_sub(length_ns);
        let reaches = start_ns.saturating_sub(if is_sampled && index > 0 { slack_ns } else { 0 }) <= previous_ns;
        slice.start_ns = if reaches { previous_ns } else { start_ns };
        (previous_ns, was_on_cpu) = (slice.end_ns, is_on_cpu);
    }
}
