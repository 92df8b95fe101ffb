//! The event of an object being made, and what can be learnt of it then.
//!
//! The hook sees a half-built object. It may not allocate Ruby objects or call Ruby.

use std::ffi::c_int;
#[cfg(ruby_lt_3_2)]
use std::ffi::c_void;

use magnus::rb_sys::{FromRawValue, protect};
use magnus::value::LazyId;
use magnus::{Error, RString, Ruby, Value, prelude::*};
use rb_sys::{VALUE, rb_trace_arg_t, ruby_value_type};

use super::walk::{MAX_FRAMES, empty_frames};
use super::{Object, contain_panic, from_ruby_text, ruby_in_callback};

type RawHook = unsafe extern "C" fn(VALUE, *mut rb_trace_arg_t);

/// `RUBY_EVENT_HOOK_FLAG_SAFE | RUBY_EVENT_HOOK_FLAG_RAW_ARG`, which saves the cost of a TracePoint.
const RAW_HOOK_FLAGS: u32 = 0x01 | 0x04;

pub const HOOKS_RUN_IN_ALL_RACTORS: bool = rb_sys::RUBY_API_VERSION_MAJOR >= 4;

/// An origin is told by this many frames. That reaches from the depths of ActiveRecord to the app's line.
const FRAMES_IN_AN_ORIGIN: usize = 48;
/// The size of `rb_control_frame_t`, whose first word is its program counter and whose third is its code.
const FRAME_WORDS: usize = if cfg!(ruby_gte_3_3) { 7 } else { 8 };

#[cfg(ruby_lt_3_2)]
unsafe extern "C" {
    static ruby_single_main_ractor: *const c_void;
}

pub trait Observer {
    fn allocated(ruby: &Ruby, object: NewObject);
}

/// How `rb_trace_arg_t` begins.
#[repr(C)]
struct Event {
    kind: rb_sys::rb_event_flag_t,
    context: *const Context,
}

/// How `rb_execution_context_t` begins. Frames grow down from the end of the stack.
#[repr(C)]
struct Context {
    stack: *const usize,
    stack_words: usize,
    frame: *const usize,
}

#[derive(Clone, Copy)]
pub struct NewObject(VALUE, *const Context);

impl NewObject {
    pub fn address(self) -> usize {
        self.0 as usize
    }

    /// `NONE` for the VM's own objects.
    #[inline]
    pub fn class(self) -> Object {
        use ruby_value_type::{RUBY_T_ICLASS, RUBY_T_IMEMO, RUBY_T_NODE};
        // SAFETY: the flags and the class are filled in before the hook runs.
        unsafe {
            match rb_sys::RB_BUILTIN_TYPE(self.0) {
                RUBY_T_IMEMO | RUBY_T_NODE | RUBY_T_ICLASS => Object::NONE,
                _ => Object::from_raw((*(self.0 as *const rb_sys::RBasic)).klass),
            }
        }
    }

    /// Of its class, the depth of the stack, and the places that its innermost frames have reached. No frame is named
    /// or followed, so it costs about a cycle for each.
    #[inline]
    pub fn hash_of_origin(self, salt: u64) -> u64 {
        const MIX: u64 = 0x9e37_79b9_7f4a_7c15;
        // SAFETY: it is the running fiber's context, and the words are checked to be within that fiber's stack.
        let words = unsafe {
            let Context { stack, stack_words, frame } = *self.1;
            let end = stack.wrapping_add(stack_words);
            let has_frames = !stack.is_null() && (stack..end).contains(&frame);
            if has_frames { std::slice::from_raw_parts(frame, end.offset_from_unsigned(frame)) } else { &[] }
        };
        let frames = words.chunks_exact(FRAME_WORDS).take(FRAMES_IN_AN_ORIGIN);
        // Each term is turned by itself, so that none waits for the one before.
        let turned = frames.enumerate().map(|(depth, frame)| (frame[0] as u64).rotate_left(11 * depth as u32));
        let places = turned.fold(0, u64::wrapping_add);
        // A program counter may be reused once its code has been collected.
        let code = words.get(2).copied().unwrap_or(0);
        let parts = [places, code as u64, self.class().address() as u64, words.len() as u64];
        parts.into_iter().fold(salt, |hash, part| (hash.rotate_left(29) ^ part).wrapping_mul(MIX))
    }

    #[inline]
    pub fn is_ractor(self) -> bool {
        // SAFETY: as above, and comparing two classes allocates nothing.
        unsafe {
            rb_sys::RB_BUILTIN_TYPE(self.0) == ruby_value_type::RUBY_T_DATA
                && self.class() != Object::NONE
                && rb_sys::rb_class_inherited_p(self.class().raw(), rb_sys::rb_cRactor) == rb_sys::Qtrue as VALUE
        }
    }
}

unsafe extern "C" fn on_new<O: Observer>(_: VALUE, event: *mut rb_trace_arg_t) {
    // SAFETY: this event has an object, and has begun as `Event` does since Ruby 2.5.
    let object = unsafe { NewObject(rb_sys::rb_tracearg_object(event), (*event.cast::<Event>()).context) };
    contain_panic(|| O::allocated(&ruby_in_callback(), object));
}

