//! Samples, each with what its stack means.

use std::ops::Range;

use crate::model::{Metric, Profile, SampleKey, State};
use crate::reading::{Reading, Signs, Wait};
use crate::task;

/// Samples past this total are left out, so that no file can overflow a sum. It is over a hundred years.
const LONGEST_NS: u64 = u64::MAX / 4;

#[derive(Clone)]
pub struct Moment {
    pub key: SampleKey,
    pub state: State,
    pub ns: u64,
    /// Of `ns`, the part on a CPU. It is all of it where the profile cannot tell.
    pub cpu_ns: u64,
    /// How many samples it is, if the profile counts them.
    pub samples: Option<i64>,
    /// `None` for a sum.
    pub time: Option<Range<u64>>,
    pub reading: Reading,
    /// The sample was recorded as blocked, and other evidence says that its thread waited for its turn.
    pub is_inferred: bool,
    /// A finding accounts for it, so the more general ones do not.
    pub is_explained: bool,
}

impl Moment {
    pub fn wait(&self) -> Option<Wait> {
        self.reading.wait().filter(|_| self.state == State::Blocked)
    }
}

/// For a file from a tool that has no states.
fn likely_state(reading: &Reading, is_wall: bool) -> State {
    match reading.wait() {
        _ if reading.leaf.contains(Signs::GC) => State::Gc,
        Some(wait) if is_wall && wait != Wait::Unknown => State::Blocked,
        _ => State::Running,
    }
}

/// `None` if the profile has no times, or is a difference.
pub fn moments(profile: &Profile, readings: &[Reading]) -> Option<Vec<Moment>> {
    let (wall, cpu) = (profile.metric_index(Metric::WALL), profile.metric_index(Metric::CPU));
    let timed = |metric: usize| Some((metric, u64::try_from(profile.metrics[metric].nanoseconds_each()?).ok()?));
    let (length, cpu) = (wall.or(cpu).and_then(timed).filter(|_| !profile.is_difference())?, cpu.and_then(timed));
    task::claim(size_of::<Moment>() * profile.samples.len());
    let (samples, mut room_ns) = (profile.metric_index(Metric::SAMPLES), LONGEST_NS);
    let moments = profile.samples.iter().filter_map(|sample| {
        let read =
            |(metric, each): (usize, u64)| u64::try_from(sample.values[metric]).unwrap_or(0).saturating_mul(each);
        let (ns, reading) = (read(length), readings[sample.key.stack.0 as usize]);
        room_ns = room_ns.checked_sub(ns).filter(|_| ns > 0)?;
        Some(Moment {
            key: sample.key,
            state: sample.key.state.unwrap_or_else(|| likely_state(&reading, wall.is_some())),
            ns,
            cpu_ns: cpu.map_or(ns, read).min(ns),
            samples: samples.map(|metric| sample.values[metric]),
            time: sample.time_ns.map(|end_ns| end_ns.saturating_sub(ns)..end_ns),
            reading,
            is_inferred: false,
            is_explained: false,
        })
    });
    Some(moments.collect())
}
