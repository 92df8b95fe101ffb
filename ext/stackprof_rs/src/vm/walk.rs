//! Reading a thread's Ruby stack. `Walker::walk` of the calling thread is safe in a signal handler.

use std::ffi::{c_int, c_void};
use std::ptr::null_mut;
use std::sync::atomic::{AtomicBool, Ordering};

use stackprof_linux::sys::tick_signal;

use super::Object;

/// Three times what Ruby's default VM stack holds.
pub const MAX_FRAMES: usize = 32_768;

#[repr(C)]
struct Target {
    thread: usize,
    own_context: *mut *mut c_void,
    target_context: *mut *mut c_void,
}

unsafe extern "C" {
    safe fn stackprof_rs_install_guard(on_crash: extern "C" fn());
    safe fn stackprof_rs_guard_is_installed() -> c_int;
    fn stackprof_rs_walk(target: &Target, limit: c_int, frames: *mut Object, lines: *mut c_int) -> c_int;
    fn stackprof_rs_copy_stack(from: usize, into: *mut u8, limit: usize) -> usize;
}

/// The right to use the one handler of faults, which serves one walk at a time. A process has only one.
pub struct Guard(());

impl Guard {
    /// `None` after the first call.
    pub(super) fn install() -> Option<Self> {
        static IS_INSTALLED: AtomicBool = AtomicBool::new(false);
        (!IS_INSTALLED.swap(true, Ordering::Relaxed)).then(|| {
            stackprof_rs_install_guard(before_crash_report);
            Self(())
        })
    }

    /// Copies as much of the machine's stack as can be read.
    pub fn copy_stack(&mut self, from: u64, into: &mut [u8]) -> usize {
        // SAFETY: `into` is valid for writing, and faults are caught in C.
        unsafe { stackprof_rs_copy_stack(from as usize, into.as_mut_ptr(), into.len()) }
    }
}

/// Ruby's report nearly fills the signal stack. A tick that did not fit would end the process before the report did.
extern "C" fn before_crash_report() {
    tick_signal::block_in_this_thread();
}

/// False while Ruby compacts its heap, which takes SIGSEGV for a read barrier, and after a library has taken it.
/// Only a stack that is known to be whole may then be walked.
pub fn is_guarded() -> bool {
    stackprof_rs_guard_is_installed() != 0
}

/// Tells which library or program holds the VM.
pub fn function_in_ruby() -> *const () {
    rb_sys::rb_profile_frames as *const ()
}

/// Call on a thread that is not Ruby's before it walks others.
pub fn prepare_thread() {
    #[cfg(ruby_lt_3_3)]
    super::before_3_3::prepare_thread();
}

/// The stack was changing.
#[derive(Clone, Copy, Debug)]
pub struct Fault;

/// A stack, leaf first. A line is 0 where it is not known.
#[derive(Clone, Copy)]
pub struct Frames<'a> {
    pub objects: &'a [Object],
    pub lines: &'a [c_int],
}

impl Frames<'_> {
    /// How many frames, from the root on, are the same in both.
    #[inline]
    pub fn shared_root(self, other: Frames<'_>) -> usize {
        shared_end(self.objects, other.objects).min(shared_end(self.lines, other.lines))
    }
}

/// Compares many at a time, because an exact count of allocations does this for every object.
fn shared_end<T: PartialEq>(new: &[T], old: &[T]) -> usize {
    const AT_A_TIME: usize = 8;
    let chunks = new.rchunks_exact(AT_A_TIME).zip(old.rchunks_exact(AT_A_TIME));
    let same = |(new, old): &(&[T], &[T])| new.iter().zip(*old).fold(true, |same, (new, old)| same & (new == old));
    let whole = AT_A_TIME * chunks.take_while(same).count();
    let rest = new[..new.len() - whole].iter().rev().zip(old[..old.len() - whole].iter().rev());
    whole + rest.take_while(|(new, old)| new == old).count()
}

/// Room for the deepest stack. Its pages cost nothing until a walk reaches them.
pub(super) fn empty_frames() -> Box<[Object]> {
    // SAFETY: an `Object` is a transparent `usize`, and 0 is `NONE`.
    unsafe { Box::from_raw(Box::into_raw(vec![0_usize; MAX_FRAMES].into_boxed_slice()) as *mut [Object]) }
}

/// Buffers for one stack.
pub struct Walker {
    objects: Box<[Object]>,
    lines: Box<[c_int]>,
    depth: usize,
    with_lines: bool,
}

impl Walker {
    pub fn new() -> Self {
        let with_lines = !super::has_early_yjit();
        Self { objects: empty_frames(), lines: vec![0; MAX_FRAMES].into(), depth: 0, with_lines }
    }

    /// Walks `thread`, or the calling thread. No other thread may be collecting garbage.
    pub fn walk(&mut self, _: &mut Guard, thread: Option<Object>) -> Result<(), Fault> {
        self.depth = 0;
        let target = match thread {
            None => Target { thread: 0, own_context: null_mut(), target_context: null_mut() },
            Some(thread) => other_thread(thread).ok_or(Fault)?,
        };
        let lines = if self.with_lines { self.lines.as_mut_ptr() } else { null_mut() };
        // SAFETY: both buffers hold `MAX_FRAMES`, the thread is marked, and faults are caught in C.
        let depth = unsafe { stackprof_rs_walk(&target, MAX_FRAMES as c_int, self.objects.as_mut_ptr(), lines) };
        self.depth = usize::try_from(depth).map_err(|_| Fault)?;
        Ok(())
    }

    pub fn frames(&self) -> Frames<'_> {
        Frames { objects: &self.objects[..self.depth], lines: &self.lines[..self.depth] }
    }
}

#[cfg(ruby_gte_3_3)]
fn other_thread(thread: Object) -> Option<Target> {
    Some(Target { thread: thread.0, own_context: null_mut(), target_context: null_mut() })
}

#[cfg(ruby_lt_3_3)]
fn other_thread(thread: Object) -> Option<Target> {
    let (own_context, target_context) = super::before_3_3::contexts(thread)?;
    Some(Target { thread: thread.0, own_context, target_context })
}
