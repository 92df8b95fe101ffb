//! Ruby's Thread objects. Whatever returns a `Result` calls Ruby methods, so other threads and traps may run.

use std::sync::OnceLock;

use magnus::rb_sys::{AsRawId, AsRawValue, FromRawValue, protect};
use magnus::value::LazyId;
use magnus::{Error, Fixnum, RArray, RString, Ruby, Value, prelude::*};
use rb_sys::VALUE;

use super::{Object, from_ruby_text};
use crate::platform::{Tid, clock, current_tid};

/// The fiber-local variable in which `with_labels` keeps the labels.
pub const LABELS_KEY: &str = "stackprof_rs_labels";

/// The one that holds the number of the request that the fiber works for. Rails copies both to the threads it starts.
const REQUEST_KEY: &str = "stackprof_rs_request";

const NIL: VALUE = rb_sys::Qnil as VALUE;

static NAME: LazyId = LazyId::new("name");
static NATIVE_THREAD_ID: LazyId = LazyId::new("native_thread_id");
static STATUS: LazyId = LazyId::new("status");
static LOCAL_IDS: OnceLock<[rb_sys::ID; 2]> = OnceLock::new();

pub fn prepare(ruby: &Ruby) {
    LOCAL_IDS.get_or_init(|| [LABELS_KEY, REQUEST_KEY].map(|key| ruby.intern(key).as_raw()));
}

pub fn current(ruby: &Ruby) -> Object {
    Object::of(ruby.thread_current().as_value())
}

pub fn main(ruby: &Ruby) -> Object {
    Object::of(ruby.thread_main().as_value())
}

/// `Thread#wakeup`, for a thread that is marked. Calls no Ruby method.
pub fn wake(_gvl: &Ruby, thread: Object) {
    // SAFETY: it is a Thread, and this variant does not raise for one that has ended.
    unsafe { rb_sys::rb_thread_wakeup_alive(thread.raw()) };
}

fn local(thread: Object, index: usize) -> VALUE {
    // SAFETY: a table look-up on a live Thread.
    LOCAL_IDS.get().map_or(NIL, |ids| unsafe { rb_sys::rb_thread_local_aref(thread.raw(), ids[index]) })
}

/// The labels of the fiber that `thread` is running.
pub fn labels(_gvl: &Ruby, thread: Object) -> Object {
    Object::from_raw(local(thread, 0))
}

/// The number of the request that `thread`'s running fiber works for, or 0.
pub fn request(_gvl: &Ruby, thread: Object) -> u64 {
    // SAFETY: Ruby returned it.
    Fixnum::from_value(unsafe { Value::from_raw(local(thread, 1)) }).map_or(0, |number| number.to_i64() as u64)
}

/// Sets both for the running fiber. Returns false, and sets neither, if the thread is frozen.
pub fn set_labels_and_request(ruby: &Ruby, labels: Object, request: u64) -> bool {
    let thread = current(ruby);
    let Some(ids) = LOCAL_IDS.get().filter(|_| !thread.value(ruby).is_frozen()) else { return false };
    let labels = if labels == Object::NONE { NIL } else { labels.raw() };
    let request = if request == 0 { NIL } else { ruby.integer_from_u64(request).as_raw() };
    for (&id, value) in ids.iter().zip([labels, request]) {
        // SAFETY: a table update on a live Thread, which raises only for a frozen one.
        unsafe { rb_sys::rb_thread_local_aset(thread.raw(), id, value) };
    }
    true
}

/// Names without an `@`, which Ruby code cannot see. Fiber-local variables would not do: Rails copies them to threads.
static SCOPE: LazyId = LazyId::new("stackprof_rs_scope");
static SCOPE_OWNER: LazyId = LazyId::new("stackprof_rs_scope_owner");

/// The number that `give_fiber_scope` gave the running fiber.
pub fn fiber_scope(ruby: &Ruby) -> Option<u64> {
    // SAFETY: the GVL is held.
    scope_of(ruby, unsafe { Value::from_raw(rb_sys::rb_fiber_current()) })
}

/// The same for any fiber.
pub fn scope_of(ruby: &Ruby, fiber: Value) -> Option<u64> {
    let name = LazyId::get_inner_with(&SCOPE, ruby).as_raw();
    // SAFETY: reads a variable of a live object, which cannot raise.
    let scope = unsafe { Value::from_raw(rb_sys::rb_attr_get(fiber.as_raw(), name)) };
    Fixnum::from_value(scope).map(|scope| scope.to_i64() as u64)
}

