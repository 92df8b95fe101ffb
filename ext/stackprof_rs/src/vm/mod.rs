//! Every `unsafe` call into CRuby, and every difference between its versions.

mod allocations;
pub mod around;
#[cfg(feature = "linux")]
mod backtrace;
#[cfg(ruby_lt_3_3)]
mod before_3_3;
mod frames;
pub mod gc;
pub mod gvl;
#[cfg(feature = "linux")]
pub mod heap;
pub mod hooks;
pub mod objects;
mod own_stack;
pub mod plain;
pub mod postponed;
#[cfg(not(feature = "linux"))]
mod public_only;
pub mod stack;
#[cfg(feature = "linux")]
mod stopped_walk;
mod text;
pub mod thread;
mod undo;
pub mod walk;
#[cfg(feature = "linux")]
mod walking;
mod with_gvl;
#[cfg(feature = "linux")]
pub mod without_gvl;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicUsize, Ordering};

pub use allocations::count_allocations;
#[cfg(feature = "linux")]
pub use backtrace::backtrace;
pub use frames::{FrameDescription, describe_frame};
use magnus::rb_sys::{AsRawValue, FromRawValue};
use magnus::{Error, Ruby, Value};
pub use own_stack::{Verdict, find_caller, own_stack};
#[cfg(not(feature = "linux"))]
use public_only::walking;
#[cfg(not(feature = "linux"))]
pub use public_only::{heap, without_gvl};
use rb_sys::VALUE;

use crate::platform::{spare_stack, unseen};
#[cfg(feature = "linux")]
pub use stopped_walk::{SeenFrames, StoppedWalker};
pub use text::{dynamic_symbol, from_ruby_text, needs_converting, with_bytes};
pub use undo::unless_returned;
pub use with_gvl::WithGvl;

/// Ruby says when a thread releases, wants and gets the GVL.
pub const HAS_GVL_HOOKS: bool = cfg!(ruby_gte_3_2);
/// 3.2 says nothing when a thread yields the GVL, until that thread has had a CPU again and asks for it back.
pub const REPORTS_YIELDS: bool = cfg!(ruby_gte_3_3);
/// Before 3.3 a GC hook slows every allocation, and can crash a program that starts a Ractor.
pub const HAS_HARMLESS_GC_HOOKS: bool = cfg!(ruby_gte_3_3);
/// A finished Thread leaves its native thread waiting for a few seconds, for the next `Thread.new`.
pub const POOLS_THREADS: bool = cfg!(ruby_lt_3_3);

/// A Ruby object as plain bits, for atomics and for threads that are not Ruby's. Whoever keeps one must mark it. Only
/// this module can make one, and only from what Ruby gave.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(transparent)]
pub struct Object(usize);

impl Object {
    pub const NONE: Self = Self(0);

    /// `nil` and the other immediates become `NONE`.
    pub fn of(value: Value) -> Self {
        Self::from_raw(value.as_raw())
    }

    /// Keeps immediates, which `pin` passes over. `false` becomes `NONE`.
    pub fn any(value: Value) -> Self {
        Self(value.as_raw() as usize)
    }

    fn from_raw(value: VALUE) -> Self {
        if rb_sys::SPECIAL_CONST_P(value) { Self::NONE } else { Self(value as usize) }
    }

    #[cfg(test)]
    pub fn made_up(address: usize) -> Self {
        Self(address)
    }

    pub fn address(self) -> usize {
        self.0
    }

    fn raw(self) -> VALUE {
        self.0 as VALUE
    }

    pub fn value(self, _gvl: &Ruby) -> Value {
        // SAFETY: it came from a `Value` and has been marked since; `NONE` is `false`.
        unsafe { Value::from_raw(self.raw()) }
    }
}

pub struct AtomicObject(AtomicUsize);

impl AtomicObject {
    pub const fn new() -> Self {
        Self(AtomicUsize::new(0))
    }

    pub fn get(&self) -> Object {
        Object(self.0.load(Ordering::Acquire))
    }

    pub fn set(&self, object: Object) {
        self.0.store(object.0, Ordering::Release);
    }
}

/// For callbacks from C, which a panic must not unwind into.
fn contain_panic(work: impl FnOnce()) {
    drop(catch_unwind(AssertUnwindSafe(|| unseen(work))));
}

/// The same, on a spare stack, for a callback that allocates no Ruby object and runs no Ruby code.
#[inline]
fn contain_on_spare_stack(work: impl FnOnce()) {
    spare_stack::run(|| unseen(work));
}

/// For callbacks that Ruby makes with the GVL held.
fn ruby_in_callback() -> Ruby {
    // SAFETY: callers are on a Ruby thread that holds the GVL.
    unsafe { Ruby::get_unchecked() }
}

/// An extension built for another Ruby loads without complaint, and then misreads its structures.
pub fn check_version(ruby: &Ruby) -> Result<(), Error> {
    let built = (rb_sys::RUBY_API_VERSION_MAJOR as i32, rb_sys::RUBY_API_VERSION_MINOR as i32);
    // SAFETY: a constant array of three numbers.
    let running = unsafe { (rb_sys::ruby_api_version[0], rb_sys::ruby_api_version[1]) };
    if built == running {
        return Ok(());
    }
    let message = format!(
        "stackprof_rs was built for Ruby {}.{}, not {}.{}; reinstall the gem with this Ruby",
        built.0, built.1, running.0, running.1
    );
    Err(Error::new(ruby.exception_load_error(), message))
}

/// Methods defined within `define` may be called from any Ractor.
pub fn ractor_safe<T>(_gvl: &Ruby, define: impl FnOnce() -> T) -> T {
    // SAFETY: sets a flag that Ruby reads when an extension defines a method.
    unsafe { rb_sys::rb_ext_ractor_safe(true) };
    let result = define();
    // SAFETY: as above.
    unsafe { rb_sys::rb_ext_ractor_safe(false) };
    result
}

/// One-time set-up that needs the main Ractor's GVL. `None` if it has been done.
pub fn prepare(ruby: &Ruby) -> Option<walk::Guard> {
    let guard = walk::Guard::install()?;
    #[cfg(all(ruby_lt_3_3, feature = "linux"))]
    before_3_3::prepare(ruby);
    #[cfg(all(ruby_lt_3_2, feature = "linux"))]
    without_gvl::prepare(ruby);
    thread::prepare(ruby);
    Some(guard)
}

/// Whether this process runs Ruby threads on a shared pool of native ones (`RUBY_MN_THREADS=1`).
pub fn shares_native_threads() -> bool {
    description_has("+MN")
}

/// The YJIT of 3.1 and 3.2, which is on from the start or never. Asking for the line of one of its frames can fault.
pub fn has_early_yjit() -> bool {
    cfg!(ruby_lt_3_3) && description_has("+YJIT")
}

fn description_has(feature: &str) -> bool {
    use magnus::Module;
    let description = Ruby::get().ok().and_then(|ruby| ruby.class_object().const_get("RUBY_DESCRIPTION").ok());
    description.is_some_and(|description: String| description.contains(feature))
}
