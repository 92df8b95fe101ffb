//! Reading and making plain objects without calling a Ruby method, so that no exception can land meanwhile.

use magnus::rb_sys::{AsRawId, AsRawValue, FromRawValue};
use magnus::value::{Id, ReprValue};
use magnus::{RClass, RHash, Value};

/// `key` is a String or a Symbol. The Hash's default is not asked for.
#[inline]
pub fn entry(hash: RHash, key: impl ReprValue) -> Value {
    // SAFETY: Ruby hashes and compares such keys by itself.
    unsafe { Value::from_raw(rb_sys::rb_hash_lookup(hash.as_raw(), key.as_value().as_raw())) }
}

/// An object of a class of ours that is written in Ruby. `initialize` is not called.
pub fn make(class: RClass, variables: &[(Id, Value)]) -> Value {
    // SAFETY: the class has Ruby's own allocator, and the new object is not frozen.
    unsafe {
        let object = rb_sys::rb_obj_alloc(class.as_raw());
        for (name, value) in variables {
            rb_sys::rb_ivar_set(object, name.as_raw(), value.as_raw());
        }
        Value::from_raw(object)
    }
}

/// The object's class, and not its singleton class.
#[inline]
pub fn class_of(object: Value) -> Value {
    // SAFETY: follows pointers of a live object.
    unsafe { Value::from_raw(rb_sys::rb_obj_class(object.as_raw())) }
}

/// The String that Ruby keeps for a Symbol.
pub fn symbol_text(symbol: magnus::Symbol) -> Value {
    // SAFETY: it is a Symbol.
    unsafe { Value::from_raw(rb_sys::rb_sym2str(symbol.as_raw())) }
}

/// A copy of at most so many of a String's first characters.
pub fn first_characters(text: magnus::RString, count: usize) -> Value {
    // SAFETY: it is a String, and the range is clamped.
    unsafe { Value::from_raw(rb_sys::rb_str_substr(text.as_raw(), 0, count as _)) }
}

/// `nil` past its end.
pub fn element(array: magnus::RArray, index: usize) -> Value {
    // SAFETY: it is an Array, and the index is checked.
    unsafe { Value::from_raw(rb_sys::rb_ary_entry(array.as_raw(), index as _)) }
}

/// The Array must not be frozen.
pub fn set_element(array: magnus::RArray, index: usize, element: Value) {
    // SAFETY: it is an Array, which grows as needed.
    unsafe { rb_sys::rb_ary_store(array.as_raw(), index as _, element.as_raw()) }
}

/// Whether it is an Array and of no subclass.
pub fn is_plain_array(ruby: &magnus::Ruby, object: Value) -> bool {
    class_of(object).as_raw() == ruby.class_array().as_raw()
}
