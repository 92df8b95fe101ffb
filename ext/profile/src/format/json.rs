//! JSON from a file as a tree of values, which takes many times the memory of its text.

use std::io::{self, BufReader, Read};

use serde_json::Value;

use crate::footprint::VALUE_BYTES;
use crate::task;

/// An Array or a Hash starts with room for this many.
pub const FIRST_CAPACITY: usize = 4;
/// What a member of a Hash takes besides its value: a key, a hash and an index.
const KEY_BYTES: usize = 64;

pub fn parse(text: &str) -> serde_json::Result<Value> {
    serde_json::from_reader(BufReader::new(ClaimingValues(text.as_bytes())))
}

/// Claims the memory of the values in each piece of text, before the parser sees that piece.
struct ClaimingValues<'a>(&'a [u8]);

impl Read for ClaimingValues<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.0.read(buffer)?;
        let bytes_for = |byte: &u8| match byte {
            b',' => VALUE_BYTES,
            b':' => KEY_BYTES,
            b'[' | b'{' => FIRST_CAPACITY * VALUE_BYTES,
            _ => 1,
        };
        task::claim(buffer[..count].iter().map(bytes_for).sum());
        Ok(count)
    }
}