/// `owner` is freed with the fiber.
pub fn give_fiber_scope(ruby: &Ruby, scope: u64, owner: Value) -> Result<(), Error> {
    let variables = [(&SCOPE_OWNER, owner), (&SCOPE, ruby.integer_from_u64(scope).as_value())];
    variables.into_iter().try_for_each(|(name, value)| {
        let name = LazyId::get_inner_with(name, ruby).as_raw();
        // SAFETY: sets a variable of a live object; the error for a frozen one is caught.
        protect(|| unsafe { rb_sys::rb_ivar_set(rb_sys::rb_fiber_current(), name, value.as_raw()) }).map(drop)
    })
}

/// A Ractor-local variable that only the Ractor which loaded the gem has set.
static HOME_RACTOR_KEY: OnceLock<usize> = OnceLock::new();

pub fn claim_ractor(_gvl: &Ruby) {
    static NOTHING_TO_MARK_OR_FREE: [usize; 2] = [0; 2];
    // SAFETY: the type is two null function pointers, and the stored pointer is never followed.
    HOME_RACTOR_KEY.get_or_init(|| unsafe {
        let key = rb_sys::rb_ractor_local_storage_ptr_newkey(NOTHING_TO_MARK_OR_FREE.as_ptr().cast());
        rb_sys::rb_ractor_local_storage_ptr_set(key, key.cast());
        key as usize
    });
}

pub fn is_in_claimed_ractor(_gvl: &Ruby) -> bool {
    // SAFETY: the key is one that Ruby gave.
    HOME_RACTOR_KEY.get().is_some_and(|&key| unsafe { !rb_sys::rb_ractor_local_storage_ptr(key as _).is_null() })
}

/// Whether a thread that is not running has ended with no hook to say so. No collection may start meanwhile.
#[cfg(ruby_lt_3_2)]
pub use super::before_3_3::has_ended as ended_silently;

#[cfg(ruby_gte_3_2)]
pub fn ended_silently(_thread: Object) -> bool {
    false
}

/// Calls Thread's own method: a subclass may well have a `name` or a `status` that means something else.
fn ask<T: magnus::TryConvert>(ruby: &Ruby, thread: Value, method: &LazyId) -> Result<T, Error> {
    static INSTANCE_METHOD: LazyId = LazyId::new("instance_method");
    static BIND_CALL: LazyId = LazyId::new("bind_call");
    if thread.class().as_raw() == ruby.class_thread().as_raw() {
        return thread.funcall(**method, ());
    }
    let method: Value = ruby.class_thread().funcall(*INSTANCE_METHOD, (LazyId::get_inner_with(method, ruby),))?;
    method.funcall(*BIND_CALL, (thread,))
}

pub fn name(ruby: &Ruby, thread: Value) -> Result<Option<String>, Error> {
    let name = RString::from_value(ask(ruby, thread, &NAME)?).map(|name| from_ruby_text(ruby, name));
    Ok(name.or_else(|| (Object::of(thread) == main(ruby)).then(|| "main".into())))
}

pub fn has_other_ractors(ruby: &Ruby) -> Result<bool, Error> {
    static RACTOR: LazyId = LazyId::new("Ractor");
    static COUNT: LazyId = LazyId::new("count");
    let ractor: Value = ruby.class_object().const_get(*RACTOR)?;
    Ok(ractor.funcall::<_, _, usize>(*COUNT, ())? > 1)
}

pub struct Living {
    pub thread: Object,
    pub tid: Tid,
    pub wants_gvl: bool,
}

/// The threads of this Ractor.
pub fn list(ruby: &Ruby) -> Result<RArray, Error> {
    ruby.class_thread().funcall("list", ())
}

pub fn describe(ruby: &Ruby, thread: Value) -> Result<Option<Living>, Error> {
    let object = Object::of(thread);
    if object == current(ruby) {
        return Ok(Some(Living { thread: object, tid: current_tid(), wants_gvl: false }));
    }
    let tid: Option<Tid> = ask(ruby, thread, &NATIVE_THREAD_ID)?;
    let tid = tid.filter(|&tid| tid > 0 && clock::thread_cpu(tid).is_some());
    // After a fork, older Rubies still give the main thread's id in the parent.
    let tid = tid.or((object == main(ruby)).then(|| std::process::id() as Tid));
    let status = RString::from_value(ask(ruby, thread, &STATUS)?).map(|status| from_ruby_text(ruby, status));
    Ok(tid.zip(status).map(|(tid, status)| Living { thread: object, tid, wants_gvl: status == "run" }))
}
