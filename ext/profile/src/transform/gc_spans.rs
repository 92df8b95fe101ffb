//! GC pauses for the timeline, from a source that samples collections but cannot time them.

use crate::model::{Metric, Profile, Span, State};

pub const GC_SPAN: &str = "gc";

/// Adds one span, marked `estimated`, for each run of consecutive GC samples on a thread.
pub fn estimate_gc_spans(profile: &mut Profile) {
    let Some(wall) = profile.metric_index(Metric::WALL) else { return };
    let mut open: Vec<Option<usize>> = vec![None; profile.threads.len()];
    for sample in profile.samples.iter() {
        let open = &mut open[sample.key.thread as usize];
        let Some(end_ns) = sample.time_ns.filter(|_| sample.key.state == Some(State::Gc)) else {
            *open = None;
            continue;
        };
        let index = *open.get_or_insert_with(|| {
            profile.spans.push(Span {
                kind: GC_SPAN.into(),
                thread: sample.key.thread,
                start_ns: end_ns.saturating_sub(sample.values[wall] as u64).max(profile.window.start_monotonic_ns),
                duration_ns: 0,
                attributes: profile.label_sets.intern(&[("estimated".into(), "true".into())]),
            });
            profile.spans.len() - 1
        });
        profile.spans[index].duration_ns = end_ns.saturating_sub(profile.spans[index].start_ns);
    }
}
