//! pprof's string table, in each direction. Index 0 is the empty string.

use crate::Interner;
use crate::format::ReadError;

pub struct StringsOut(Interner<String>);

impl StringsOut {
    pub fn new() -> Self {
        Self(Interner::from_iter([String::new()]))
    }

    pub fn index(&mut self, text: &str) -> i64 {
        self.0.get_index_of(text).unwrap_or_else(|| self.0.insert_full(text.into()).0) as i64
    }

    pub fn into_table(self) -> Vec<Vec<u8>> {
        self.0.into_iter().map(String::into_bytes).collect()
    }
}

pub struct StringsIn(Vec<String>);

impl StringsIn {
    pub fn new(table: Vec<Vec<u8>>) -> Self {
        let decode = |bytes| String::from_utf8(bytes).unwrap_or_else(|e| String::from_utf8_lossy(e.as_bytes()).into());
        Self(table.into_iter().map(decode).collect())
    }

    pub fn get(&self, index: i64) -> Result<&str, ReadError> {
        let text = usize::try_from(index).ok().and_then(|index| self.0.get(index));
        text.map(String::as_str).ok_or_else(|| ReadError::Corrupt(format!("string {index} is missing")))
    }
}
