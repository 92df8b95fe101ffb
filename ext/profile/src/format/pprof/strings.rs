//! pprof's string table, in each direction. Index 0 is the empty string.

use std::cell::Cell;

use crate::Interner;
use crate::format::{MAX_BYTES, ReadError};
use crate::model::lossless_text;
use crate::task;

pub struct StringsOut(Interner<String>);

impl StringsOut {
    pub fn new() -> Self {
        Self(Interner::from_iter([String::new()]))
    }

    pub fn index(&mut self, text: &str) -> i64 {
        task::step(1 + text.len() / 8);
        self.0.get_index_of(text).unwrap_or_else(|| {
            // It is held in the table, and again in the encoded message.
            task::claim(2 * (size_of::<String>() + task::BLOCK_BYTES + text.len()));
            self.0.insert_full(text.into()).0
        }) as i64
    }

    pub fn into_table(self) -> Vec<Vec<u8>> {
        self.0.into_iter().map(String::into_bytes).collect()
    }
}

pub struct StringsIn {
    table: Vec<String>,
    /// Two bytes name a string of any length, and each use is a copy.
    bytes_left: Cell<usize>,
}

impl StringsIn {
    pub fn new(table: Vec<Vec<u8>>, message_bytes: usize) -> Self {
        const COPIES: usize = 256;
        const AT_LEAST: usize = 64 << 20;
        let decode = |bytes| String::from_utf8(bytes).unwrap_or_else(|e| lossless_text(e.as_bytes()).into());
        let bytes_left = message_bytes.saturating_mul(COPIES).clamp(AT_LEAST, MAX_BYTES).into();
        Self { table: table.into_iter().map(decode).collect(), bytes_left }
    }

    pub fn get(&self, index: i64) -> Result<&str, ReadError> {
        let text = usize::try_from(index).ok().and_then(|index| self.table.get(index));
        let text = text.ok_or_else(|| ReadError::Corrupt(format!("string {index} is missing")))?;
        let left = self.bytes_left.get().checked_sub(text.len());
        self.bytes_left.set(left.ok_or(ReadError::TooLarge("text, which is 256 times its size and at most 1 GiB"))?);
        task::step(text.len() / 8);
        Ok(text)
    }

    /// For text that the profile keeps.
    pub fn copy(&self, index: i64) -> Result<String, ReadError> {
        let text = self.get(index)?;
        task::claim(size_of::<String>() + task::BLOCK_BYTES + text.len());
        Ok(text.into())
    }
}
