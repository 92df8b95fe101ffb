//! Reads Ruby's Marshal format as plain data. An instance of any other class is refused, so no file can run code.

use serde_json::{Map, Value};

use crate::footprint::VALUE_BYTES;
use crate::format::ReadError;
use crate::format::json::FIRST_CAPACITY;
use crate::format::limits::check_values;
use crate::model::lossless_text;
use crate::task;

const MAX_DEPTH: usize = 64;
/// A link stands for a copy of something earlier. Copies may add up to this many times the file's size.
const MOST_GROWTH: usize = 32;

/// Symbols and hash keys become strings.
pub fn parse(file: &[u8]) -> Result<Value, ReadError> {
    let allowance = file.len().saturating_mul(MOST_GROWTH).saturating_add(1 << 20);
    let (symbols, objects) = (Vec::new(), Vec::new());
    let mut parser = Parser { file, at: file.len().min(2), symbols, objects, is_copying: false, allowance, values: 0 };
    let value = parser.value(0)?;
    // `print_dump` ends with a newline.
    if file[parser.at..].trim_ascii().is_empty() { Ok(value) } else { Err(corrupt("more follows the dump's end")) }
}

struct Parser<'a> {
    file: &'a [u8],
    at: usize,
    /// Where each starts. A link is followed by reading that place again.
    symbols: Vec<usize>,
    objects: Vec<usize>,
    is_copying: bool,
    allowance: usize,
    values: usize,
}

fn corrupt(cause: &str) -> ReadError {
    ReadError::Corrupt(cause.into())
}

impl<'a> Parser<'a> {
    fn value(&mut self, depth: usize) -> Result<Value, ReadError> {
        if depth > MAX_DEPTH {
            return Err(ReadError::TooLarge("64 levels of nesting"));
        }
        self.values += 1;
        check_values(self.values)?;
        self.charge(VALUE_BYTES)?;
        let (start, kind) = (self.at, self.take(1)?[0]);
        task::claim(if matches!(kind, b'[' | b'{' | b'}') {
            (1 + FIRST_CAPACITY) * VALUE_BYTES
        } else {
            VALUE_BYTES + 8
        });
        match kind {
            _ if self.is_copying => {}
            b':' => self.symbols.push(start),
            b'"' | b'f' | b'l' | b'[' | b'{' | b'}' => self.objects.push(start),
            _ => {}
        }
        Ok(match kind {
            b'0' => Value::Null,
            b'T' | b'F' => (kind == b'T').into(),
            b'i' => self.number()?.into(),
            b'l' => self.big_number()?,
            b'f' => self.text()?.parse::<f64>().map_or(Value::Null, Value::from),
            b'"' | b':' => self.text()?.into(),
            b';' | b'@' => self.copy(kind, depth)?,
            b'[' => (0..self.length()?).map(|_| self.value(depth + 1)).collect::<Result<_, _>>()?,
            b'{' => self.members(depth)?.into(),
            // What follows the members is the Hash's default.
            b'}' => (self.members(depth)?, self.value(depth + 1)?).0.into(),
            // What follows the value is its encoding.
            b'I' => (self.value(depth + 1)?, self.members(depth)?).0,
            b'c' | b'm' | b'M' => return Err(ReadError::NotPlain(named(&self.text()?))),
            b'/' => return Err(ReadError::NotPlain("Regexp".into())),
            b'o' | b'u' | b'U' | b'S' | b'C' | b'e' | b'd' => {
                return Err(ReadError::NotPlain(named(self.value(depth + 1)?.as_str().unwrap_or_default())));
            }
            _ => return Err(corrupt(&format!("byte {start} starts no Marshal value"))),
        })
    }

    fn members(&mut self, depth: usize) -> Result<Map<String, Value>, ReadError> {
        let mut members = Map::new();
        for _ in 0..self.length()? {
            let name = match self.value(depth + 1)? {
                Value::String(name) => name,
                Value::Array(_) | Value::Object(_) => return Err(corrupt("a key is an Array or a Hash")),
                other => other.to_string(),
            };
            task::step(name.len() / 8);
            members.insert(name, self.value(depth + 1)?);
        }
        Ok(members)
    }

    fn copy(&mut self, kind: u8, depth: usize) -> Result<Value, ReadError> {
        let index = self.length()?;
        let start = if kind == b';' { self.symbols.get(index) } else { self.objects.get(index) };
        let outer = (self.at, self.is_copying);
        (self.at, self.is_copying) = (*start.ok_or_else(|| corrupt("a link leads nowhere"))?, true);
        let value = self.value(depth + 1);
        (self.at, self.is_copying) = outer;
        value
    }

    fn charge(&mut self, bytes: usize) -> Result<(), ReadError> {
        let left = self.allowance.checked_sub(if self.is_copying { bytes } else { 0 });
        self.allowance = left.ok_or(ReadError::TooLarge("32 times its size, once its links are followed"))?;
        Ok(())
    }

    fn take(&mut self, count: usize) -> Result<&'a [u8], ReadError> {
        let bytes = self.file[self.at..].get(..count).ok_or(ReadError::Truncated)?;
        self.at += count;
        self.charge(count).map(|()| bytes)
    }

    fn text(&mut self) -> Result<String, ReadError> {
        let length = self.length()?;
        let bytes = self.take(length)?;
        task::claim(task::BLOCK_BYTES + bytes.len());
        Ok(lossless_text(bytes).into())
    }

    fn length(&mut self) -> Result<usize, ReadError> {
        usize::try_from(self.number()?).map_err(|_| corrupt("a length is negative"))
    }

    fn number(&mut self) -> Result<i64, ReadError> {
        let first = i64::from(self.take(1)?[0] as i8);
        if first == 0 || first.abs() > 4 {
            return Ok(first - 5 * first.signum());
        }
        let (mut bytes, given) = ([if first < 0 { 0xff } else { 0 }; 8], self.take(first.unsigned_abs() as usize)?);
        bytes[..given.len()].copy_from_slice(given);
        Ok(i64::from_le_bytes(bytes))
    }

    fn big_number(&mut self) -> Result<Value, ReadError> {
        let sign = if self.take(1)? == b"-" { -1 } else { 1 };
        let words = self.length()?;
        let digits = self.take(words.saturating_mul(2))?.iter().rev();
        let exact = digits.clone().try_fold(0i64, |sum, &byte| sum.checked_mul(256)?.checked_add(byte.into()));
        let rounded = || f64::from(sign) * digits.fold(0.0, |sum, &byte| sum * 256.0 + f64::from(byte));
        Ok(exact.map_or_else(|| rounded().into(), |size| (i64::from(sign) * size).into()))
    }
}

/// A class's name from a file, fit for a terminal.
fn named(class: &str) -> String {
    class.escape_debug().take(80).collect()
}
