//! The names of frames and threads, read by a thread of our own while another may never give up the GVL.
//!
//! Nothing here allocates a Ruby object. It reads Strings that Ruby keeps anyway, through tables that the running thread
//! may be changing, so every read is guarded against faults. In a process with Ractors, Ruby would take a lock for some
//! of them; a thread that is not Ruby's faults before that, and the name is missing.
//!
//! The objects must be marked, and no collection may be running or get past our root meanwhile.

use std::ffi::{c_int, c_void};
use std::panic::{AssertUnwindSafe, catch_unwind};

use rb_sys::{VALUE, ruby_value_type};
use stackprof_profile::model::lossless_text;

use super::walk::Guard;
use super::{FrameDescription, Object};

const LONGEST_TEXT: usize = 4096;
/// On every Ruby, `rb_thread_t` has its name among these.
const THREAD_WORDS: usize = 96;

unsafe extern "C" {
    fn stackprof_rs_run_guarded(read: unsafe extern "C" fn(*mut c_void), data: *mut c_void) -> c_int;
    fn stackprof_rs_is_frame(frame: usize) -> c_int;
}

/// `None` if it faults. Being `Copy`, `read` has nothing to drop when the guard jumps out of it.
fn guarded<T: Copy, F: FnOnce() -> T + Copy>(_: &mut Guard, read: F) -> Option<T> {
    unsafe extern "C" fn call<T, F: FnOnce() -> T + Copy>(data: *mut c_void) {
        // SAFETY: `guarded` passes this very type, and waits.
        let (read, result) = unsafe { &mut *data.cast::<(F, Option<T>)>() };
        // A panic must not leave this function, or it would abort the program.
        *result = catch_unwind(AssertUnwindSafe(*read)).ok();
    }
    let mut data = (read, None);
    // SAFETY: `data` outlives the call, and the guard is ours.
    let is_whole = unsafe { stackprof_rs_run_guarded(call::<T, F>, (&raw mut data).cast()) } != 0;
    data.1.filter(|_| is_whole)
}

/// # Safety
/// Only under the guard.
unsafe fn has_type(value: VALUE, wanted: ruby_value_type) -> bool {
    // SAFETY: the caller's promise. The flags are read as a number, since they may be anything.
    !rb_sys::SPECIAL_CONST_P(value)
        && unsafe { (value as *const VALUE).read_volatile() } & ruby_value_type::RUBY_T_MASK as VALUE == wanted as VALUE
}

/// The address and the length of a String's bytes. The words may only look like a String, so they are read as
/// numbers: rb-sys's accessors assert that they make sense.
///
/// # Safety
/// Only under the guard.
unsafe fn place_of_bytes(string: *const usize) -> (u64, usize) {
    const NOT_EMBEDDED: usize = rb_sys::ruby_rstring_flags::RSTRING_NOEMBED as usize;
    // SAFETY: the caller's promise.
    let word = |index| unsafe { string.wrapping_add(index).read_volatile() };
    let flags = word(0);
    if flags & NOT_EMBEDDED != 0 {
        (word(3) as u64, word(2))
    } else if cfg!(ruby_gte_3_2) {
        (string.wrapping_add(3) as u64, word(2))
    } else {
        // Ruby 3.1 keeps a short String's length in five bits of its flags.
        (string.wrapping_add(2) as u64, (flags >> 14) & 0x1f)
    }
}

/// The bytes of what `find` gives, if that is a String.
fn bytes(guard: &mut Guard, find: impl FnOnce() -> VALUE + Copy) -> Option<Vec<u8>> {
    // SAFETY: under the guard.
    let place = move || unsafe {
        let text = Some(find()).filter(|&value| has_type(value, ruby_value_type::RUBY_T_STRING))?;
        Some(place_of_bytes(text as *const usize))
    };
    let (address, length) = guarded(guard, place)??;
    let mut bytes = vec![0; length.min(LONGEST_TEXT)];
    (guard.copy_stack(address, &mut bytes) == bytes.len()).then_some(bytes)
}

fn text(guard: &mut Guard, find: impl FnOnce() -> VALUE + Copy) -> Option<String> {
    bytes(guard, find).map(|bytes| lossless_text(&bytes).into_owned())
}

