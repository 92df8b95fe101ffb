//! Garbage collection. An allocation sets off each one, so its samples show who allocates.

use crate::findings::case::{Case, Group};
use crate::findings::moments::Moment;
use crate::findings::{Finding, Kind};
use crate::model::State;
use crate::wording::{rounded, with_commas};

/// A method with this much of its time in GC is slow for what it allocates, and is not also listed as hot code.
const ALLOCATING_PERCENT: u64 = 25;
const REMEDY: &str =
    "Make fewer objects there: reuse Strings and Arrays, work in batches, and skip the steps in between.";

pub fn find(case: &mut Case<'_>) -> Vec<Finding> {
    let all = Group::joined(case.by_line(|moment| moment.state == State::Gc));
    if !case.is_notable_group(&all) {
        return Vec::new();
    }
    let method = |line| Some(case.function(line)).map(|function| (&function.name, &function.file));
    let is_in_method = |moment: &Moment| moment.reading.line.map(method) == all.line.map(method);
    let own_ns: u64 = case.members(&all).filter(|moment| is_in_method(moment)).map(|moment| moment.ns).sum();
    let rest = Group::joined(case.by_line(|it| it.state == State::Running && !it.is_explained && is_in_method(it)));

    let count = case.profile.metadata.get("counters").and_then(|it| it.get("gc_count")?.as_u64()).filter(|&it| it > 0);
    let mut what = match count {
        Some(1) => "in one garbage collection".into(),
        Some(count) => format!("in {} garbage collections", with_commas(count)),
        None => "collecting garbage".to_owned(),
    };
    let place = case.place(all.line).filter(|_| own_ns >= all.ns / 2);
    what += &case.in_words(", mostly set off by", place.as_ref());
    if place.is_some() && case.is_notable(rest.ns) && own_ns >= (own_ns + rest.ns) / 100 * ALLOCATING_PERCENT {
        what += &format!(", which ran for {} more", rounded(rest.ns.into()));
        case.explain(&rest);
    }
    vec![Finding { count, place, ..case.finding(Kind::Gc, all.ns, &what, REMEDY) }]
}
