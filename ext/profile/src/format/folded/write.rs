//! `Profile` to folded stacks.

use crate::footprint::escaped_bytes;
use crate::model::{Function, Profile, Sides, StackId, Stacks};
use crate::task;
use crate::wording::printable;

/// One line for each path of names, in order, so that two files compare line by line.
pub fn write(profile: &Profile, metric: usize) -> String {
    task::limit_by_input(profile.heap_bytes());
    let mut by_name = Stacks::<String>::default();
    let names: Vec<_> = profile.stacks.functions().iter().map(|it| by_name.intern_function(name_of(it))).collect();
    let mut paths = vec![StackId::EMPTY];
    for (caller, frame) in profile.stacks.nodes() {
        paths.push(by_name.push_call(
            paths[caller.0 as usize],
            names[profile.stacks.frame(frame).function as usize],
            None,
        ));
    }
    let no_stack = by_name.intern_function(Function::NO_STACK.into());
    paths[0] = by_name.push_call(StackId::EMPTY, no_stack, None);

    let is_baseline: Vec<bool> = profile.label_sets.baseline_marks().collect();
    task::claim(size_of::<Sides>() * by_name.node_count());
    let mut sums = vec![Sides::default(); by_name.node_count() + 1];
    for sample in profile.samples.iter() {
        let sum = &mut sums[paths[sample.key.stack.0 as usize].0 as usize];
        sum.add(sample.values[metric], is_baseline[sample.key.labels.0 as usize]);
    }

    claim_lines(&by_name, &sums);

    let is_difference = profile.is_difference();
    let line = |(path, Sides { before, after })| {
        let names =
            by_name.walk(path).map(|frame| by_name.functions()[by_name.frame(frame).function as usize].as_str());
        let mut names: Vec<&str> = names.collect();
        names.reverse();
        let names = names.join(";");
        if is_difference { format!("{names} {before} {after}\n") } else { format!("{names} {after}\n") }
    };
    let mut lines: Vec<_> =
        (0..).map(StackId).zip(sums).filter(|(_, sum)| *sum != Sides::default()).map(line).collect();
    lines.sort_unstable();
    lines.concat()
}

/// Each line repeats its callers' names, so a small profile can have a vast file. This finds that out before any line.
fn claim_lines(by_name: &Stacks<String>, sums: &[Sides]) {
    const COUNTS_BYTES: usize = 64;
    let mut lengths = vec![0usize];
    for (caller, frame) in by_name.nodes() {
        let name = &by_name.functions()[by_name.frame(frame).function as usize];
        lengths.push(lengths[caller.0 as usize].saturating_add(name.len() + 1));
    }
    let written = lengths.into_iter().zip(sums).filter(|(_, sum)| **sum != Sides::default());
    // As lines, and then joined.
    task::claim(
        written
            .fold(0, |all: usize, (length, _)| all.saturating_add(length.saturating_add(COUNTS_BYTES)))
            .saturating_mul(2),
    );
}

/// The format has no way to quote. A `#` on its own would start a comment.
fn name_of(function: &Function) -> String {
    task::claim(escaped_bytes(&function.name));
    let name = printable(function.name.trim()).replace(';', ":");
    match name.split(' ').next() {
        Some("") => Function::UNNAMED.into(),
        Some("#") => format!("\\{name}"),
        _ => name,
    }
}
