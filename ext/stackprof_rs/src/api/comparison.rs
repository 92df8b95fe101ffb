//! Two profiles, compared for one request or one second.

use magnus::{Error, RHash, RModule, RString, Ruby, Value, function, prelude::*};
use serde_json::json;
use stackprof_profile::format::text::Comparison;
use stackprof_profile::transform::{EndpointChange, LineChange, endpoint_changes, per_request, scale};

use super::profile::{NativeProfile, computed, style_in};
use super::{field, json};
use crate::vm;

const WHAT: &str = "compare these profiles";

pub fn define(native: RModule) -> Result<(), Error> {
    native.define_singleton_method("scaled", function!(scaled, 2))?;
    native.define_singleton_method("per_request", function!(sides_per_request, 2))?;
    native.define_singleton_method("compare_endpoints", function!(compare_endpoints, 4))
}

fn scaled(ruby: &Ruby, side: &NativeProfile, factor: f64) -> Result<NativeProfile, Error> {
    computed(ruby, WHAT, || scale(side.profile(), |_| factor)).map(NativeProfile::new)
}

fn sides_per_request(
    ruby: &Ruby,
    before: &NativeProfile,
    after: &NativeProfile,
) -> Result<(NativeProfile, NativeProfile), Error> {
    Ok(computed(ruby, WHAT, || per_request(before.profile(), after.profile()))?.map(NativeProfile::new).into())
}

/// Returns the report, and a Hash for each endpoint. `metric` is an index into those of `after`.
fn compare_endpoints(
    ruby: &Ruby,
    before: &NativeProfile,
    after: &NativeProfile,
    metric: usize,
    options: RHash,
) -> Result<(String, Value), Error> {
    let text = |name| field::<Option<RString>>(ruby, options, name).map(|it| it.map(|it| vm::from_ruby_text(ruby, it)));
    let (names, base_folder) = ([text("before")?, text("after")?].map(Option::unwrap_or_default), text("base_folder")?);
    let (limit, style) = (field(ruby, options, "limit")?, style_in(ruby, options)?);
    let (sides, metric) = ([before.profile(), after.profile()], &after.profile().metrics[after.checked(ruby, metric)?]);
    let (report, facts) = computed(ruby, WHAT, || {
        let changes = &endpoint_changes(sides[0], sides[1], &metric.name);
        let (names, base_folder) = (names.each_ref().map(String::as_str), base_folder.as_deref());
        (
            Comparison { sides, names, metric, changes, limit, style, base_folder }.write(),
            changes.iter().map(facts).collect(),
        )
    })?;
    Ok((report, json::to_ruby(ruby, &facts)?))
}

fn facts(change: &EndpointChange<'_>) -> serde_json::Value {
    let line = |LineChange { function, line, each }: &LineChange<'_>| json!({ "name": function.caption(), "file": function.file, "line": line, "before": each[0], "after": each[1] });
    json!({
        "name": change.name,
        "requests_before": change.requests[0],
        "requests_after": change.requests[1],
        "before": change.each[0],
        "after": change.each[1],
        "growth": change.growth(),
        "least_growth": change.range.map(|range| range[0]),
        "most_growth": change.range.map(|range| range[1]),
        "lines": change.lines.iter().map(line).collect::<Vec<_>>(),
    })
}
