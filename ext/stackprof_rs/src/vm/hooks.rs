//! Events from the VM.
//!
//! Thread, fiber and GVL hooks are installed once and never removed. On 3.1 each change to the hooks throws away all
//! YJIT code, and removing a GVL hook in a forked child can wait forever on a lock that the parent's threads held.

use std::sync::atomic::{AtomicBool, Ordering};

use magnus::{Error, Ruby};
use rb_sys::{ID, VALUE, rb_event_flag_t};

use super::{Object, contain_on_spare_stack, contain_panic, ruby_in_callback};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(ruby_lt_3_2, allow(dead_code))]
pub enum GvlEvent {
    /// From 3.3 on, reported from the thread that makes it.
    ThreadMade,
    Released,
    /// May be reported from another thread.
    Wanted,
    Acquired,
    ThreadExited,
}

pub trait Listener {
    /// On the new thread, in the Ractor that installed the hooks.
    fn thread_began(ruby: &Ruby) -> Result<(), Error>;
    /// Before 3.3, not for a thread that is killed or raises.
    fn thread_ending(ruby: &Ruby);
    fn fiber_switched(ruby: &Ruby);
    /// For every Ractor, under the scheduler's lock. `thread` is `None` on 3.2, where it is the calling thread.
    #[cfg_attr(ruby_lt_3_2, allow(dead_code))]
    fn gvl(event: GvlEvent, thread: Option<Object>);
    /// Around each pause, while `watch_gc` is on. May not allocate or call Ruby.
    fn gc_pause(beginning: bool);
}

pub fn install<L: Listener>(_gvl: &Ruby) {
    static INSTALLED: AtomicBool = AtomicBool::new(false);

    unsafe extern "C" fn on_event<L: Listener>(event: rb_event_flag_t, _: VALUE, _: VALUE, _: ID, _: VALUE) {
        let (ruby, mut raised) = (ruby_in_callback(), None);
        contain_panic(|| match event {
            rb_sys::RUBY_EVENT_THREAD_BEGIN => raised = L::thread_began(&ruby).err(),
            rb_sys::RUBY_EVENT_THREAD_END => L::thread_ending(&ruby),
            _ => L::fiber_switched(&ruby),
        });
        if let Some(error) = raised {
            // SAFETY: nothing in this frame needs dropping. It is a kill or a raise meant for the new thread.
            unsafe { magnus::rb_sys::resume_error(error) };
        }
    }

    if INSTALLED.swap(true, Ordering::Relaxed) {
        return;
    }
    let events = rb_sys::RUBY_EVENT_THREAD_BEGIN | rb_sys::RUBY_EVENT_THREAD_END | rb_sys::RUBY_EVENT_FIBER_SWITCH;
    // SAFETY: the callback has the signature that Ruby expects, and lives as long as the process.
    unsafe { rb_sys::rb_add_event_hook(Some(on_event::<L>), events, rb_sys::Qnil as VALUE) };
    #[cfg(ruby_gte_3_2)]
    install_gvl_hook::<L>();
}

#[cfg(ruby_gte_3_2)]
fn install_gvl_hook<L: Listener>() {
    use rb_sys::{
        RUBY_INTERNAL_THREAD_EVENT_EXITED as EXITED, RUBY_INTERNAL_THREAD_EVENT_READY as READY,
        RUBY_INTERNAL_THREAD_EVENT_RESUMED as RESUMED, RUBY_INTERNAL_THREAD_EVENT_STARTED as STARTED,
        RUBY_INTERNAL_THREAD_EVENT_SUSPENDED as SUSPENDED, rb_internal_thread_event_data_t as EventData,
    };

    #[cfg(ruby_gte_3_3)]
    fn thread_of(data: *const EventData) -> Option<Object> {
        // SAFETY: Ruby passes a pointer to its own local.
        Some(Object(unsafe { (*data).thread } as usize))
    }
    #[cfg(ruby_lt_3_3)]
    fn thread_of(_: *const EventData) -> Option<Object> {
        None
    }

    extern "C" fn report<L: Listener>(event: usize, data: usize) {
        let event = match event as u32 {
            SUSPENDED => GvlEvent::Released,
            READY => GvlEvent::Wanted,
            RESUMED => GvlEvent::Acquired,
            STARTED => GvlEvent::ThreadMade,
            _ => GvlEvent::ThreadExited,
        };
        contain_panic(|| L::gvl(event, thread_of(data as *const EventData)));
    }
    /// Any byte of the thread's own stack that this used could be the one that overflows under the scheduler's lock.
    unsafe extern "C" fn on_event<L: Listener>(event: u32, data: *const EventData, _: *mut std::ffi::c_void) {
        crate::platform::spare_stack::call(report::<L>, event as usize, data as usize);
    }

    let events = STARTED | SUSPENDED | READY | RESUMED | EXITED;
    // SAFETY: the callback has the signature that Ruby expects, and lives as long as the process.
    unsafe { rb_sys::rb_internal_thread_add_event_hook(Some(on_event::<L>), events, std::ptr::null_mut()) };
}

/// Does nothing where GC hooks would harm the program.
pub fn watch_gc<L: Listener>(_gvl: &Ruby, wanted: bool) {
    static WATCHING: AtomicBool = AtomicBool::new(false);

    unsafe extern "C" fn on_event<L: Listener>(event: rb_event_flag_t, _: VALUE, _: VALUE, _: ID, _: VALUE) {
        contain_on_spare_stack(|| L::gc_pause(event == rb_sys::RUBY_INTERNAL_EVENT_GC_ENTER));
    }

    if !super::HAS_HARMLESS_GC_HOOKS || WATCHING.swap(wanted, Ordering::Relaxed) == wanted {
        return;
    }
    let events = rb_sys::RUBY_INTERNAL_EVENT_GC_ENTER | rb_sys::RUBY_INTERNAL_EVENT_GC_EXIT;
    // SAFETY: the callback has the signature that Ruby expects, and lives as long as the process.
    unsafe {
        if wanted {
            rb_sys::rb_add_event_hook(Some(on_event::<L>), events, rb_sys::Qnil as VALUE);
        } else {
            rb_sys::rb_remove_event_hook(Some(on_event::<L>));
        }
    }
}
