//! `require`, autoloading, and the first render of a template.

use crate::findings::case::{Case, Group};
use crate::findings::moments::Moment;
use crate::findings::{Finding, Kind};
use crate::reading::Wait;

const REMEDY: &str = "This happens once in each process, or after a reload: to spare a request, load it at boot, \
    as config.eager_load does.";

pub fn find(case: &mut Case<'_>) -> Vec<Finding> {
    let counts = |moment: &Moment| {
        let is_work = moment.state.is_on_cpu() || matches!(moment.wait(), Some(Wait::File | Wait::Unknown));
        moment.reading.is_loading_code && is_work
    };
    let group = Group::joined(case.by_line(counts));
    if !case.is_notable_group(&group) {
        return Vec::new();
    }
    case.explain(&group);
    vec![case.finding_at(Kind::CodeLoading, &group, "loading code or compiling templates", REMEDY)]
}
