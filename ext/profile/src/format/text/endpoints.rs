//! The report that compares two profiles endpoint by endpoint.

use super::document::{Cell, Column, Document, Style, Tone};
use super::{name_and_place, named_columns};
use crate::model::{Metric, Profile};
use crate::transform::{EndpointChange, FEWEST_REQUESTS, endpoint_changes};
use crate::wording::{amount, plural, with_commas};

pub struct Comparison<'a> {
    pub sides: [&'a Profile; 2],
    /// What to call each side.
    pub names: [&'a str; 2],
    pub metric: &'a Metric,
    pub changes: &'a [EndpointChange<'a>],
    pub limit: usize,
    pub style: Style,
    pub base_folder: Option<&'a str>,
}

fn growth(share: f64) -> String {
    format!("{:+}%", (100.0 * share).round() + 0.0)
}

impl Comparison<'_> {
    pub fn write(&self) -> String {
        let (mut out, [before, after]) = (Document::new(self.style), self.names);
        let heading = format!("{} for one request or job, in {before} and then in {after}", self.metric.name);
        out.paragraph(&[Cell::words(heading)]);
        let figures =
            ["Requests", "Before", "After", "Change", "Allowing for noise"].map(|it| Column::Right(it.into()));
        let columns = [&figures[..], &[Column::Left("Verdict".into()), Column::Left("Endpoint".into())]].concat();
        let shown = &self.changes[..self.limit.min(self.changes.len())];
        out.table(&columns, &shown.iter().map(|change| self.row(change)).collect::<Vec<_>>());
        shown.iter().filter(|change| change.has_grown()).for_each(|change| self.lines(&mut out, change));
        let left_out = self.changes.len() - shown.len();
        let more = (left_out > 0).then(|| format!("{} not shown; see --limit.", plural(left_out as i128, "endpoint")));
        let notes = [more, self.shortage(), self.longer_waits()];
        notes.into_iter().flatten().for_each(|note| out.paragraph(&[Cell::words(note)]));
        out.finish()
    }

    fn amount(&self, value: f64) -> String {
        let is_small_count = self.metric.unit == Metric::COUNT && value < 100.0;
        if is_small_count { format!("{value:.2}") } else { amount(self.metric, value.round() as i128) }
    }

    fn row(&self, change: &EndpointChange<'_>) -> Vec<Cell> {
        let is_time = self.metric.nanoseconds_each().is_some();
        let (verdict, tone) = match change.requests {
            _ if change.has_grown() => (if is_time { "slower" } else { "more" }, Tone::Rise),
            _ if change.has_shrunk() => (if is_time { "faster" } else { "less" }, Tone::Fall),
            _ if change.range.is_some() => ("no clear change", Tone::Normal),
            [0, _] => ("new", Tone::Normal),
            [_, 0] => ("not called", Tone::Normal),
            _ => ("too little data", Tone::Normal),
        };
        let [before, after] = change.each.map(|each| Cell::words(each.map_or("-".into(), |each| self.amount(each))));
        vec![
            Cell::words(change.requests.map(with_commas).join(", then ")),
            before,
            after,
            Cell(change.range.and(change.growth()).map_or("-".into(), growth), tone),
            Cell::words(change.range.map_or("-".into(), |range| range.map(growth).join(" to "))),
            Cell(verdict.into(), tone),
            Cell(change.name.into(), Tone::Code),
        ]
    }

    fn lines(&self, out: &mut Document, change: &EndpointChange<'_>) {
        let words = if change.lines.is_empty() { " grew, but no line of the app stands out." } else { " grew here:" };
        out.paragraph(&[Cell(change.name.into(), Tone::Strong), Cell::words(words)]);
        let rows = change.lines.iter().map(|line| {
            let figures = line.each.map(|each| Cell::words(self.amount(each)));
            let growth = Cell(format!("+{}", self.amount(line.each[1] - line.each[0])), Tone::Rise);
            [&figures[..], &[growth], &name_and_place(line.function, line.line, self.base_folder)].concat()
        });
        let figures = ["Before", "After", "Change"].map(|name| Column::Right(name.into()));
        out.table(&[&figures[..], &named_columns("Method, with its libraries")].concat(), &rows.collect::<Vec<_>>());
    }

    fn shortage(&self) -> Option<String> {
        let unjudged = self.changes.iter().filter(|change| change.range.is_none()).count();
        let which =
            if unjudged == self.changes.len() { "any endpoint".into() } else { plural(unjudged as i128, "endpoint") };
        (unjudged > 0 || self.changes.is_empty()).then(|| {
            format!("There is too little data to judge {which}: that takes {FEWEST_REQUESTS} requests on each side.")
        })
    }

    /// CPU time does not show a new query or HTTP call.
    fn longer_waits(&self) -> Option<String> {
        let in_wall =
            (self.metric.name == Metric::CPU).then(|| endpoint_changes(self.sides[0], self.sides[1], Metric::WALL))?;
        let grew_in_cpu = |name| self.changes.iter().take_while(|it| it.has_grown()).any(|it| it.name == name);
        let first = in_wall.iter().find(|change| change.has_grown() && !grew_in_cpu(change.name))?;
        Some(format!("{} waits longer than it did. Add --metric wall to see where.", first.name))
    }
}
