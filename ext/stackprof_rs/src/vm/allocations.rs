//! Every object that one thread allocates, by line. The hook sees a half-built object, and may not call Ruby.
//!
//! `GC.stat` will not do for an exact count: it includes the caches that the VM makes when a line first runs.

use std::ffi::{CStr, c_void};

use foldhash::HashMap;
use magnus::{Error, Ruby};
use rb_sys::{VALUE, ruby_value_type};

use super::{Object, contain_on_spare_stack, ruby_in_callback, thread};

/// By file, then by line.
pub type Sites = HashMap<Vec<u8>, HashMap<i32, u64>>;

struct Count {
    thread: Object,
    sites: Sites,
}

unsafe extern "C" fn on_allocation(hook: VALUE, count: *mut c_void) {
    // SAFETY: `count_allocations` passes a `Count` that outlives the hook, and Ruby calls with the GVL and an event.
    contain_on_spare_stack(|| unsafe {
        let count = &mut *count.cast::<Count>();
        let object = rb_sys::rb_tracearg_object(rb_sys::rb_tracearg_from_tracepoint(hook));
        if thread::current(&ruby_in_callback()) != count.thread
            || rb_sys::RB_TYPE(object) == ruby_value_type::RUBY_T_IMEMO
        {
            return;
        }
        let file = rb_sys::rb_sourcefile();
        let file = if file.is_null() { &[] } else { CStr::from_ptr(file).to_bytes() };
        if !count.sites.contains_key(file) {
            count.sites.insert(file.to_vec(), HashMap::default());
        }
        count.sites.get_mut(file).into_iter().for_each(|lines| *lines.entry(rb_sys::rb_sourceline()).or_default() += 1);
    });
}

pub fn count_allocations(ruby: &Ruby, work: impl FnOnce() -> Result<(), Error>) -> Result<Sites, Error> {
    // On the heap, because the hook outlives this frame if `work` leaves its fiber for good.
    let count = Box::into_raw(Box::new(Count { thread: thread::current(ruby), sites: Sites::default() }));
    // SAFETY: the hook is on the stack, where Ruby finds it, and is off before `count` is taken back.
    unsafe {
        let event = rb_sys::RUBY_INTERNAL_EVENT_NEWOBJ;
        let hook = rb_sys::rb_tracepoint_new(rb_sys::Qnil as VALUE, event, Some(on_allocation), count.cast());
        rb_sys::rb_tracepoint_enable(hook);
        let outcome = work();
        rb_sys::rb_tracepoint_disable(hook);
        let count = Box::from_raw(count);
        outcome.map(|()| count.sites)
    }
}
