//! Folded stacks, as editors and shells save them, to `Profile`.

use foldhash::HashMap;

use crate::format::ReadError;
use crate::format::limits::{check_depth, check_records, check_stacks};
use crate::model::{
    BASELINE_LABEL, Frame, FrameId, Function, LabelSetId, Metric, Profile, Sample, SampleKey, Samples, StackId, Thread,
    lossless_text,
};
use crate::task;
use crate::wording::plural;

/// As many lines as a tool may print around its stacks.
const BANNER_LINES: usize = 20;
/// Where some count has a fraction, all are kept as whole thousandths.
const DECIMALS: usize = 3;
const ONE: i128 = 1000;

/// A protobuf message has control characters from its first bytes on.
pub fn is_text(bytes: &[u8]) -> bool {
    const ENOUGH: usize = 512;
    let is_printed = |byte: &u8| *byte >= b' ' || b"\t\n\r\x1a\x1b".contains(byte);
    // A pprof file that is cut within its first field is a newline and a length.
    bytes.iter().take(ENOUGH).all(is_printed) && bytes.len() > 2
}

/// Refuses other text if none of its first lines is a stack.
pub fn check_start(start: &[u8]) -> Result<(), ReadError> {
    let text = lossless_text(start);
    let strays: Option<Vec<Stray<'_>>> = rows(&text).map(Result::err).collect();
    let strays = strays.filter(|strays| strays.len() > BANNER_LINES);
    strays.map_or(Ok(()), |strays| Err(ReadError::OtherText(strays[0].number)))
}

pub fn read(bytes: &[u8]) -> Result<Profile, ReadError> {
    let text = lossless_text(bytes);
    let layout = Layout::of(&text)?;
    let mut profile = layout.header();
    let baseline = layout.is_difference.then(|| profile.label_sets.intern(&[(BASELINE_LABEL.into(), "true".into())]));
    let mut frames = HashMap::<&str, FrameId>::default();
    for row in rows(&text).flatten() {
        let (names, before) = row.split_again().filter(|_| layout.is_difference).unwrap_or((row.names, 0));
        let mut stack = StackId::EMPTY;
        for (depth, name) in (1..).zip(names.split(';').map(str::trim).filter(|name| !name.is_empty())) {
            check_depth(depth)?;
            task::step_at(depth);
            let frame = *frames.entry(name).or_insert_with(|| {
                task::claim(2 * size_of::<(&str, FrameId)>() + name.len());
                let function = profile.stacks.intern_named(&Function::synthetic(name));
                profile.stacks.intern_frame(Frame::new(function, None))
            });
            stack = profile.stacks.push(stack, frame);
        }
        check_stacks(&profile.stacks)?;
        check_records(frames.len())?;
        for (labels, thousandths) in
            baseline.map(|labels| (labels, -before)).into_iter().chain([(LabelSetId::EMPTY, row.thousandths)])
        {
            let value = i64::try_from(if layout.has_fractions { thousandths } else { thousandths / ONE });
            let value =
                value.map_err(|_| ReadError::Corrupt(format!("the count on line {} is too large", row.number)))?;
            let key = SampleKey { stack, thread: 0, labels, state: None };
            profile.samples.push(Sample { key, time_ns: None, values: &[value] });
        }
    }
    Ok(profile)
}

/// What only the whole file can tell.
struct Layout {
    has_fractions: bool,
    is_difference: bool,
    strays: usize,
    first_stray: Option<usize>,
}

impl Layout {
    fn of(text: &str) -> Result<Self, ReadError> {
        let mut layout = Self { has_fractions: false, is_difference: true, strays: 0, first_stray: None };
        let (mut count, mut has_calls, mut cut_line) = (0, false, None);
        for row in rows(text) {
            check_records(count + layout.strays + 1)?;
            match row {
                Ok(row) => {
                    (count, cut_line) = (count + 1, None);
                    has_calls = has_calls || row.names.contains(';');
                    layout.has_fractions |= row.thousandths % ONE != 0;
                    layout.is_difference =
                        layout.is_difference && row.split_again().is_some_and(|(_, before)| before % ONE == 0);
                }
                Err(stray) => {
                    stray.check_count()?;
                    layout.strays += 1;
                    layout.first_stray.get_or_insert(stray.number);
                    cut_line = (stray.text.contains(';') && text.ends_with(stray.text)).then_some(stray.number);
                }
            }
        }
        // Any text has a line or two that end in a number.
        let is_folded = count > layout.strays || (has_calls && layout.strays <= BANNER_LINES);
        match (is_folded, cut_line) {
            (false, _) => Err(layout.first_stray.map_or(ReadError::Empty, ReadError::OtherText)),
            (true, Some(number)) => Err(ReadError::NoCount(number)),
            // One line alone is more likely a name that ends in a number.
            (true, None) => Ok(Self { is_difference: layout.is_difference && count > 1, ..layout }),
        }
    }

