//! CPU time that nothing more particular explains.

use crate::OrderedMap;
use crate::findings::case::{Case, Group};
use crate::findings::{Finding, Kind};
use crate::model::State;
use crate::reading::Signs;

const REMEDY: &str = "Do less work there or cache its result; the flame graph shows what takes the time inside it.";
const FOR_AN_ASSOCIATION: &str =
    "Preload this association: each look-up takes time, even when the query cache answers it.";

fn describe(case: &Case<'_>, group: &Group) -> Option<Finding> {
    let callee = case.in_main_callee(group);
    let what = callee.as_deref().unwrap_or("running Ruby code");
    let is_association = what.contains("::GeneratedAssociationMethods#");
    let remedy = if is_association { FOR_AN_ASSOCIATION } else { REMEDY };
    (callee.is_some() || group.line.is_some()).then(|| case.finding_at(Kind::HotCode, group, what, remedy))
}

pub fn find(case: &mut Case<'_>) -> Vec<Finding> {
    let lines = case.by_line(|it| {
        matches!(it.state, State::Running | State::Native)
            && !it.is_explained
            && !it.reading.leaf.contains(Signs::SYNTHETIC)
    });
    // Lines that are too small by themselves may add up within a method.
    let mut groups = OrderedMap::<_, Vec<Group>>::default();
    for (index, line) in lines.into_iter().enumerate() {
        let method = line.line.map(|frame| case.function(frame)).map(|function| (&function.name, &function.file));
        groups.entry((method, case.is_notable(line.ns).then_some(index))).or_default().push(line);
    }
    let notable = groups.into_values().map(Group::joined).filter(|group| case.is_notable_group(group));
    notable.filter_map(|group| describe(case, &group)).collect()
}
