//! The report, for a terminal or a ticket: findings, totals by state, the top functions, then what was lost.

mod document;
mod endpoints;
mod groups;
mod method;

use crate::findings::findings_to_lead_with;
use crate::footprint::{function_bytes, text_bytes};
use crate::model::{Function, Metric, Origin, Profile, Sides, State, short_path};
use crate::reading::{Idleness, memory_in_words};
use crate::task;
use crate::transform::{app_lines, top};
use crate::wording::{amount, duration, percent, plural};
pub use document::Style;
use document::{Cell, Column, Document, Tone};
pub use endpoints::Comparison;
pub use groups::Groups;

const MOST_APP_LINES: usize = 5;

pub struct Report<'a> {
    pub profile: &'a Profile,
    pub metric: usize,
    pub limit: usize,
    /// If there are any, these functions are shown in detail, in place of the tables.
    pub methods: &'a [String],
    /// Shown in place of the functions.
    pub groups: Option<Groups<'a>>,
    pub style: Style,
    /// Whether the tables count the waits of idle threads.
    pub with_idle: bool,
    /// Files under this folder are shown relative to it.
    pub base_folder: Option<&'a str>,
}

pub fn write(whole: &Report<'_>) -> String {
    task::limit_by_input(whole.profile.heap_bytes());
    let is_leaving_out =
        !whole.with_idle && whole.methods.is_empty() && !whole.profile.metrics[whole.metric].is_level();
    let idleness = is_leaving_out.then(|| Idleness::to_leave_out(whole.profile)).flatten();
    let working = idleness.map(|idleness| idleness.leave_out(whole.profile));
    let report = &Report { profile: working.as_ref().unwrap_or(whole.profile), ..*whole };
    let mut out = Document::new(report.style);
    let scale = Scale::of(report, report.metric);
    if scale.is_difference {
        report.verdict(&mut out, &scale);
    } else {
        whole.headline(&mut out);
    }
    if report.methods.is_empty() {
        whole.findings(&mut out);
        if scale.metric.is_level() {
            memory_in_words(whole.profile).into_iter().for_each(|words| out.paragraph(&[Cell::words(words)]));
        } else {
            report.states(&mut out, &scale);
        }
        report.tables(&mut out, &scale);
    } else {
        method::describe_all(report, &mut out, &scale);
    }
    if let Some(working) = &working {
        whole.idle_note(&mut out, working);
    }
    report.caveats(&mut out);
    out.finish()
}

/// Shows one metric's values, each with its share: of the total, or in a difference of the baseline's.
struct Scale<'a> {
    metric: &'a Metric,
    sides: Sides,
    is_difference: bool,
    style: Style,
}

impl<'a> Scale<'a> {
    fn of(report: &Report<'a>, metric: usize) -> Self {
        let Report { profile, style, .. } = *report;
        let sides = profile.sides(metric, |_| true);
        Self { metric: &profile.metrics[metric], sides, is_difference: profile.is_difference(), style }
    }

    fn column(&self, kind: &str) -> Column {
        Column::Right(format!("{kind} {}", if self.is_difference { "change" } else { &self.metric.name }))
    }

    fn cell(&self, value: i128) -> Cell {
        self.figure(value, self.style != Style::Markdown)
    }

    fn figure(&self, value: i128, is_aligned: bool) -> Cell {
        let sign = if self.is_difference && value > 0 { "+" } else { "" };
        let share = percent(value, if self.is_difference { self.sides.before } else { self.sides.after });
        let share = match (share.is_empty(), is_aligned) {
            (true, _) => share,
            (false, true) => format!(" {:>1$}", format!("{sign}{share}"), 6 + usize::from(self.is_difference)),
            (false, false) => format!(" ({sign}{share})"),
        };
        let text = format!("{sign}{}{share}", amount(self.metric, value));
        let trend = if value > 0 { Tone::Rise } else { Tone::Fall };
        Cell(text, if self.is_difference && value != 0 { trend } else { Tone::Normal })
    }

