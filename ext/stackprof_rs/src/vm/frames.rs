//! What Ruby knows about a frame from a walk. Needs the GVL, and allocates, but calls no Ruby method.

use magnus::rb_sys::{FromRawValue, protect};
use magnus::{RString, Ruby, Value, prelude::*};
use rb_sys::VALUE;

use super::{Object, from_ruby_text, walking};

pub struct FrameDescription {
    /// The class or module that defines the method.
    pub owner: Option<String>,
    pub is_singleton: bool,
    /// A method's name, or a label such as `block in <main>`.
    pub label: String,
    pub file: Option<String>,
    /// The file as it was given to Ruby, which may be relative.
    pub path: Option<String>,
    pub first_line: Option<u32>,
}

pub fn describe_frame(ruby: &Ruby, frame: Object) -> Option<FrameDescription> {
    if !walking::is_frame(frame) {
        return None;
    }
    let ask = |question: unsafe extern "C" fn(VALUE) -> VALUE| {
        // SAFETY: each `rb_profile_frame_*` takes a frame, as checked above, and returns a Ruby value.
        unsafe { protect(|| question(frame.raw())).ok().map(|answer| Value::from_raw(answer)) }
    };
    let text = |question| ask(question).and_then(RString::from_value).map(|string| from_ruby_text(ruby, string));

    let path = text(rb_sys::rb_profile_frame_path);
    Some(FrameDescription {
        owner: text(rb_sys::rb_profile_frame_classpath),
        is_singleton: ask(rb_sys::rb_profile_frame_singleton_method_p).is_some_and(|answer| answer.to_bool()),
        label: text(rb_sys::rb_profile_frame_label).or_else(|| text(rb_sys::rb_profile_frame_method_name))?,
        // A C function has no path, but an "absolute path" of `<cfunc>`; eval'd code has only a path.
        file: path.as_ref().map(|path| text(rb_sys::rb_profile_frame_absolute_path).unwrap_or_else(|| path.clone())),
        path,
        first_line: (ask(rb_sys::rb_profile_frame_first_lineno).and_then(magnus::Fixnum::from_value))
            .and_then(|line| u32::try_from(line.to_i64()).ok())
            .filter(|&line| line > 0),
    })
}
