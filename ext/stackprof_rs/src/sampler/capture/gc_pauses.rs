//! Times each pause of the collector, on the thread that it holds up. Runs inside the collection.

use stackprof_profile::model::State;

use super::record::{Event, Record, Stack};
use super::ring;
use super::slots::SlotId;
use crate::platform::clock;

/// Lazy sweeping pauses thousands of times a second, for microseconds. Samples account for those.
const SHORTEST_SPAN_NS: u64 = 100_000;

pub fn on_pause(beginning: bool) {
    let Some(slot) = SlotId::own() else { return };
    let now = clock::monotonic();
    let began = slot.gc_began_at.replace(if beginning { now } else { 0 });
    if beginning || began == 0 {
        return;
    }
    slot.gc_ns.add(now - began);
    if now - began >= SHORTEST_SPAN_NS && slot.is_wanted() {
        ring::lock().push(Record::new(slot, Event::GcPause, State::Gc, Stack::AsBefore, now, now - began));
    }
}
