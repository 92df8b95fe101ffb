//! Writes the few kinds of value that a result has, in Ruby's Marshal format 4.8.

use serde_json::Value;

use crate::Interner;

pub struct Marshal {
    pub bytes: Vec<u8>,
    symbols: Interner<String>,
}

impl Marshal {
    pub fn new() -> Self {
        Self { bytes: vec![4, 8], symbols: Interner::default() }
    }

    pub fn nil(&mut self) -> &mut Self {
        self.bytes.push(b'0');
        self
    }

    pub fn integer(&mut self, value: i64) -> &mut Self {
        if (-(1 << 30)..1 << 30).contains(&value) {
            return self.head(b'i', value);
        }
        let words = (64 - value.unsigned_abs().leading_zeros()).div_ceil(16);
        self.bytes.push(b'l');
        self.head(if value < 0 { b'-' } else { b'+' }, words.into());
        self.bytes.extend(&value.unsigned_abs().to_le_bytes()[..2 * words as usize]);
        self
    }

    pub fn float(&mut self, value: f64) -> &mut Self {
        self.counted(b'f', &value.to_string())
    }

    pub fn text(&mut self, text: &str) -> &mut Self {
        self.in_utf8(b'"', text)
    }

    pub fn symbol(&mut self, name: &str) -> &mut Self {
        if let Some(index) = self.symbols.get_index_of(name) {
            return self.head(b';', index as i64);
        }
        self.symbols.insert(name.into());
        if name.is_ascii() { self.counted(b':', name) } else { self.in_utf8(b':', name) }
    }

    /// The elements follow.
    pub fn array(&mut self, length: usize) -> &mut Self {
        self.head(b'[', length as i64)
    }

    /// The keys and values follow, in turn.
    pub fn hash(&mut self, length: usize) -> &mut Self {
        self.head(b'{', length as i64)
    }

    /// Keys become Symbols.
    pub fn json(&mut self, value: &Value) {
        match value {
            Value::Null => _ = self.nil(),
            Value::Bool(flag) => self.bytes.push(if *flag { b'T' } else { b'F' }),
            Value::Number(number) => match number.as_i64() {
                Some(integer) => _ = self.integer(integer),
                None => _ = self.float(number.as_f64().unwrap_or_default()),
            },
            Value::String(text) => _ = self.text(text),
            Value::Array(elements) => {
                self.array(elements.len());
                elements.iter().for_each(|element| self.json(element));
            }
            Value::Object(members) => {
                self.hash(members.len());
                members.iter().for_each(|(name, member)| self.symbol(name).json(member));
            }
        }
    }

    fn in_utf8(&mut self, kind: u8, text: &str) -> &mut Self {
        self.bytes.push(b'I');
        self.counted(kind, text).number(1);
        self.symbol("E").bytes.push(b'T');
        self
    }

    fn counted(&mut self, kind: u8, text: &str) -> &mut Self {
        self.head(kind, text.len() as i64).bytes.extend(text.as_bytes());
        self
    }

    fn head(&mut self, kind: u8, number: i64) -> &mut Self {
        self.bytes.push(kind);
        self.number(number);
        self
    }

    /// Small numbers take one byte; others a count of bytes, which is negative if they are.
    fn number(&mut self, number: i64) {
        if (-123..123).contains(&number) {
            return self.bytes.push((number + 5 * number.signum()) as u8);
        }
        let length = (64 - (if number < 0 { !number } else { number }).leading_zeros()).div_ceil(8);
        self.bytes.push((i64::from(length) * number.signum()) as u8);
        self.bytes.extend(&number.to_le_bytes()[..length as usize]);
    }
}
