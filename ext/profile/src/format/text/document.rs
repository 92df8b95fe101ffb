//! Paragraphs and tables, laid out for a terminal or as Markdown.

use crate::task;
use crate::wording::printable;

/// A longer cell pushes its own row aside, not everyone's.
const WIDEST_COLUMN: usize = 56;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Style {
    Plain,
    Color,
    Markdown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tone {
    /// Our own words.
    Normal,
    /// A program's words.
    Code,
    /// The app's own code.
    Strong,
    Faint,
    Rise,
    Fall,
}

#[derive(Clone, Debug)]
pub struct Cell(pub String, pub Tone);

impl Cell {
    pub fn words(text: impl Into<String>) -> Self {
        Self(text.into(), Tone::Normal)
    }
}

#[derive(Clone, Debug)]
pub enum Column {
    Left(String),
    Right(String),
}

pub struct Document {
    style: Style,
    text: String,
}

impl Document {
    pub fn new(style: Style) -> Self {
        Self { style, text: String::new() }
    }

    pub fn finish(self) -> String {
        self.text
    }

    pub fn paragraph(&mut self, cells: &[Cell]) {
        let line: String = cells.iter().map(|cell| self.styled(cell)).collect();
        self.push_block([line]);
    }

    /// Each item is a sentence, and a second one under it. A list without items is left out.
    pub fn numbered<'a>(&mut self, items: impl Iterator<Item = (&'a str, &'a str)>) {
        let (tone, line_break) = if self.style == Style::Markdown { (Tone::Normal, "\\") } else { (Tone::Strong, "") };
        let lines = (1..).zip(items).flat_map(|(number, (first, second))| {
            let (first, second) = (self.styled(&Cell(first.into(), tone)), self.styled(&Cell::words(second)));
            [format!("{number}. {first}{line_break}"), format!("   {second}")]
        });
        let lines: Vec<String> = lines.collect();
        if !lines.is_empty() {
            self.push_block(lines);
        }
    }

    /// A table without rows is left out.
    pub fn table(&mut self, columns: &[Column], rows: &[Vec<Cell>]) {
        if !rows.is_empty() {
            let lines =
                if self.style == Style::Markdown { self.piped(columns, rows) } else { self.aligned(columns, rows) };
            self.push_block(lines);
        }
    }

    fn push_block(&mut self, lines: impl IntoIterator<Item = String>) {
        if !self.text.is_empty() {
            self.text.push('\n');
        }
        lines.into_iter().for_each(|line| self.text.extend([line.trim_end(), "\n"]));
    }

    fn aligned(&self, columns: &[Column], rows: &[Vec<Cell>]) -> Vec<String> {
        let heading = headings(columns, Tone::Faint);
        let all = || std::iter::once(&heading).chain(rows);
        let width_of = |cell: &Cell| printable(&cell.0).chars().count();
        let widest = |column: usize| all().map(|row| width_of(&row[column])).max().unwrap_or(0).min(WIDEST_COLUMN);
        let widths: Vec<usize> = (0..columns.len()).map(widest).collect();
        let padded = |((cell, column), width): ((&Cell, &Column), &usize)| {
            let (text, padding) = (self.styled(cell), " ".repeat(width.saturating_sub(width_of(cell))));
            if matches!(column, Column::Left(_)) { text + &padding } else { padding + &text }
        };
        all().map(|row| row.iter().zip(columns).zip(&widths).map(padded).collect::<Vec<_>>().join("  ")).collect()
    }

    fn piped(&self, columns: &[Column], rows: &[Vec<Cell>]) -> Vec<String> {
        let line = |cells: Vec<String>| format!("| {} |", cells.join(" | "));
        let row = |cells: &Vec<Cell>| line(cells.iter().map(|cell| self.styled(cell).replace('|', "\\|")).collect());
        let rule = columns.iter().map(|column| if matches!(column, Column::Left(_)) { "---" } else { "--:" }.into());
        [row(&headings(columns, Tone::Normal)), line(rule.collect())].into_iter().chain(rows.iter().map(row)).collect()
    }

    fn styled(&self, Cell(text, tone): &Cell) -> String {
        task::step(8 + text.len() / 8);
        let text = printable(text);
        let code = match (self.style, tone) {
            _ if text.trim().is_empty() => return text,
            (Style::Markdown, Tone::Code | Tone::Strong | Tone::Faint) => return code_span(text.trim()),
            (Style::Markdown, _) => return escaped(&text),
            (Style::Plain, _) | (_, Tone::Normal | Tone::Code) => return text,
            (_, Tone::Strong) => 1,
            (_, Tone::Faint) => 2,
            (_, Tone::Rise) => 31,
            (_, Tone::Fall) => 34,
        };
        format!("\x1b[{code}m{text}\x1b[0m")
    }
}

fn headings(columns: &[Column], tone: Tone) -> Vec<Cell> {
    columns.iter().map(|(Column::Left(name) | Column::Right(name))| Cell(name.clone(), tone)).collect()
}

/// Inside more backticks than it holds in a row, nothing is markup.
fn code_span(text: &str) -> String {
    let longest_run = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let (fence, space) = ("`".repeat(longest_run + 1), if longest_run > 0 { " " } else { "" });
    format!("{fence}{space}{text}{space}{fence}")
}

fn escaped(text: &str) -> String {
    let mut shown = String::new();
    for c in text.chars() {
        match c {
            '\\' | '`' | '*' | '[' | ']' | '<' | '&' | '~' | '@' | '#' => shown.extend(['\\', c]),
            '_' if !shown.ends_with(char::is_alphanumeric) => shown.push_str("\\_"),
            _ => shown.push(c),
        }
    }
    shown
}
