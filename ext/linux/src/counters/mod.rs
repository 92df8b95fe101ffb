//! Counts of what a thread or a command does between two moments.
//!
//! Events run freely and a measurement is the difference of two readings, so measurements nest and overlap.

mod cache;
pub(crate) mod events;
mod missing;

use std::sync::Arc;

use cache::Owner;
use events::{OPTIONAL, STANDARD, Source, TASK_CLOCK};
pub use missing::Missing;

use crate::sys::{GroupReading, PerfEvent, PerfGroup, Scope, Usage, clock};

pub fn standard_names() -> impl Iterator<Item = &'static str> {
    STANDARD.iter().map(|&(name, _)| name)
}

pub fn optional_names() -> impl Iterator<Item = &'static str> {
    OPTIONAL.iter().map(|&(name, _)| name)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Count {
    pub value: u64,
    /// The event had the PMU for part of the time, and the value is an estimate for all of it.
    pub scaled: bool,
}

/// Where a field's value is in a `Reading`.
#[derive(Clone, Copy)]
enum Place {
    Member { group: usize, index: usize },
    TimeEnabled,
    Usage(fn(&Usage) -> u64),
    Wall,
}

struct Meter {
    owner: Owner,
    scope: Scope,
    extra: Vec<String>,
    groups: Vec<PerfGroup>,
    places: Vec<Result<Place, Missing>>,
}

impl Meter {
    fn open(extra: &[String], scope: Scope) -> Self {
        let (owner, groups, places) = (Owner::current(), Vec::new(), Vec::new());
        let mut meter = Self { owner, scope, extra: extra.to_vec(), groups, places };
        let standard = STANDARD.iter().map(|&(_, source)| (source, true));
        for (source, together) in standard.chain(extra.iter().filter_map(|name| Some((events::find(name)?, false)))) {
            let place = match source {
                Source::TimeEnabled => meter.add(TASK_CLOCK, false).map(|_| Place::TimeEnabled),
                Source::Perf(event) => meter.add(event, together),
                Source::Usage(field) => Ok(Place::Usage(field)),
                Source::Wall => Ok(Place::Wall),
            };
            meter.places.push(place);
        }
        if scope == Scope::Thread {
            meter.groups.iter().for_each(PerfGroup::enable);
        }
        meter
    }

    /// The standard events share a group, to be read in one call. A group counts only while all of it fits the PMU.
    fn add(&mut self, event: PerfEvent, to_first_group: bool) -> Result<Place, Missing> {
        let first = self.groups.first_mut().filter(|_| to_first_group);
        if let Some(index) = first.and_then(|group| group.add(event, self.scope).ok()) {
            return Ok(Place::Member { group: 0, index });
        }
        self.groups.push(PerfGroup::open(event, self.scope).map_err(|error| Missing::refused(&error, event))?);
        Ok(Place::Member { group: self.groups.len() - 1, index: 0 })
    }

    fn is_worth_keeping(&self) -> bool {
        !self.places.iter().any(|place| place.is_err_and(Missing::may_pass))
    }

    fn read_groups(&self) -> Vec<Option<GroupReading>> {
        self.groups.iter().map(PerfGroup::read).collect()
    }
}

struct Reading {
    groups: Vec<Option<GroupReading>>,
    usage: Option<Usage>,
    wall_ns: u64,
}

pub struct Measurement {
    meter: Arc<Meter>,
    start: Reading,
}

impl Measurement {
    /// Counts the standard fields, then those of `extra` that name an event.
    pub fn start(extra: &[String], scope: Scope) -> Self {
        let begin = || {
            let meter = if scope == Scope::Thread { cache::meter(extra) } else { Arc::new(Meter::open(extra, scope)) };
            let (wall_ns, usage) = (clock::monotonic(), Usage::read(scope));
            Self { start: Reading { groups: meter.read_groups(), usage, wall_ns }, meter }
        };
        let measurement = begin();
        if measurement.start.groups.iter().all(Option::is_some) {
            return measurement;
        }
        cache::forget(|meter| std::ptr::eq(meter, &*measurement.meter));
        begin()
    }

    /// The counts so far. `doubt` is a reason to distrust whatever the kernel counts by thread.
    pub fn counts(&self, doubt: Option<Missing>) -> Vec<Result<Count, Missing>> {
        let meter = &self.meter;
        let end = Reading { groups: meter.read_groups(), usage: Usage::read(meter.scope), wall_ns: clock::monotonic() };
        let doubt = doubt.or((meter.owner != Owner::current()).then_some(Missing::OtherThread));
        let count = |place: Place| match (place, doubt) {
            (Place::Wall, _) | (_, None) => difference(place, &self.start, &end),
            (_, Some(doubt)) => Err(doubt),
        };
        meter.places.iter().map(|place| place.and_then(count)).collect()
    }
}

fn difference(place: Place, start: &Reading, end: &Reading) -> Result<Count, Missing> {
    let exact = |from: u64, to: u64| Count { value: to.saturating_sub(from), scaled: false };
    let group = |group: usize| start.groups[group].zip(end.groups[group]).ok_or(Missing::Closed);
    match place {
        Place::Wall => Ok(exact(start.wall_ns, end.wall_ns)),
        Place::Usage(field) => {
            start.usage.zip(end.usage).map(|(from, to)| exact(field(&from), field(&to))).ok_or(Missing::NoUsage)
        }
        Place::TimeEnabled => group(0).map(|(from, to)| exact(from.enabled_ns, to.enabled_ns)),
        Place::Member { group: number, index } => group(number).and_then(|(from, to)| {
            let [counted, enabled_ns, running_ns] = [
                to.counts[index].saturating_sub(from.counts[index]),
                to.enabled_ns.saturating_sub(from.enabled_ns),
                to.running_ns.saturating_sub(from.running_ns),
            ];
            scale(counted, enabled_ns, running_ns)
        }),
    }
}

fn scale(counted: u64, enabled_ns: u64, running_ns: u64) -> Result<Count, Missing> {
    if running_ns >= enabled_ns {
        return Ok(Count { value: counted, scaled: false });
    }
    let value = (u128::from(counted) * u128::from(enabled_ns)).checked_div(running_ns.into());
    value.map(|value| Count { value: value as u64, scaled: true }).ok_or(Missing::NeverScheduled)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn scales_and_flags_a_multiplexed_count() {
        assert_eq!(scale(100, 40, 40), Ok(Count { value: 100, scaled: false }));
        assert_eq!(scale(1 << 50, 1 << 40, 1 << 38), Ok(Count { value: 1 << 52, scaled: true }));
        assert_eq!(scale(0, 40, 0), Err(Missing::NeverScheduled));
    }
}