    fn header(&self) -> Profile {
        let name = if self.has_fractions { "thousandths" } else { Metric::SAMPLES };
        let (metrics, threads) = (vec![Metric::new(name, Metric::COUNT)], vec![Thread::default()]);
        let mut profile = Profile { metrics, threads, samples: Samples::new(1), ..Profile::default() };
        let notes = [
            (self.has_fractions, "Some counts have a fraction, so all are given in thousandths."),
            (self.is_difference, "Every line ends in two numbers, which are taken as before and after."),
        ];
        profile.stats.notes.extend(notes.into_iter().filter(|note| note.0).map(|note| note.1.into()));
        profile.stats.notes.extend(self.first_stray.map(|first| {
            format!(
                "Skipped {} without a count at the end, first at line {first}.",
                plural(self.strays as i128, "line")
            )
        }));
        profile
    }
}

struct Row<'a> {
    number: usize,
    names: &'a str,
    thousandths: i128,
}

impl<'a> Row<'a> {
    fn split_again(&self) -> Option<(&'a str, i128)> {
        split_count(self.names)
    }
}

/// A line that does not end in a count.
struct Stray<'a> {
    number: usize,
    text: &'a str,
}

impl Stray<'_> {
    /// A stack that ends in `1,234` is among the heaviest, so the rest would mislead without it.
    fn check_count(&self) -> Result<(), ReadError> {
        const LONGEST_COUNT: usize = 40;
        let is_number = |word: &str| {
            word.len() <= LONGEST_COUNT
                && word.starts_with(|c: char| c.is_ascii_digit())
                && word.chars().all(|c| c.is_ascii_digit() || ",.'_eE+-".contains(c))
        };
        match self.text.rsplit_once(char::is_whitespace) {
            Some((names, last)) if is_number(last) && names.contains(';') => {
                Err(ReadError::OddCount(self.number, last.into()))
            }
            _ => Ok(()),
        }
    }
}

/// Without blank lines and comments. A name may start with `#<`, as an anonymous class does.
fn rows(text: &str) -> impl Iterator<Item = Result<Row<'_>, Stray<'_>>> {
    let lines = text.lines().flat_map(|line| line.split('\r')).inspect(|line| task::step(1 + line.len() / 8));
    // Files that were joined with `cat` have a byte order mark each, and DOS ends a file with Ctrl-Z.
    let lines = lines
        .map(|line| line.trim_start_matches('\u{feff}').trim_end_matches(|c: char| c.is_whitespace() || c == '\x1a'));
    let is_comment = |line: &str| {
        line.starts_with('#') && !line.starts_with("#<") && (line.starts_with("# ") || split_count(line).is_none())
    };
    (1..).zip(lines).filter(move |(_, line)| !line.is_empty() && !is_comment(line)).map(move |(number, line)| {
        let (names, thousandths) = split_count(line).ok_or(Stray { number, text: line })?;
        Ok(Row { number, names, thousandths })
    })
}

fn split_count(line: &str) -> Option<(&str, i128)> {
    let (names, count) = line.rsplit_once(char::is_whitespace)?;
    let (sign, digits) = count.strip_prefix('-').map_or((1, count), |digits| (-1, digits));
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    if whole.is_empty() || !whole.bytes().chain(fraction.bytes()).all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    let decimals = fraction.bytes().chain(std::iter::repeat(b'0')).take(DECIMALS);
    let size = whole
        .bytes()
        .chain(decimals)
        .fold(0i128, |sum, digit| sum.saturating_mul(10).saturating_add((digit - b'0').into()));
    Some((names.trim_end(), sign * size))
}
