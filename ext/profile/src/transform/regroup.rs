//! A profile whose functions are coarser things, such as gems, so that every report and writer can group by those.

use foldhash::HashMap;

use crate::model::{Frame, Function, Origin, Profile, StackId, Stacks, short_path};
use crate::reading::{Reading, Signs, readings};
use crate::task;

const APP: &str = "(app)";
const RUBY: &str = "(ruby)";
const OUTSIDE_THE_APP: &str = "(outside the app)";
const NOT_LOADING: &str = "(not loading a file)";
const NO_LABEL: &str = "(none)";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum By<'a> {
    /// A method that is written in C counts for the gem or the file that calls it.
    Gem,
    File,
    /// The app's lines alone. The innermost has the self value.
    Line,
    /// The files that are being loaded, each under the one that requires it.
    Require,
    Label(&'a str),
}

impl<'a> By<'a> {
    pub fn named(name: &'a str) -> Option<Self> {
        match name {
            "gem" => Some(Self::Gem),
            "file" => Some(Self::File),
            "line" => Some(Self::Line),
            "require" => Some(Self::Require),
            _ => name.strip_prefix("label:").filter(|label| !label.is_empty()).map(Self::Label),
        }
    }
}

pub fn regroup(profile: &Profile, by: By<'_>, base_folder: Option<&str>) -> Profile {
    task::claim(profile.heap_bytes());
    let mut stacks = Stacks::default();
    let mut grouped = profile.clone();
    if let By::Label(name) = by {
        let value_in = |labels: &[(String, String)]| labels.iter().find(|label| label.0 == name).map(|it| it.1.clone());
        let values = profile.label_sets.iter().map(|labels| value_in(labels).unwrap_or_else(|| NO_LABEL.into()));
        let by_labels: Vec<StackId> = values.map(|value| stacks.synthetic_stack(&value)).collect();
        for key in grouped.samples.keys_mut() {
            key.stack = match (name, key.state) {
                ("state", Some(state)) => stacks.synthetic_stack(state.name()),
                ("thread_name", _) => stacks.synthetic_stack(&profile.threads[key.thread as usize].caption()),
                ("thread_id", _) => {
                    let tid = profile.threads[key.thread as usize].tid;
                    stacks.synthetic_stack(&tid.map_or(NO_LABEL.into(), |tid| tid.to_string()))
                }
                _ => by_labels[key.labels.0 as usize],
            };
        }
    } else {
        let by_stack = regroup_stacks(profile, by, base_folder, &mut stacks);
        grouped.samples.keys_mut().iter_mut().for_each(|key| key.stack = by_stack[key.stack.0 as usize]);
    }
    Profile { stacks, ..grouped }
}

/// By stack id: what each has become.
fn regroup_stacks(profile: &Profile, by: By<'_>, base: Option<&str>, new: &mut Stacks<Function>) -> Vec<StackId> {
    let (old, readings) = (&profile.stacks, readings(profile, Function::origin));
    task::claim(size_of::<StackId>() * old.node_count());
    let (mut groups, mut by_stack) = (HashMap::default(), vec![StackId::EMPTY]);
    for (index, (caller, id)) in old.nodes().enumerate() {
        task::step_at(index);
        let (above, frame, reading) = (by_stack[caller.0 as usize], old.frame(id), &readings[index + 1]);
        let counts = match by {
            By::Line => reading.line == Some(id),
            By::Require => {
                is_body_of_a_loaded_file(&old.functions()[frame.function as usize], &readings[caller.0 as usize])
            }
            _ => true,
        };
        let find =
            || group_of(&old.functions()[frame.function as usize], frame, by, base).map(|it| new.intern_named(&it));
        let group = counts.then(|| *groups.entry(id).or_insert_with(find)).flatten();
        let is_new = |group: &u32| new.pop(above).is_none_or(|(_, last)| new.frame(last).function != *group);
        by_stack.push(group.filter(is_new).map_or(above, |group| new.push_call(above, group, None)));
    }
    let rest = match by {
        By::Line => OUTSIDE_THE_APP,
        By::Require => NOT_LOADING,
        _ => RUBY,
    };
    let (rest, has_line) = (new.synthetic_stack(rest), |reading: &Reading| by != By::Line || reading.line.is_some());
    by_stack
        .iter()
        .zip(&readings)
        .map(|(&it, reading)| if it != StackId::EMPTY && has_line(reading) { it } else { rest })
        .collect()
}

/// Bootsnap loads a file from its cache, whose body is then named `<main>`.
fn is_body_of_a_loaded_file(function: &Function, caller: &Reading) -> bool {
    function.name == "<top (required)>" || (function.name == "<main>" && caller.leaf.contains(Signs::LOADS_CODE))
}

/// `None` for a frame that counts for its caller.
fn group_of(function: &Function, frame: Frame, by: By<'_>, base: Option<&str>) -> Option<Function> {
    if function.origin() == Origin::Synthetic {
        return Some(function.clone());
    }
    let file = function.file.as_deref().filter(|file| function.binary.is_none() && !file.starts_with("<internal:"))?;
    let (short, in_file) = (short_path(file, base), |name: &str, line| Function {
        file: Some(file.into()),
        line,
        ..Function::synthetic(name)
    });
    Some(match (by, function.origin()) {
        (By::Gem, Origin::Gem(name)) => Function::synthetic(name),
        (By::Gem, Origin::App) => Function::synthetic(APP),
        (By::Gem, _) => Function::synthetic(RUBY),
        (By::Line, _) => in_file(&frame.line.map_or(short.into(), |line| format!("{short}:{line}")), frame.line),
        _ => in_file(short, None),
    })
}
