//! Hands a slow request to the `Requests::Tracker` that is to capture it.

use magnus::value::LazyId;
use magnus::{Error, IntoValue, RTypedData, Ruby, Value, prelude::*};

use super::calls::{SlowCall, events};
use super::symbol_hash;
use crate::requests::{Progress, Slow};
use crate::sampler;
use crate::vm::Object;

/// The variable of a `Native::Tracker` that holds it.
pub static OWNER: LazyId = LazyId::new("owner");
static CAPTURE: LazyId = LazyId::new("capture");

pub fn capture(ruby: &Ruby, slow: Slow, still_streaming: bool) -> Result<(), Error> {
    let Some(tracker) = RTypedData::from_value(slow.held.tracker.value(ruby)) else { return Ok(()) };
    let facts = sampler::unobserved(|| facts_of(ruby, slow, still_streaming))?;
    tracker.ivar_get::<_, Value>(*OWNER)?.funcall::<_, _, Value>(*CAPTURE, (facts,)).map(drop)
}

fn facts_of(ruby: &Ruby, slow: Slow, still_streaming: bool) -> Result<Value, Error> {
    let object = |object: Object| (object != Object::NONE).then(|| object.value(ruby)).into_value_with(ruby);
    let (Progress { call, endpoint, wall_ns, cpu_ns, counts, is_slow }, [verb, path]) = (slow.progress, slow.address);
    let spans = events(ruby, if call.is_some() { &slow.spans } else { &[] })?;
    let request = path.map(|path| (verb.filter(|verb| !verb.is_empty()), path, slow.status, slow.request_id));
    let counts = (wall_ns, cpu_ns, counts.allocations, counts.collections, counts.gc_ns);
    let facts = [
        ("call", call.map(SlowCall::new).into_value_with(ruby)),
        ("slow", is_slow.into_value_with(ruby)),
        ("asked_for", slow.is_asked_for.into_value_with(ruby)),
        ("queued_ns", slow.queued_ns.into_value_with(ruby)),
        ("endpoint", ruby.str_new(&endpoint).as_value()),
        ("labels", object(slow.held.labels)),
        ("thread", object(slow.held.thread)),
        ("unit", object(slow.held.unit)),
        ("error", object(slow.held.error)),
        ("request", request.into_value_with(ruby)),
        ("counts", counts.into_value_with(ruby)),
        ("spans", spans.as_value()),
        ("dropped", (slow.spans_dropped.spans, slow.spans_dropped.queries).into_value_with(ruby)),
        ("id", slow.capture_id.into_value_with(ruby)),
        ("unfinished", slow.unfinished.into_value_with(ruby)),
        ("still_streaming", still_streaming.into_value_with(ruby)),
    ];
    symbol_hash(ruby, facts).map(|facts| facts.as_value())
}
