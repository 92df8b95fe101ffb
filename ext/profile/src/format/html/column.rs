//! Many integers as one short string: zigzag varints in Base64. `viewer/profile.js` reads them back.

use crate::task;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use prost::encoding::encode_varint;

pub fn column(values: impl IntoIterator<Item = impl Into<i64>>) -> String {
    let mut bytes = Vec::new();
    for (index, value) in values.into_iter().map(Into::into).enumerate() {
        task::step_at(index);
        encode_varint(((value << 1) ^ (value >> 63)) as u64, &mut bytes);
    }
    // In Base64, and again in each copy of the page's data.
    task::claim(4 * bytes.len());
    STANDARD.encode(bytes)
}

/// Each value less the one before it.
pub fn steps(values: impl IntoIterator<Item = i64>) -> String {
    let mut previous = 0;
    column(values.into_iter().map(|value| value.wrapping_sub(std::mem::replace(&mut previous, value))))
}