/// Adding the hook may collect garbage. Removing it does not, and is safe within it.
pub fn watch_allocations<O: Observer>(_gvl: &Ruby, wanted: bool) {
    // SAFETY: with these flags Ruby casts the callback back to its own type. It lives as long as the process.
    unsafe {
        let hook = std::mem::transmute::<RawHook, rb_sys::rb_event_hook_func_t>(on_new::<O>);
        if wanted {
            let (event, flags) = (rb_sys::RUBY_INTERNAL_EVENT_NEWOBJ, std::mem::transmute_copy(&RAW_HOOK_FLAGS));
            rb_sys::rb_add_event_hook2(hook, event, rb_sys::Qnil as VALUE, flags);
        } else {
            rb_sys::rb_remove_event_hook(hook);
        }
    }
}

fn patch_release() -> i32 {
    // SAFETY: a constant C string.
    let version = unsafe { std::ffi::CStr::from_ptr((&raw const rb_sys::ruby_version).cast()) };
    version.to_str().ok().and_then(|version| version.rsplit('.').next()?.parse().ok()).unwrap_or(0)
}

/// Whether a Ractor crashes this Ruby while the hook is on.
pub fn hooks_crash_ractors() -> bool {
    cfg!(ruby_lt_3_2) && patch_release() < 4
}

/// Whether they would, and the process has made one.
pub fn ractors_forbid_hooks() -> bool {
    #[cfg(ruby_lt_3_2)]
    // SAFETY: reads a pointer, which Ruby clears when it makes a second Ractor.
    if unsafe { (&raw const ruby_single_main_ractor).read_volatile() }.is_null() {
        return hooks_crash_ractors();
    }
    false
}

/// Why the hook must not be used in this process.
pub fn obstacle() -> Option<&'static str> {
    if cfg!(all(ruby_gte_3_2, ruby_lt_3_3)) && patch_release() < 3 {
        Some("Ruby's allocation hook can crash Ruby 3.2.0 to 3.2.2; upgrade to 3.2.3 or newer")
    } else if ractors_forbid_hooks() {
        Some("this process has made a Ractor, with which Ruby's allocation hook can crash; upgrade to 3.1.4 or newer")
    } else if cfg!(ruby_lt_3_2) && super::has_early_yjit() {
        Some("adding a hook makes the YJIT of Ruby 3.1 drop its code for good; run without YJIT, or use a newer Ruby")
    } else {
        None
    }
}

/// `GC.stat(:total_allocated_objects)`, less the moves that 3.4 and later count in it. Calls no Ruby method.
pub fn allocated_so_far(ruby: &Ruby) -> u64 {
    static MOVED: LazyId = LazyId::new("total_moved_objects");
    let moved = || ruby.gc_stat(magnus::StaticSymbol::from(LazyId::get_inner_with(&MOVED, ruby))).unwrap_or(0) as u64;
    let counted_moves = if cfg!(ruby_gte_3_4) { moved() } else { 0 };
    super::gc::allocations(ruby).unwrap_or(0).saturating_sub(counted_moves)
}

/// Makes garbage of the cheapest kind.
pub fn allocate(_gvl: &Ruby, count: u64) {
    // SAFETY: running out of memory is caught.
    drop(protect(|| (0..count).fold(0, |_, _| unsafe { rb_sys::rb_ary_new() })));
}

/// A full collection, also after `GC.disable`. Runs finalizers.
pub fn collect(ruby: &Ruby) -> Result<(), Error> {
    static START: LazyId = LazyId::new("start");
    ruby.module_gc().funcall::<_, _, Value>(*START, ()).map(drop)
}

/// Allocates, but calls no Ruby method.
pub fn class_name(ruby: &Ruby, class: Object) -> Option<String> {
    magnus::RClass::from_value(class.value(ruby))?;
    // SAFETY: it is a class, and has been marked since an object was made of it.
    let name = protect(|| unsafe { rb_sys::rb_class_name(class.raw()) }).ok()?;
    // SAFETY: Ruby returned it.
    RString::from_value(unsafe { Value::from_raw(name) }).map(|name| from_ruby_text(ruby, name))
}

/// Buffers for the stack of a thread that is allocating. It is whole then, so the walk needs no guard.
pub struct AllocationWalker {
    objects: Box<[Object]>,
    lines: Box<[c_int]>,
    with_lines: bool,
}

impl AllocationWalker {
    pub fn new() -> Self {
        let with_lines = !super::has_early_yjit();
        Self { objects: empty_frames(), lines: vec![0; MAX_FRAMES].into(), with_lines }
    }

    #[inline]
    pub fn walk(&mut self, _gvl: &Ruby) -> super::walk::Frames<'_> {
        let lines = if self.with_lines { self.lines.as_mut_ptr() } else { std::ptr::null_mut() };
        // SAFETY: both buffers hold `MAX_FRAMES`, and none of these calls allocates.
        let depth = unsafe {
            let depth = rb_sys::rb_profile_frames(0, MAX_FRAMES as c_int, self.objects.as_mut_ptr().cast(), lines);
            // Under YJIT, 3.3 and 3.4 withhold the top line, which may be stale at other moments than this.
            let lacks_line = cfg!(ruby_gte_3_3) && depth > 0 && self.lines[0] == 0;
            if lacks_line && rb_sys::rb_profile_frame_first_lineno(self.objects[0].raw()) != rb_sys::Qnil as VALUE {
                self.lines[0] = rb_sys::rb_sourceline();
            }
            depth.max(0) as usize
        };
        super::walk::Frames { objects: &self.objects[..depth], lines: &self.lines[..depth] }
    }
}