/// What `rb_profile_frame_classpath` names, without the copy that it makes; and whether the method is a singleton's.
///
/// # Safety
/// Only under the guard, for a frame.
unsafe fn owner_of(frame: VALUE) -> Option<(VALUE, bool)> {
    use ruby_value_type::{RUBY_T_CLASS, RUBY_T_MODULE};
    /// A method entry is its flags, its defining class, its definition, its name and its owner.
    const OWNER_WORD: usize = 4;
    const METHOD_ENTRY: VALUE = 6;
    // SAFETY: the caller's promise, and each value's type is checked before Ruby is given it.
    unsafe {
        let (words, is_module) =
            (frame as *const VALUE, |it| has_type(it, RUBY_T_CLASS) || has_type(it, RUBY_T_MODULE));
        let is_method = (words.read() >> rb_sys::ruby_fl_ushift::RUBY_FL_USHIFT as VALUE) & 0xf == METHOD_ENTRY;
        let owner = is_method.then(|| words.add(OWNER_WORD).read()).filter(|&owner| is_module(owner))?;
        let flags = (owner as *const VALUE).read();
        if !has_type(owner, RUBY_T_CLASS) || flags & rb_sys::ruby_fl_type::RUBY_FL_SINGLETON as VALUE == 0 {
            return Some((owner, false));
        }
        Some((attached_to(owner), true)).filter(|&(attached, _)| is_module(attached))
    }
}

#[cfg(ruby_gte_3_2)]
use rb_sys::rb_class_attached_object as attached_to;

#[cfg(ruby_lt_3_2)]
static ATTACHED: std::sync::OnceLock<rb_sys::ID> = std::sync::OnceLock::new();

#[cfg(ruby_lt_3_2)]
pub(super) fn prepare(ruby: &magnus::Ruby) {
    ATTACHED.get_or_init(|| magnus::rb_sys::AsRawId::as_raw(ruby.intern("__attached__")));
}

#[cfg(ruby_lt_3_2)]
unsafe fn attached_to(singleton_class: VALUE) -> VALUE {
    // SAFETY: a table look-up on a class.
    ATTACHED.get().map_or(0, |&name| unsafe { rb_sys::rb_attr_get(singleton_class, name) })
}

/// As `describe_frame` gives it, but a class without a name is left out.
pub fn frame(guard: &mut Guard, frame: Object) -> Option<FrameDescription> {
    let frame = frame.raw();
    // SAFETY: every call is under the guard, and all but the first are for a frame. None allocates: only a C function's
    // absolute path would, and that has no path.
    unsafe {
        guarded(guard, || stackprof_rs_is_frame(frame as usize)).filter(|&is_frame| is_frame != 0)?;
        let path = text(guard, || rb_sys::rb_profile_frame_path(frame));
        let absolute = path.as_ref().and_then(|_| text(guard, || rb_sys::rb_profile_frame_absolute_path(frame)));
        let label = text(guard, || rb_sys::rb_profile_frame_label(frame));
        let owner = guarded(guard, || owner_of(frame)).flatten();
        let first_line = guarded(guard, || rb_sys::rb_profile_frame_first_lineno(frame));
        Some(FrameDescription {
            owner: owner.and_then(|(owner, _)| text(guard, || rb_sys::rb_class_path_cached(owner))),
            is_singleton: owner.is_some_and(|(_, is_singleton)| is_singleton),
            label: label.or_else(|| text(guard, || rb_sys::rb_profile_frame_method_name(frame)))?,
            file: absolute.or_else(|| path.clone()),
            path,
            first_line: first_line.filter(|&it| rb_sys::FIXNUM_P(it)).map(|it| (it >> 1) as u32).filter(|&it| it > 0),
        })
    }
}

/// A thread's whole name, of which the kernel has kept this much. It is found by trying the thread's fields in turn.
pub fn thread_name(guard: &mut Guard, thread: Object, start: &[u8]) -> Option<String> {
    // SAFETY: under the guard, and the thread is marked.
    let field = move |word| unsafe { rb_sys::RTYPEDDATA_GET_DATA(thread.raw()).cast::<VALUE>().add(word).read() };
    let start = start.strip_suffix(b"*").unwrap_or(start);
    let name =
        (0..THREAD_WORDS).filter_map(|word| bytes(guard, || field(word))).find(|text| text.starts_with(start))?;
    Some(lossless_text(&name).into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn words_that_only_look_like_a_string_are_read_without_a_panic() {
        let flags = ruby_value_type::RUBY_T_STRING as usize | rb_sys::ruby_rstring_flags::RSTRING_NOEMBED as usize;
        // SAFETY: all four words can be read.
        assert_eq!(unsafe { place_of_bytes([flags, 0, 7, 0].as_ptr()) }, (0, 7));
    }
}
