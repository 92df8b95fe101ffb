//! The report for a terminal: totals by state, the top functions, then what was lost.

use std::fmt::{self, Display, Formatter};

use crate::model::{Function, Metric, Profile, State};
use crate::transform::top;

/// A longer name pushes its own location aside, not everyone's.
const NAME_COLUMN_LIMIT: usize = 56;

pub struct Report<'a> {
    pub profile: &'a Profile,
    pub metric: usize,
    pub limit: usize,
    /// Files under this folder are shown relative to it.
    pub base_folder: Option<&'a str>,
}

impl Display for Report<'_> {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        self.headline(out)?;
        self.states(out)?;
        self.functions(out)?;
        self.caveats(out)
    }
}

impl Report<'_> {
    fn headline(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let profile = self.profile;
        let mut parts = Vec::new();
        parts.extend(profile.window.duration_ns.map(|ns| duration(ns.into())));
        parts.extend(profile.metric_index(Metric::SAMPLES).map(|metric| plural(profile.total(metric), "sample")));
        let threads = profile.threads.iter().filter(|thread| thread.tid.is_some()).count();
        parts.extend((threads > 0).then(|| plural(threads as i128, "thread")));
        if let (Some(reached), Some(requested)) = (profile.stats.reached_hz, profile.stats.requested_hz) {
            parts.push(format!("{reached:.0} Hz reached of {requested:.0}"));
        }
        writeln!(out, "Profile{}{}", if parts.is_empty() { "" } else { ": " }, parts.join(", "))
    }

    fn states(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let profile = self.profile;
        let times: Vec<usize> = [Metric::WALL, Metric::CPU].iter().filter_map(|m| profile.metric_index(m)).collect();
        if times.is_empty() || profile.samples.iter().all(|sample| sample.key.state.is_none()) {
            return Ok(());
        }
        write!(out, "\n{:<9}", "State")?;
        for &metric in &times {
            write!(out, " {:>18}", profile.metrics[metric].name)?;
        }
        for state in State::ALL {
            let in_state = || profile.samples.iter().filter(move |sample| sample.key.state == Some(state));
            if in_state().next().is_some() {
                write!(out, "\n{:<9}", state.name())?;
                for &metric in &times {
                    let value = in_state().map(|sample| i128::from(sample.values[metric])).sum();
                    write!(out, " {}", amount(&profile.metrics[metric], value, profile.total(metric)))?;
                }
            }
        }
        writeln!(out)
    }

    fn functions(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let (metric, total) = (&self.profile.metrics[self.metric], self.profile.total(self.metric));
        let name = printable(&metric.name);
        let rows = top(self.profile, self.metric, self.limit);
        if rows.is_empty() {
            return writeln!(out, "\nNo function has any {name} to show.");
        }
        let names: Vec<String> = rows.iter().map(|row| printable(&row.function.name)).collect();
        let width = names.iter().map(|name| name.chars().count()).max().unwrap_or(0).min(NAME_COLUMN_LIMIT);
        writeln!(out, "\n{:>18} {:>18}  Function", format!("Self {name}"), format!("Total {name}"))?;
        for (row, name) in rows.iter().zip(names) {
            let (own, all) = (amount(metric, row.self_value, total), amount(metric, row.total_value, total));
            let line = format!("{own} {all}  {name:<width$}  {}", self.location(row.function));
            writeln!(out, "{}", line.trim_end())?;
        }
        Ok(())
    }

    fn location(&self, function: &Function) -> String {
        let Some(file) = function.file.as_deref() else { return String::new() };
        let relative = self.base_folder.and_then(|base| file.strip_prefix(base)?.strip_prefix('/'));
        let file = printable(relative.unwrap_or(file));
        function.line.map_or(file.clone(), |line| format!("{file}:{line}"))
    }

    fn caveats(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let stats = &self.profile.stats;
        if !stats.lost.is_empty() {
            let lost: Vec<_> = stats.lost.iter().map(|(reason, count)| format!("{count} {reason}")).collect();
            writeln!(out, "\nLost: {}", printable(&lost.join(", ")))?;
        }
        stats.notes.iter().try_for_each(|note| writeln!(out, "\nNote: {}", printable(note)))
    }
}

/// Names come from programs and files: a newline or an escape sequence in one must not act on the terminal.
fn printable(text: &str) -> String {
    text.chars().map(|c| if c.is_control() { c.escape_default().to_string() } else { c.to_string() }).collect()
}

fn plural(count: i128, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

fn amount(metric: &Metric, value: i128, total: i128) -> String {
    let share = if total == 0 { String::new() } else { format!("{:.1}%", 100.0 * value as f64 / total as f64) };
    let value = if metric.unit == Metric::NANOSECONDS { duration(value) } else { value.to_string() };
    format!("{value:>11} {share:>6}")
}

fn duration(ns: i128) -> String {
    match ns.unsigned_abs() {
        0 => "0".into(),
        1..1_000_000 => format!("{:.1} us", ns as f64 / 1e3),
        1_000_000..1_000_000_000 => format!("{:.1} ms", ns as f64 / 1e6),
        _ => format!("{:.2} s", ns as f64 / 1e9),
    }
}
