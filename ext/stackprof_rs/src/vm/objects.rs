//! Ruby's heap: the events of objects being made and freed, and what can be learnt of an object from its address.
//!
//! The hooks see a half-built or half-freed object. They may not allocate Ruby objects or call Ruby.

use std::ffi::{c_int, c_void};
use std::ops::Range;

use magnus::rb_sys::{FromRawValue, protect};
use magnus::value::LazyId;
use magnus::{Error, RString, Ruby, Value, prelude::*};
use rb_sys::{VALUE, rb_trace_arg_t, ruby_value_type};

use super::walk::{MAX_FRAMES, empty_frames};
use super::{Object, contain_panic, from_ruby_text, ruby_in_callback};

type RawHook = unsafe extern "C" fn(VALUE, *mut rb_trace_arg_t);
type PageVisitor = unsafe extern "C" fn(*mut c_void, *mut c_void, usize, *mut c_void) -> c_int;

/// `RUBY_EVENT_HOOK_FLAG_SAFE | RUBY_EVENT_HOOK_FLAG_RAW_ARG`, which saves the cost of a TracePoint.
const RAW_HOOK_FLAGS: u32 = 0x01 | 0x04;

pub const HOOKS_RUN_IN_ALL_RACTORS: bool = rb_sys::RUBY_API_VERSION_MAJOR >= 4;

unsafe extern "C" {
    // What the objspace library is built on.
    fn rb_obj_memsize_of(object: VALUE) -> usize;
    fn rb_objspace_each_objects(visit: PageVisitor, data: *mut c_void);
    #[cfg(ruby_lt_3_2)]
    static ruby_single_main_ractor: *const c_void;
}

pub trait Observer {
    fn allocated(ruby: &Ruby, object: NewObject);
    /// Inside a collection.
    fn freed(address: usize);
}

#[derive(Clone, Copy)]
pub struct NewObject(VALUE);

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
    // SAFETY: this event has an object.
    let object = NewObject(unsafe { rb_sys::rb_tracearg_object(event) });
    contain_panic(|| O::allocated(&ruby_in_callback(), object));
}

unsafe extern "C" fn on_free<O: Observer>(_: VALUE, event: *mut rb_trace_arg_t) {
    // SAFETY: this event has an object.
    let address = unsafe { rb_sys::rb_tracearg_object(event) } as usize;
    contain_panic(|| O::freed(address));
}

fn set_hook(hook: RawHook, event: rb_sys::rb_event_flag_t, wanted: bool) {
    // SAFETY: with these flags Ruby casts the callback back to its own type. It lives as long as the process.
    unsafe {
        let hook = std::mem::transmute::<RawHook, rb_sys::rb_event_hook_func_t>(hook);
        if wanted {
            rb_sys::rb_add_event_hook2(hook, event, rb_sys::Qnil as VALUE, std::mem::transmute_copy(&RAW_HOOK_FLAGS));
        } else {
            rb_sys::rb_remove_event_hook(hook);
        }
    }
}

/// Adding a hook may collect garbage. Removing one does not, and is safe within it.
pub fn watch_allocations<O: Observer>(_gvl: &Ruby, wanted: bool) {
    set_hook(on_new::<O>, rb_sys::RUBY_INTERNAL_EVENT_NEWOBJ, wanted);
}

pub fn watch_frees<O: Observer>(_gvl: &Ruby, wanted: bool) {
    set_hook(on_free::<O>, rb_sys::RUBY_INTERNAL_EVENT_FREEOBJ, wanted);
}

fn patch_release() -> i32 {
    // SAFETY: a constant C string.
    let version = unsafe { std::ffi::CStr::from_ptr((&raw const rb_sys::ruby_version).cast()) };
    version.to_str().ok().and_then(|version| version.rsplit('.').next()?.parse().ok()).unwrap_or(0)
}

/// Whether a Ractor crashes this Ruby while either hook is on.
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

/// Why the hooks must not be used in this process.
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

/// Where the heap's slots are. Valid until Ruby next allocates or collects.
pub struct HeapMap {
    /// Sorted, each with the size of its slots.
    pages: Vec<(Range<usize>, usize)>,
}

impl HeapMap {
    /// Finishes any collection that is under way, so that no slot holds an object that is known to be garbage.
    pub fn read(_gvl: &Ruby) -> Self {
        unsafe extern "C" fn visit(start: *mut c_void, end: *mut c_void, stride: usize, map: *mut c_void) -> c_int {
            // SAFETY: `read` passes its map, and waits.
            unsafe { &mut *map.cast::<HeapMap>() }.pages.push((start as usize..end as usize, stride));
            0
        }
        let mut map = Self { pages: Vec::new() };
        // SAFETY: `visit` has the signature that Ruby expects.
        unsafe { rb_objspace_each_objects(visit, (&raw mut map).cast()) };
        map.pages.sort_unstable_by_key(|(slots, _)| slots.start);
        map
    }

    /// As `ObjectSpace.memsize_of` gives it. `None` if no object is there.
    pub fn size_of(&self, address: usize) -> Option<usize> {
        use ruby_value_type::{RUBY_T_MOVED, RUBY_T_NONE, RUBY_T_ZOMBIE};
        let (slots, stride) = self.pages.get(self.pages.partition_point(|(slots, _)| slots.end <= address))?;
        if address < slots.start || !(address - slots.start).is_multiple_of(*stride) {
            return None;
        }
        // SAFETY: it is a slot of the heap, and is measured only if it holds an object.
        unsafe {
            let is_empty =
                matches!(rb_sys::RB_BUILTIN_TYPE(address as VALUE), RUBY_T_NONE | RUBY_T_ZOMBIE | RUBY_T_MOVED);
            (!is_empty).then(|| rb_obj_memsize_of(address as VALUE))
        }
    }
}

/// Whether reading at `address` is safe: a free that went unreported may have left it in a page that is gone.
pub(super) fn is_mapped(address: usize) -> bool {
    let page = address & !(stackprof_linux::sys::process::page_bytes() - 1);
    // SAFETY: the call does not touch the memory.
    unsafe { libc::mincore(page as *mut c_void, 1, &mut 0) == 0 }
}
