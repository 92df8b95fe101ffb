//! Numbers and names as people read them.

use crate::model::Metric;

/// Names come from programs and files: a newline or an escape sequence in one must not act on the terminal.
pub fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    text.chars().for_each(|c| if c.is_control() { shown.extend(c.escape_default()) } else { shown.push(c) });
    shown
}

pub fn plural(count: i128, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

pub fn duration(ns: i128) -> String {
    match ns.unsigned_abs() {
        0 => "0".into(),
        1..1_000_000 => format!("{:.1} us", ns as f64 / 1e3),
        1_000_000..1_000_000_000 => format!("{:.1} ms", ns as f64 / 1e6),
        _ => format!("{:.2} s", ns as f64 / 1e9),
    }
}

/// The same with three digits or so, for a sentence.
pub fn rounded(ns: i128) -> String {
    const MS: i128 = 1_000_000;
    if (100 * MS..999 * MS).contains(&ns) { format!("{} ms", (ns + MS / 2) / MS) } else { duration(ns) }
}

pub fn with_commas(count: u64) -> String {
    if count < 1000 { count.to_string() } else { format!("{},{:03}", with_commas(count / 1000), count % 1000) }
}

/// In the metric's unit.
pub fn amount(metric: &Metric, value: i128) -> String {
    if let Some(each_ns) = metric.nanoseconds_each() {
        return duration(value.saturating_mul(each_ns.into()));
    }
    if metric.unit != Metric::BYTES {
        return value.to_string();
    }
    let unit = [(1 << 30, "GiB"), (1 << 20, "MiB"), (1 << 10, "KiB")].into_iter().find(|unit| value.abs() >= unit.0);
    unit.map_or(format!("{value} B"), |(size, name)| format!("{:.1} {name}", value as f64 / size as f64))
}

/// Empty for a share of nothing.
pub fn percent(part: i128, whole: i128) -> String {
    if whole == 0 { String::new() } else { format!("{:.1}%", 100.0 * part as f64 / whole as f64) }
}
