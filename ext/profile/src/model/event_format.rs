//! The kernel's description of a trace event, and events to and from their bytes.

use std::borrow::Cow;
use std::fmt::Write;

use super::{LabelSet, lossless_text};

/// What fits in a page of 4 KiB, after its header and the event's.
pub const MAX_EVENT_BYTES: usize = 4072;
/// The type, flags and thread that begin every event.
pub const COMMON_BYTES: usize = 8;
/// A span has these attributes of its own, so fields of these names get an underscore.
const TAKEN_NAMES: [&str; 2] = ["name", "cpu"];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct EventFormat {
    system: String,
    text: String,
    name: String,
    id: u16,
    fields: Vec<Field>,
    fixed_bytes: usize,
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct Field {
    attribute: String,
    offset: usize,
    size: usize,
    content: Content,
    place: Place,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Content {
    Signed,
    Unsigned,
    Pointer,
    Text,
    Bytes,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Place {
    Inline,
    /// The field holds `length << 16 | offset`, from the start of the event.
    FromStart,
    /// The same, from the end of the field.
    FromField,
}

#[derive(Clone, Debug)]
pub enum FieldValue<'a> {
    Number(i64),
    Bytes(Cow<'a, [u8]>),
}

impl<'a> From<&'a str> for FieldValue<'a> {
    fn from(text: &'a str) -> Self {
        Self::Bytes(text.as_bytes().into())
    }
}

impl EventFormat {
    /// `text` is a `format` file of tracefs.
    pub fn parse(system: &str, text: &str) -> Option<Self> {
        let after = |label| text.lines().find_map(|line| line.strip_prefix(label)).map(str::trim);
        let declared = text.lines().filter_map(|line| line.trim_start().strip_prefix("field:"));
        let mut fields: Vec<Field> = declared.map(Field::parse).collect::<Option<_>>()?;
        fields.retain(|field| field.offset >= COMMON_BYTES);
        let fixed_bytes = fields.iter().map(|field| field.offset + field.size).max().unwrap_or(COMMON_BYTES);
        let (name, id) = (after("name:")?.into(), after("ID:")?.parse().ok()?);
        let fits = fixed_bytes + fields.len() <= MAX_EVENT_BYTES && !system.contains('\0');
        fits.then(|| Self { system: system.into(), text: text.into(), name, id, fields, fixed_bytes })
    }

    pub fn system(&self) -> &str {
        &self.system
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn id(&self) -> u16 {
        self.id
    }

    /// Such as `block:block_rq_issue`.
    pub fn full_name(&self) -> String {
        format!("{}:{}", self.system, self.name)
    }

    pub fn with_id(&self, id: u16) -> Self {
        let renumber = |line: &str| if line.starts_with("ID:") { format!("ID: {id}\n") } else { format!("{line}\n") };
        Self { id, text: self.text.lines().map(renumber).collect(), ..self.clone() }
    }

    /// Each field as text, from which `values_in` gets it back.
    pub fn decode(&self, event: &[u8]) -> LabelSet {
        self.fields.iter().filter_map(|field| Some((field.attribute.clone(), field.decode(event)?))).collect()
    }

    pub fn values_in<'a>(&'a self, attributes: &'a [(String, String)]) -> impl Iterator<Item = FieldValue<'a>> {
        self.fields.iter().map(|field| {
            field.value_of(attributes.iter().find(|(name, _)| *name == field.attribute).map_or("", |(_, text)| text))
        })
    }

    /// Replaces `event`. There is a value for each field; strings are cut to keep within `MAX_EVENT_BYTES`.
    pub fn encode<'a>(&self, tid: u32, values: impl IntoIterator<Item = FieldValue<'a>>, event: &mut Vec<u8>) {
        event.clear();
        event.resize(self.fixed_bytes, 0);
        event[..2].copy_from_slice(&self.id.to_le_bytes());
        event[4..COMMON_BYTES].copy_from_slice(&tid.to_le_bytes());
        self.fill(values, event);
    }

    /// Sets the first fields. Numbers may be set again in an event that has been encoded.
    pub fn fill<'a>(&self, values: impl IntoIterator<Item = FieldValue<'a>>, event: &mut Vec<u8>) {
        for (index, (field, value)) in self.fields.iter().zip(values).enumerate() {
            let limit = MAX_EVENT_BYTES - (self.fields.len() - index - 1);
            field.encode(&value, event, limit);
        }
    }
}

impl Field {
    /// From `unsigned int size; offset:8; size:4; signed:0;`.
    fn parse(line: &str) -> Option<Self> {
        let (declaration, layout) = line.split_once(';')?;
        let number = |label| layout.split(';').find_map(|part| part.trim().strip_prefix(label)?.parse::<u16>().ok());
        let (offset, size) = (number("offset:")?.into(), usize::from(number("size:")?));
        let place = match declaration.split(' ').next() {
            Some("__data_loc") if size == 4 => Place::FromStart,
            Some("__rel_loc") if size == 4 => Place::FromField,
            _ => Place::Inline,
        };
        let is_array = place != Place::Inline || declaration.contains('[');
        let head = if place == Place::Inline { declaration.split('[').next()? } else { declaration };
        let (kind, name) = head.trim().rsplit_once([' ', '*'])?;
        let content = if is_array || !matches!(size, 1 | 2 | 4 | 8) {
            let is_text = kind.contains("char") && !kind.contains("unsigned") && !head.contains('*');
            if is_text { Content::Text } else { Content::Bytes }
        } else if head.contains('*') {
            Content::Pointer
        } else if number("signed:") == Some(1) {
            Content::Signed
        } else {
            Content::Unsigned
        };
        let attribute = if TAKEN_NAMES.contains(&name) { format!("{name}_") } else { name.into() };
        Some(Self { attribute, offset, size, content, place })
    }

    fn base(&self) -> usize {
        if self.place == Place::FromField { self.offset + self.size } else { 0 }
    }

    fn decode(&self, event: &[u8]) -> Option<String> {
        let mut bytes = event.get(self.offset..self.offset + self.size)?;
        let number = bytes.iter().rev().fold(0u64, |number, &byte| number << 8 | u64::from(byte));
        if self.place != Place::Inline {
            bytes = event.get(self.base() + (number & 0xffff) as usize..)?.get(..(number >> 16) as usize)?;
        }
        Some(match self.content {
            Content::Signed => ((number << (64 - 8 * self.size)) as i64 >> (64 - 8 * self.size)).to_string(),
            Content::Unsigned => number.to_string(),
            Content::Pointer => format!("{number:#x}"),
            Content::Text => lossless_text(bytes.split(|&byte| byte == 0).next()?).into(),
            Content::Bytes => bytes.iter().fold(String::new(), |mut hex, byte| {
                _ = write!(hex, "{byte:02x}");
                hex
            }),
        })
    }

    fn value_of<'a>(&self, text: &'a str) -> FieldValue<'a> {
        let hex = |digits: &str| u64::from_str_radix(digits, 16).unwrap_or(0);
        match self.content {
            Content::Signed | Content::Unsigned => FieldValue::Number(text.parse::<i128>().unwrap_or(0) as i64),
            Content::Pointer => FieldValue::Number(hex(text.trim_start_matches("0x")) as i64),
            Content::Text => text.into(),
            Content::Bytes => FieldValue::Bytes(
                (0..text.len() / 2).map(|at| text.get(2 * at..2 * at + 2).map_or(0, hex) as u8).collect(),
            ),
        }
    }

    fn encode(&self, value: &FieldValue<'_>, event: &mut Vec<u8>, limit: usize) {
        let terminator = usize::from(self.content == Content::Text);
        let mut number = [0; 8];
        let inline: &[u8] = match value {
            FieldValue::Number(value) => {
                number = value.to_le_bytes();
                &number
            }
            FieldValue::Bytes(bytes) if self.place == Place::Inline => {
                self.cut(bytes, self.size.saturating_sub(terminator))
            }
            FieldValue::Bytes(bytes) => {
                let start = event.len();
                event.extend_from_slice(self.cut(bytes, limit.saturating_sub(start + terminator)));
                event.resize(event.len() + terminator, 0);
                number[..4]
                    .copy_from_slice(&(((event.len() - start) << 16 | (start - self.base())) as u32).to_le_bytes());
                &number
            }
        };
        let length = inline.len().min(self.size);
        event[self.offset..self.offset + length].copy_from_slice(&inline[..length]);
    }

    /// Never within a character.
    fn cut<'a>(&self, bytes: &'a [u8], room: usize) -> &'a [u8] {
        let splits =
            |&end: &usize| self.content == Content::Text && bytes.get(end).is_some_and(|byte| byte & 0xc0 == 0x80);
        &bytes[..(0..=room.min(bytes.len())).rev().find(|end| !splits(end)).unwrap_or(0)]
    }
}
