//! Reading a thread's Ruby stack. `Walker::walk` of the calling thread is safe in a signal handler.

use std::ffi::c_int;
use std::sync::atomic::{AtomicBool, Ordering};

pub use super::walking::{is_guarded, prepare_thread};
use super::{Object, walking};

/// Three times what Ruby's default VM stack holds.
pub const MAX_FRAMES: usize = 32_768;

/// The right to use the one handler of faults, which serves one walk at a time. A process has only one.
pub struct Guard(());

impl Guard {
    /// `None` after the first call.
    pub(super) fn install() -> Option<Self> {
        static IS_INSTALLED: AtomicBool = AtomicBool::new(false);
        (!IS_INSTALLED.swap(true, Ordering::Relaxed)).then(|| {
            walking::install_guard();
            Self(())
        })
    }

    /// Copies as much of the machine's stack as can be read.
    pub fn copy_stack(&mut self, from: u64, into: &mut [u8]) -> usize {
        walking::copy_stack(from, into)
    }
}

/// Tells which library or program holds the VM.
pub fn function_in_ruby() -> *const () {
    rb_sys::rb_profile_frames as *const ()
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
        self.depth =
            walking::walk(thread, &mut self.objects, self.with_lines.then_some(&mut self.lines)).ok_or(Fault)?;
        Ok(())
    }

    pub fn frames(&self) -> Frames<'_> {
        Frames { objects: &self.objects[..self.depth], lines: &self.lines[..self.depth] }
    }
}
