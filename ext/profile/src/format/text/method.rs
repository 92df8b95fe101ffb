//! One function in detail: its source with the cost of each line, its callers and its callees.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use super::document::{Cell, Column, Document, Tone};
use super::{Report, Scale, name_and_place, named_columns};
use crate::footprint::RECORD_BYTES;
use crate::model::{Function, FunctionId};
use crate::source::SourceFile;
use crate::task;
use crate::transform::{Neighborhood, TopRow, neighborhood, top};
use crate::wording::plural;

const LINES_OF_CONTEXT: u32 = 3;

pub(super) fn describe_all(report: &Report<'_>, out: &mut Document, scale: &Scale<'_>) {
    let names: foldhash::HashSet<&String> = report.methods.iter().collect();
    let mut rows = top(report.profile, report.metric, usize::MAX);
    rows.retain(|row| names.contains(&row.function.name));
    rows.sort_by_key(|row| Reverse(row.total_value.abs()));
    rows.iter().take(report.limit).for_each(|row| describe(report, out, scale, row));
    if rows.len() > report.limit {
        let rest = plural((rows.len() - report.limit) as i128, "more function");
        out.paragraph(&[Cell::words(format!("Left out: {rest}."))]);
    }
}

fn describe(report: &Report<'_>, out: &mut Document, scale: &Scale<'_>, row: &TopRow<'_>) {
    let functions = report.profile.stacks.functions();
    let Some(id) = functions.get_index_of(row.function) else { return };
    let around = task::releasing(|| neighborhood(report.profile, report.metric, id as FunctionId));
    let figures = [scale.cell(row.self_value), scale.cell(row.total_value)];
    out.table(
        &[[scale.column("Self"), scale.column("Total")], named_columns("Function")].concat(),
        &[[figures, name_and_place(row.function, row.function.line, report.base_folder)].concat()],
    );
    lines(report, out, scale, row.function, &around);
    for (heading, neighbors) in [("Callers", &around.callers), ("Callees", &around.callees)] {
        let rows = neighbors.iter().take(report.limit).map(|&(id, value)| {
            let function = &functions[id as usize];
            [&[scale.cell(value)][..], &name_and_place(function, function.line, report.base_folder)].concat()
        });
        out.table(&[&[scale.column("Total")][..], &named_columns(heading)].concat(), &rows.collect::<Vec<_>>());
    }
}

fn lines(report: &Report<'_>, out: &mut Document, scale: &Scale<'_>, function: &Function, around: &Neighborhood) {
    let (Some(&first), Some(&last)) = (around.lines.keys().next(), around.lines.keys().last()) else { return };
    let source = SourceFile::of(function, report.profile, report.base_folder);
    let text_of = |line| source.as_ref().and_then(|source| source.line(line));
    let start = function.line.unwrap_or(1).min(first);
    let nearby = around
        .lines
        .keys()
        .flat_map(|line| line.saturating_sub(LINES_OF_CONTEXT)..=line.saturating_add(LINES_OF_CONTEXT));
    // After the last line that was sampled, only the lines that close the definition.
    let indent = |text: &str| text.len() - text.trim_start().len();
    let closes = |text: &str| text.trim() == "end" && indent(text) >= text_of(start).map_or(0, indent);
    let is_inside = |line: u32| line >= start && (last..line).all(|above| text_of(above + 1).is_some_and(closes));
    let context = nearby.chain([start]).filter(|&line| text_of(line).is_some() && is_inside(line));
    let shown: BTreeSet<u32> = context.chain(around.lines.keys().copied()).collect();

    let mut rows = Vec::new();
    for &line in &shown {
        task::claim(RECORD_BYTES);
        if source.is_some() && line > start && !shown.contains(&(line - 1)) {
            rows.push(["", "", "...", ""].map(Cell::words).into());
        }
        let values = around.lines.get(&line).copied().unwrap_or_default();
        let figure = |value| if value == 0 { Cell::words("") } else { scale.cell(value) };
        let text = Cell(text_of(line).unwrap_or_default().into(), Tone::Code);
        rows.push(vec![figure(values.self_value), figure(values.total_value), Cell::words(line.to_string()), text]);
    }
    let heading = match &source {
        None => "(the source is not on this machine)",
        Some(source) if source.may_differ => "Source (it may have changed since the profile was taken)",
        Some(_) => "Source",
    };
    out.table(
        &[scale.column("Self"), scale.column("Total"), Column::Right("Line".into()), Column::Left(heading.into())],
        &rows,
    );
}
