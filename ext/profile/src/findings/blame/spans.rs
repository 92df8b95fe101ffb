//! How blame is kept in a capture. `docs/reference/file-format.md` describes these spans.

use std::ops::Range;

use super::{Held, Holder};
use crate::findings::intervals::Intervals;
use crate::findings::moments::Moment;
use crate::findings::{Culprit, Place};
use crate::model::{LabelSet, Profile, Span, ThreadId};

/// From the first of some waits to the last.
const HOLDER_SPAN: &str = "holder";
const TURN_SPAN: &str = "turn";

impl Held {
    fn name(self) -> &'static str {
        match self {
            Self::Gvl => "GVL",
            Self::Thread => "thread",
            Self::Lock => "lock",
            Self::Connection => "connection",
        }
    }
}

fn add(profile: &mut Profile, kind: &str, time: Range<u64>, attributes: &LabelSet) {
    let start_ns = time.start.max(profile.window.start_monotonic_ns);
    let (duration_ns, attributes) = (time.end.saturating_sub(start_ns), profile.label_sets.intern(attributes));
    profile.spans.push(Span { kind: kind.into(), thread: 0, start_ns, duration_ns, attributes });
}

fn time_of(span: &Span) -> Range<u64> {
    span.start_ns..span.start_ns.saturating_add(span.duration_ns)
}

pub fn add_turn(profile: &mut Profile, time: Range<u64>) {
    add(profile, TURN_SPAN, time, &vec![("name".into(), "probably waiting for its turn".into())]);
}

pub fn turns(profile: &Profile) -> impl Iterator<Item = (ThreadId, Range<u64>)> {
    profile.spans.iter().filter(|span| span.kind == TURN_SPAN).map(|span| (span.thread, time_of(span)))
}

pub(super) fn add_holder(profile: &mut Profile, held: Held, time: Range<u64>, holder: &Holder) {
    let (culprit, text) = (holder.culprit.as_ref(), |number: u64| number.to_string());
    if culprit.is_none() && holder.pool_size.is_none() {
        return;
    }
    let place = culprit.and_then(|culprit| culprit.place.as_ref());
    let attributes = [
        ("connections", holder.connections.map(text)),
        ("file", place.map(|place| place.file.clone())),
        ("held", Some(held.name().into())),
        ("held_ns", culprit.map(|culprit| text(culprit.ns))),
        ("holder", culprit.map(|culprit| culprit.name.clone())),
        ("line", place.and_then(|place| place.line).map(|line| text(line.into()))),
        ("method", place.and_then(|place| place.method.clone())),
        ("name", Some(format!("{} held by {}", held.name(), culprit.map_or("others", |culprit| &culprit.name)))),
        ("pool_size", holder.pool_size.map(text)),
    ];
    let attributes = attributes.into_iter().filter_map(|(name, value)| Some((name.into(), value?))).collect();
    add(profile, HOLDER_SPAN, time, &attributes);
}

/// The holders that were recorded for these waits of one thread. A holder's span ends where one of its waits does.
pub(super) fn holders(profile: &Profile, held: Held, thread: ThreadId, waits: &[&Moment]) -> Vec<Holder> {
    let ends: Intervals =
        waits.iter().filter_map(|it| it.time.as_ref()).map(|it| it.end.saturating_sub(1)..it.end).collect();
    let spans = profile.spans.iter().filter(|it| it.kind == HOLDER_SPAN && it.thread == thread);
    let holder = |span: &Span| {
        let text = |name| profile.attribute_of(span, name).map(String::from);
        let number = |name| profile.attribute_of(span, name)?.parse::<u64>().ok();
        let line = number("line").and_then(|line| line.try_into().ok());
        let place = text("file").map(|file| Place { file, line, method: text("method") });
        let culprit = text("holder").zip(number("held_ns")).map(|(name, ns)| Culprit { name, place, ns });
        Holder { culprit, pool_size: number("pool_size"), connections: number("connections") }
    };
    let is_theirs =
        |it: &&Span| profile.attribute_of(it, "held") == Some(held.name()) && ends.contains(time_of(it).end);
    spans.filter(is_theirs).map(holder).collect()
}
