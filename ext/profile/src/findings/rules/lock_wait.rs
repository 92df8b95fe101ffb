//! Waiting for a Mutex, a Monitor or a file's lock. None of them tells who has it, so a holder is always a guess.

use crate::findings::blame::Held;
use crate::findings::case::{Case, Group};
use crate::findings::{Finding, Kind};
use crate::reading::Wait;
use crate::wording::printable;

const REMEDY: &str = "Do the slow work outside the lock, and hold it only to read or swap the result.";

fn describe(case: &Case<'_>, group: &Group) -> Finding {
    let leaf = case.members(group).find_map(|moment| moment.reading.last).map(|frame| &case.function(frame).name);
    let names = [("Mutex", "a Mutex"), ("Monitor", "a Monitor"), ("flock", "a file's lock")];
    let lock =
        names.into_iter().find(|(part, _)| leaf.is_some_and(|name| name.contains(part))).map_or("a lock", |it| it.1);
    let (place, culprit) = (case.place(group.line), case.witnesses.holder(Held::Lock, case.members(group)).culprit);
    let mut what = format!("waiting for {lock}{}", case.in_words(" at", place.as_ref()));
    if let Some(culprit) = &culprit {
        what +=
            &format!(", probably held by {}{}", printable(&culprit.name), case.in_words(" at", culprit.place.as_ref()));
    }
    Finding { place, culprit, ..case.finding(Kind::LockWait, group.ns, &what, REMEDY) }
}

pub fn find(case: &mut Case<'_>) -> Vec<Finding> {
    case.notable_lines(|moment| moment.wait() == Some(Wait::Lock)).iter().map(|group| describe(case, group)).collect()
}
