//! Waiting for a connection, because all of a pool's are taken.

use crate::findings::blame::{Held, Holder};
use crate::findings::case::{Case, Group};
use crate::findings::{Finding, Kind};
use crate::reading::{Signs, Wait};
use crate::wording::printable;

const REMEDY: &str = "Make the pool as large as the number of threads, and do no slow work while holding a connection.";

fn who_had_them(case: &Case<'_>, holder: &Holder) -> String {
    let Some(culprit) = &holder.culprit else {
        return holder.pool_size.map(|size| format!("; the pool has only {size}")).unwrap_or_default();
    };
    let held = match holder.pool_size.zip(holder.connections) {
        Some((1, _)) => "the pool's only one was".into(),
        Some((2, 2)) => "both of the pool's 2 were".into(),
        Some((size, held)) if held >= size => format!("all of the pool's {size} were"),
        Some((size, held)) => format!("{held} of the pool's {size} {}", if held == 1 { "was" } else { "were" }),
        None => "one was probably".into(),
    };
    format!("; {held} held by {}{}", printable(&culprit.name), case.in_words(" at", culprit.place.as_ref()))
}

fn describe(case: &Case<'_>, group: &Group) -> Finding {
    let is_database = case.members(group).any(|moment| moment.reading.below.contains(Signs::DATABASE));
    let what = if is_database { "waiting for a database connection" } else { "waiting for a pooled connection" };
    let mut finding = case.finding_at(Kind::PoolWait, group, what, REMEDY);
    let holder = case.witnesses.holder(Held::Connection, case.members(group));
    finding.summary += &who_had_them(case, &holder);
    Finding { culprit: holder.culprit, ..finding }
}

pub fn find(case: &mut Case<'_>) -> Vec<Finding> {
    case.notable_lines(|moment| moment.wait() == Some(Wait::Pool)).iter().map(|group| describe(case, group)).collect()
}
