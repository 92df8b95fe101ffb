//! A profile's text is UTF-8, whatever it was made from.

use crate::task;
use std::borrow::Cow;
use std::fmt::Write;

/// A byte that means nothing is kept, as `\xNN`, so that names which differ stay apart.
pub fn lossless_text(bytes: &[u8]) -> Cow<'_, str> {
    std::str::from_utf8(bytes).map(Cow::Borrowed).unwrap_or_else(|_| {
        task::claim(bytes.len());
        let mut text = String::with_capacity(bytes.len());
        for chunk in bytes.utf8_chunks() {
            task::claim("\\xNN".len() * chunk.invalid().len());
            task::step(1);
            text.push_str(chunk.valid());
            chunk.invalid().iter().for_each(|byte| _ = write!(text, "\\x{byte:02X}"));
        }
        text.into()
    })
}
