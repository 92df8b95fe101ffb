//! Ruby strings as Rust sees them.

use encoding_rs::Encoding;
use magnus::encoding::RbEncoding;
use magnus::rb_sys::{AsRawValue, FromRawValue};
use magnus::{RString, Ruby, Value, prelude::*};
use stackprof_profile::model::lossless_text;

/// `read` must not call into Ruby.
pub fn with_bytes<T>(string: RString, read: impl FnOnce(&[u8]) -> T) -> T {
    // SAFETY: only Ruby code or a collection could change or move the bytes.
    read(unsafe { string.as_slice() })
}

pub fn needs_converting(ruby: &Ruby, string: RString) -> bool {
    !string.is_utf8_compatible_encoding() && string.enc_get() != ruby.ascii8bit_encindex()
}

/// UTF-8 from any common encoding. A byte that means nothing is kept, as `\xNN`.
///
/// Ruby's own converters are libraries, and loading one runs Ruby code, where another thread's exception could be lost.
pub fn from_ruby_text(ruby: &Ruby, string: RString) -> String {
    let name = needs_converting(ruby, string).then(|| RbEncoding::from(string.enc_get()));
    let encoding = name.and_then(|encoding| Encoding::for_label(encoding.name().as_bytes()));
    with_bytes(string, |bytes| {
        let converted = encoding.and_then(|it| it.decode_without_bom_handling_and_without_replacement(bytes));
        converted.unwrap_or_else(|| lossless_text(bytes)).into_owned()
    })
}

/// Allocates no Ruby object. `None` for what may still change, or would need converting.
pub(super) fn frozen_text(value: Value) -> Option<String> {
    let string =
        RString::from_value(value).filter(|string| string.is_frozen() && string.is_utf8_compatible_encoding())?;
    Some(with_bytes(string, |bytes| lossless_text(bytes).into_owned()))
}

/// A Symbol that the collector may free.
pub fn dynamic_symbol(ruby: &Ruby, name: &str) -> Value {
    // SAFETY: interning a valid UTF-8 string cannot raise, and returns a Ruby value.
    unsafe { Value::from_raw(rb_sys::rb_str_intern(ruby.str_new(name).as_raw())) }
}
