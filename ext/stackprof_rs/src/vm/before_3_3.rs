//! What Ruby 3.1 and 3.2 lack: a way to walk another thread's stack, and on 3.1 to know who holds the GVL.
//!
//! Both come from the execution context, which `rb_profile_frames` reads from the exported thread-local
//! `ruby_current_ec`. No private header is used: the two fields that we need are found by looking for the current
//! context's address in the current thread and in its Ractor. If they are not found, those stacks count as lost.

use std::ffi::c_void;
use std::sync::OnceLock;

use magnus::Ruby;

use super::Object;

type Context = *mut c_void;

/// In words. `rb_thread_t` starts with a list node, then its Ruby object, then its Ractor.
const THREAD_OBJECT_FIELD: usize = 2;
const THREAD_RACTOR_FIELD: usize = 3;
const THREAD_FIELDS_SEARCHED: usize = 16;
#[cfg(ruby_lt_3_2)]
const RACTOR_FIELDS_SEARCHED: usize = 96;
#[cfg(ruby_lt_3_2)]
const GVL_FIELDS: usize = 26;

struct Layout {
    thread_context_field: usize,
    ractor: usize,
}

static LAYOUT: OnceLock<Option<Layout>> = OnceLock::new();
#[cfg(ruby_lt_3_2)]
static RUNNING_CONTEXT: OnceLock<Option<usize>> = OnceLock::new();
#[cfg(ruby_lt_3_2)]
static GVL_OWNER: OnceLock<Option<usize>> = OnceLock::new();

/// Not for signal handlers: the first call on a thread takes the loader's lock.
fn own_context() -> *mut Context {
    thread_local! {
        // SAFETY: looks up a symbol by a valid C string.
        static ADDRESS: *mut Context = unsafe { libc::dlsym(libc::RTLD_DEFAULT, c"ruby_current_ec".as_ptr()).cast() };
    }
    ADDRESS.with(|address| *address)
}

/// For a thread of our own, before it takes any lock that a thread inside `dlopen` might want.
pub fn prepare_thread() {
    own_context();
}

fn thread_fields(thread: Object) -> *mut usize {
    // SAFETY: `thread` is a live Thread, whose data pointer is fixed for its life.
    unsafe { rb_sys::RTYPEDDATA_GET_DATA(thread.raw()).cast() }
}

/// # Safety
/// `fields` must be readable up to the first match, or else for `limit` words.
unsafe fn find(fields: *const usize, limit: usize, wanted: usize) -> Option<usize> {
    // SAFETY: the caller's promise.
    (0..limit).find(|&index| unsafe { fields.add(index).read() } == wanted)
}

pub fn prepare(ruby: &Ruby) {
    let thread = super::thread::current(ruby);
    // SAFETY: `rb_thread_t` and `rb_ractor_t` are larger than the parts searched, the Ractor pointer is followed
    // only if the field before it is as expected, and the GVL keeps all of them still.
    unsafe {
        let (fields, Some(&context)) = (thread_fields(thread), own_context().as_ref()) else { return };
        let field = find(fields, THREAD_FIELDS_SEARCHED, context as usize);
        let layout = field.filter(|_| *fields.add(THREAD_OBJECT_FIELD) == thread.0);
        LAYOUT.get_or_init(|| {
            layout.map(|field| Layout { thread_context_field: field, ractor: *fields.add(THREAD_RACTOR_FIELD) })
        });
        #[cfg(ruby_lt_3_2)]
        RUNNING_CONTEXT.get_or_init(|| {
            let ractor = LAYOUT.get()?.as_ref()?.ractor as *const usize;
            find(ractor, RACTOR_FIELDS_SEARCHED, context as usize).map(|field| ractor.add(field) as usize)
        });
        // The GVL lies just before that field, and starts with its owner.
        #[cfg(ruby_lt_3_2)]
        GVL_OWNER.get_or_init(|| {
            let running = (*RUNNING_CONTEXT.get()?)? as *const usize;
            (1..=GVL_FIELDS).map(|back| running.sub(back)).find(|it| it.read() == fields as usize).map(|it| it as usize)
        });
    }
}

fn context_field(thread: Object) -> Option<*mut Context> {
    let layout = LAYOUT.get()?.as_ref().filter(|layout| layout.ractor != 0)?;
    Some(thread_fields(thread).wrapping_add(layout.thread_context_field).cast())
}

/// Where the calling thread's context is kept, and where `thread`'s is.
pub fn contexts(thread: Object) -> Option<(*mut Context, *mut Context)> {
    Some((own_context(), context_field(thread)?)).filter(|(own, _)| !own.is_null())
}

/// For a thread that is not running. No collection may start meanwhile.
#[cfg(ruby_lt_3_2)]
pub fn has_ended(thread: Object) -> bool {
    // SAFETY: `thread` is marked, and only a collection frees its context. That starts with the VM stack, which is
    // cleared when the thread ends.
    context_field(thread).is_some_and(|field| unsafe {
        let context = field.read_volatile().cast::<usize>();
        context.is_null() || context.read_volatile() == 0
    })
}

/// Where `thread` keeps its context, which is outside Ruby's heap. 0 if that is not known.
#[cfg(ruby_lt_3_2)]
pub fn context_address(thread: Object) -> usize {
    context_field(thread).map_or(0, |field| field as usize)
}

/// Whether the thread with this `context_address` was the last to take the GVL. Safe in a signal handler.
#[cfg(ruby_lt_3_2)]
pub fn ran_last(context_address: usize) -> Option<bool> {
    let (running, own) = ((*RUNNING_CONTEXT.get()?)? as *const Context, context_address as *const Context);
    // SAFETY: the main Ractor outlives the sampler, and the thread is marked.
    (!own.is_null()).then(|| unsafe { running.read_volatile() == own.read_volatile() })
}

/// Whether that thread still has it.
#[cfg(ruby_lt_3_2)]
pub fn owns_gvl(context_address: usize) -> Option<bool> {
    let (owner, layout) = ((*GVL_OWNER.get()?)? as *const usize, LAYOUT.get()?.as_ref()?);
    let thread = context_address.checked_sub(layout.thread_context_field * size_of::<usize>())?;
    // SAFETY: the main Ractor outlives the sampler.
    Some(unsafe { owner.read_volatile() } == thread)
}
