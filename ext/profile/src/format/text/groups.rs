//! The table of a report that groups by something other than functions.

use super::document::{Cell, Column, Document, Tone};
use super::{Report, Scale};
use crate::model::Profile;
use crate::transform::{By, TopRow, call_tree, top};

/// A report's samples as `regroup` gives them.
#[derive(Clone, Copy)]
pub struct Groups<'a> {
    pub by: By<'a>,
    pub profile: &'a Profile,
}

pub(super) fn describe(report: &Report<'_>, groups: Groups<'_>, out: &mut Document, scale: &Scale<'_>) {
    let rows: Vec<(usize, TopRow<'_>)> = if groups.by == By::Require && !scale.is_difference {
        call_tree(groups.profile, report.metric, report.limit)
    } else {
        top(groups.profile, report.metric, report.limit).into_iter().map(|row| (0, row)).collect()
    };
    if rows.is_empty() && report.limit > 0 {
        return scale.say_there_is_nothing(out, "group");
    }
    let heading = match groups.by {
        By::Gem => "Gem",
        By::File => "File",
        By::Line => "Line of the app",
        By::Require => "Loaded file",
        By::Label(name) => name,
    };
    // Labels do not nest, so their totals would repeat their self values.
    let first = usize::from(matches!(groups.by, By::Label(_)));
    let cells = |(depth, row): &(usize, TopRow<'_>)| {
        let name = Cell(format!("{}{}", "· ".repeat(*depth), row.function.name), Tone::Code);
        [scale.cell(row.self_value), scale.cell(row.total_value), name][first..].to_vec()
    };
    let columns = [scale.column("Self"), scale.column("Total"), Column::Left(heading.into())];
    out.table(&columns[first..], &rows.iter().map(cells).collect::<Vec<_>>());
}