    fn say_there_is_nothing(&self, out: &mut Document, kind: &str) {
        let what = if self.is_difference { "change in " } else { "" };
        out.paragraph(&[Cell::words(format!("No {kind} has any {what}{} to show.", self.metric.name))]);
    }

    fn change(&self, sides: Sides) -> [Cell; 3] {
        let side = |value| Cell::words(amount(self.metric, value));
        [side(sides.before), side(sides.after), self.cell(sides.after - sides.before)]
    }
}

impl Report<'_> {
    fn headline(&self, out: &mut Document) {
        let profile = self.profile;
        let mut parts = Vec::new();
        parts.extend(profile.window.duration_ns.map(|ns| duration(ns.into())));
        parts.extend(profile.metric_index(Metric::SAMPLES).map(|metric| plural(profile.total(metric), "sample")));
        let threads = profile.threads.iter().filter(|thread| thread.tid.is_some()).count();
        parts.extend((threads > 0).then(|| plural(threads as i128, "thread")));
        if let Some(reached) = profile.stats.reached_hz {
            let requested = profile.stats.requested_hz.map(|hz| format!(" of {hz:.0}"));
            parts.push(format!("{reached:.0} Hz reached{}", requested.unwrap_or_default()));
        }
        let metric = &profile.metrics[self.metric];
        if metric.name != Metric::SAMPLES && !self.has_states() {
            parts.push(format!("{} of {}", amount(metric, profile.total(self.metric)), metric.name));
        }
        out.paragraph(&[Cell::words(format!(
            "Profile{}{}",
            if parts.is_empty() { "" } else { ": " },
            parts.join(", ")
        ))]);
    }

    fn verdict(&self, out: &mut Document, scale: &Scale<'_>) {
        let (Sides { before, after }, metric) = (scale.sides, scale.metric);
        let sides = format!("{} before, {} after, ", amount(metric, before), amount(metric, after));
        let words = Cell::words(format!("Difference in {}: {sides}", metric.name));
        out.paragraph(&[words, scale.figure(after - before, false)]);
    }

    fn findings(&self, out: &mut Document) {
        let findings = findings_to_lead_with(self.profile, self.metric, self.base_folder);
        out.numbered(findings.iter().take(self.limit).map(|finding| (finding.summary.as_str(), finding.remedy)));
    }

    /// Another tool's `state` label may share a word or two with ours, and then only some samples have one.
    fn has_states(&self) -> bool {
        let mut weighed = self.profile.samples.iter().filter(|sample| sample.values.iter().any(|&value| value != 0));
        weighed.next().is_some_and(|first| first.key.state.is_some())
            && weighed.all(|sample| sample.key.state.is_some())
    }

    fn states(&self, out: &mut Document, scale: &Scale<'_>) {
        let profile = self.profile;
        let times: Vec<usize> = [Metric::WALL, Metric::CPU].iter().filter_map(|m| profile.metric_index(m)).collect();
        if times.is_empty() || !self.has_states() {
            return;
        }
        let scales: Vec<_> = times.iter().map(|&metric| (metric, Scale::of(self, metric))).collect();
        let in_state = |metric, state| profile.sides(metric, |key| key.state == Some(state));
        let row = |state: State| {
            let figures: Vec<Cell> = if scale.is_difference {
                scales[0].1.change(in_state(times[0], state)).into()
            } else {
                scales.iter().map(|(metric, scale)| scale.cell(in_state(*metric, state).after)).collect()
            };
            [vec![Cell::words(state.name())], figures].concat()
        };
        let mut names: Vec<String> = times.iter().map(|&metric| profile.metrics[metric].name.clone()).collect();
        if scale.is_difference {
            names = vec![format!("{} before", names[0]), "after".into(), "change".into()];
        }
        let columns = std::iter::once(Column::Left("State".into())).chain(names.into_iter().map(Column::Right));
        let seen = State::ALL.into_iter().filter(|&state| profile.samples.iter().any(|it| it.key.state == Some(state)));
        out.table(&columns.collect::<Vec<_>>(), &seen.map(row).collect::<Vec<_>>());
    }

    /// Where gems run, the top functions are theirs, and say little about what to change. In a heap they are Ruby's.
    fn tables(&self, out: &mut Document, scale: &Scale<'_>) {
        let is_gems = |function: &Function| matches!(function.origin(), Origin::Gem(name) if name != "stackprof_rs");
        if let Some(groups) = self.groups {
            groups::describe(self, groups, out, scale);
        } else if scale.metric.is_level() {
            self.lines_of_the_app(out, scale, "Lines in the app that made it");
            self.functions(out, scale);
        } else {
            self.functions(out, scale);
            if self.profile.stacks.functions().iter().any(is_gems) {
                self.lines_of_the_app(out, scale, "Hottest lines in the app");
            }
        }
    }

    fn functions(&self, out: &mut Document, scale: &Scale<'_>) {
        let rows = top(self.profile, self.metric, self.limit);
        if rows.is_empty() && self.limit > 0 {
            return scale.say_there_is_nothing(out, "function");
        }
        let rows = rows.iter().map(|row| {
            let figures = [scale.cell(row.self_value), scale.cell(row.total_value)];
            [figures, name_and_place(row.function, row.function.line, self.base_folder)].concat()
        });
        let columns = [[scale.column("Self"), scale.column("Total")], named_columns("Function")].concat();
        out.table(&columns, &rows.collect::<Vec<_>>());
    }

    fn lines_of_the_app(&self, out: &mut Document, scale: &Scale<'_>, heading: &str) {
        let lines = app_lines(self.profile, self.metric).into_iter().take(self.limit.min(MOST_APP_LINES));
        let rows = lines.map(|(frame, value)| {
            let function = &self.profile.stacks.functions()[frame.function as usize];
            [&[scale.cell(value)][..], &name_and_place(function, frame.line, self.base_folder)].concat()
        });
        let columns = [&[Column::Right("With libraries".into())][..], &named_columns(heading)];
        out.table(&columns.concat(), &rows.collect::<Vec<_>>());
    }

    fn idle_note(&self, out: &mut Document, working: &Profile) {
        let Some(wall) = working.metric_index(Metric::WALL) else { return };
        let [all, kept] = [self.profile, working].map(|profile| profile.sides(wall, |_| true));
        let [before, after] =
            [all.before - kept.before, all.after - kept.after].map(|idle| amount(&working.metrics[wall], idle));
        let time = if working.is_difference() { format!("{before} before and {after} after") } else { after };
        let note = format!("Left out: the wall time of idle threads, {time}. --idle or `idle: true` counts it.");
        out.paragraph(&[Cell::words(note)]);
    }

    fn caveats(&self, out: &mut Document) {
        let stats = &self.profile.stats;
        stats.notes.iter().chain(stats.lost.keys()).for_each(|text| task::claim(2 * text_bytes(text)));
        if !stats.lost.is_empty() {
            let lost: Vec<_> = stats.lost.iter().map(|(reason, count)| format!("{count} {reason}")).collect();
            out.paragraph(&[Cell::words(format!("Lost: {}", lost.join(", ")))]);
        }
        stats.notes.iter().for_each(|note| out.paragraph(&[Cell::words(format!("Note: {note}"))]));
    }
}

fn name_and_place(function: &Function, line: Option<u32>, base_folder: Option<&str>) -> [Cell; 2] {
    task::claim(2 * function_bytes(function));
    let file = function.file.as_deref().map(|file| short_path(file, base_folder));
    let place = file.map(|file| line.map_or(file.into(), |line| format!("{file}:{line}")));
    let tone = if function.origin() == Origin::App { Tone::Strong } else { Tone::Code };
    [Cell(function.caption().into(), tone), Cell(place.unwrap_or_default(), Tone::Faint)]
}

/// For the cells of `name_and_place`.
fn named_columns(heading: &str) -> [Column; 2] {
    [Column::Left(heading.into()), Column::Left("File".into())]
}
