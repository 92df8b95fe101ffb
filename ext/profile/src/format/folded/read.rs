//! Folded stacks, as editors and shells save them, to `Profile`.

use std::borrow::Cow;

use foldhash::HashMap;

use crate::format::ReadError;
use crate::format::limits::{check_depth, check_records, check_stacks};
use crate::model::{
    BASELINE_LABEL, Frame, FrameId, Function, LabelSetId, Metric, Profile, Sample, SampleKey, Samples, StackId, Thread,
    lossless_text,
};

const UTF16_MARKS: [[u8; 2]; 2] = [[0xff, 0xfe], [0xfe, 0xff]];
/// Where some count has a fraction, all are kept as whole thousandths.
const DECIMALS: usize = 3;
const ONE: i128 = 1000;

/// A protobuf message has control characters from its first bytes on.
pub fn is_text(bytes: &[u8]) -> bool {
    const ENOUGH: usize = 512;
    let is_printed = |byte: &u8| *byte >= b' ' || b"\t\n\r\x1a".contains(byte);
    let is_utf16 = UTF16_MARKS.iter().any(|mark| bytes.starts_with(mark));
    // A pprof file that is cut within its first field is a newline and a length.
    is_utf16 || (bytes.iter().take(ENOUGH).all(is_printed) && bytes.len() > 2)
}

/// Refuses other text by its first whole lines.
pub fn check_start(start: &[u8]) -> Result<(), ReadError> {
    let text = decode(start);
    rows(&text[..text.rfind(['\n', '\r']).unwrap_or(0)]).take(1).try_for_each(|row| row.map(drop))
}

pub fn read(bytes: &[u8]) -> Result<Profile, ReadError> {
    let text = decode(bytes);
    let layout = Layout::of(&text)?;
    let mut profile = layout.header();
    let baseline = layout.is_difference.then(|| profile.label_sets.intern(&[(BASELINE_LABEL.into(), "true".into())]));
    let mut frames = HashMap::<&str, FrameId>::default();
    for row in rows(&text) {
        let row = row?;
        let (names, before) = row.split_again().filter(|_| layout.is_difference).unwrap_or((row.names, 0));
        let mut stack = StackId::EMPTY;
        for (depth, name) in (1..).zip(names.split(';').map(str::trim).filter(|name| !name.is_empty())) {
            check_depth(depth)?;
            let frame = *frames.entry(name).or_insert_with(|| {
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

fn decode(bytes: &[u8]) -> Cow<'_, str> {
    let Some(order) = UTF16_MARKS.iter().position(|mark| bytes.starts_with(mark)) else { return lossless_text(bytes) };
    let units = bytes.chunks_exact(2).map(|pair| u16::from_le_bytes([pair[order], pair[1 - order]]));
    char::decode_utf16(units).map(|c| c.unwrap_or(char::REPLACEMENT_CHARACTER)).collect()
}

/// What only the whole file can tell.
struct Layout {
    has_fractions: bool,
    is_difference: bool,
}

impl Layout {
    fn of(text: &str) -> Result<Self, ReadError> {
        let (mut count, mut has_fractions, mut all_have_two) = (0, false, true);
        for row in rows(text) {
            let row = row?;
            count += 1;
            check_records(count)?;
            has_fractions |= row.thousandths % ONE != 0;
            all_have_two = all_have_two && row.split_again().is_some_and(|(_, before)| before % ONE == 0);
        }
        // One line alone is more likely a name that ends in a number.
        if count == 0 {
            Err(ReadError::Empty)
        } else {
            Ok(Self { has_fractions, is_difference: all_have_two && count > 1 })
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

/// Without blank lines and comments. A name may start with `#<`, as an anonymous class does.
fn rows(text: &str) -> impl Iterator<Item = Result<Row<'_>, ReadError>> {
    let mut is_first = true;
    let lines = text.lines().flat_map(|line| line.split('\r'));
    // Files that were joined with `cat` have a byte order mark each, and DOS ends a file with Ctrl-Z.
    let lines = lines
        .map(|line| line.trim_start_matches('\u{feff}').trim_end_matches(|c: char| c.is_whitespace() || c == '\x1a'));
    let is_comment = |line: &str| {
        line.starts_with('#') && !line.starts_with("#<") && (line.starts_with("# ") || split_count(line).is_none())
    };
    (1..).zip(lines).filter(move |(_, line)| !line.is_empty() && !is_comment(line)).map(move |(number, line)| {
        let is_first = std::mem::replace(&mut is_first, false);
        let (names, thousandths) = split_count(line).ok_or(if is_first {
            ReadError::OtherText(number)
        } else {
            ReadError::NoCount(number)
        })?;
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
