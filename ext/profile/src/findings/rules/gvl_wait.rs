//! Waiting for a turn to run Ruby: for the GVL, or for another fiber to yield.
//!
//! The line that happened to be waiting is innocent, so the line to look at is the holder's.

use crate::findings::blame::Held;
use crate::findings::case::{Case, Group};
use crate::findings::moments::Moment;
use crate::findings::{Finding, Kind};
use crate::model::State;
use crate::wording::printable;

const FOR_A_HOLDER: &str =
    "Speed up that work or move it to a background job, since it holds up every thread in its process.";
const FOR_A_CROWD: &str = "Run fewer threads in each process, and more processes.";
const FOR_A_FIBER: &str = "Move that work to a thread or a background job, or have it yield now and then with sleep 0.";

fn describe(case: &Case<'_>, held: Held, group: &Group) -> Finding {
    let culprit = case.witnesses.holder(held, case.members(group)).culprit;
    let (name, place) =
        (culprit.as_ref().map(|it| printable(&it.name)), culprit.as_ref().and_then(|it| it.place.clone()));
    let (at, is_guess) = (case.in_words(" at", place.as_ref()), case.members(group).any(|moment| moment.is_inferred));
    let (reason, remedy) = match name {
        Some(name) if held == Held::Thread => (format!("while {name} did not yield{at}"), FOR_A_FIBER),
        None if held == Held::Thread => ("while another fiber did not yield".into(), FOR_A_FIBER),
        Some(name) => (format!("while {name} held the GVL{at}"), FOR_A_HOLDER),
        None => ("while other threads held the GVL".into(), FOR_A_CROWD),
    };
    let what = format!("{}waiting to run Ruby, {reason}", if is_guess { "probably " } else { "" });
    Finding { place, culprit, ..case.finding(Kind::GvlWait, group.ns, &what, remedy) }
}

pub fn find(case: &mut Case<'_>) -> Vec<Finding> {
    let groups = [Held::Gvl, Held::Thread].map(|held| {
        let counts = |moment: &Moment| moment.state == State::GvlWait && Held::wanted_in(moment) == Some(held);
        (held, Group::joined(case.by_line(counts)))
    });
    let notable = groups.iter().filter(|(_, group)| case.is_notable(group.ns));
    notable.map(|(held, group)| describe(case, *held, group)).collect()
}
