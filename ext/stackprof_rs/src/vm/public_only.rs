//! What takes the place, in the portable build, of the modules that read Ruby's private structures.

/// Frames have no names without the GVL.
pub mod without_gvl {
    use crate::vm::walk::Guard;
    use crate::vm::{FrameDescription, Object};

    pub fn frame(_: &mut Guard, _: Object) -> Option<FrameDescription> {
        None
    }
}

/// No recording follows the heap, so it may as well be empty.
pub mod heap {
    use std::io;
    use std::ops::Range;

    use magnus::Ruby;

    use crate::vm::gc::Collector;

    pub struct HeapMap;

    impl HeapMap {
        pub fn read(_gvl: &Ruby) -> Self {
            Self
        }

        pub fn pages(&self) -> impl Iterator<Item = &Range<usize>> {
            std::iter::empty()
        }

        pub fn each_object(&self, _visit: impl FnMut(usize, usize)) {}

        pub fn size_of(&self, _address: usize) -> Option<usize> {
            None
        }
    }

    pub fn each_move(_: &Collector, _: Range<usize>, _visit: impl FnMut(usize, usize)) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }
}

/// Nothing catches a fault, so only a stack that is whole is walked: the caller's at a safe point, or another thread's
/// while the caller holds the GVL.
pub mod walking {
    use std::ffi::c_int;

    use crate::vm::Object;

    pub fn install_guard() {}

    pub fn is_guarded() -> bool {
        false
    }

    pub fn copy_stack(_from: u64, _into: &mut [u8]) -> usize {
        0
    }

    /// A walk of a whole stack gives nothing else.
    pub fn is_frame(_: Object) -> bool {
        true
    }

    pub fn prepare_thread() {}

    /// Returns the depth. `lines` is as long as `frames`.
    pub fn walk(thread: Option<Object>, frames: &mut [Object], lines: Option<&mut [c_int]>) -> Option<usize> {
        let (limit, lines) = (frames.len() as c_int, lines.map_or(std::ptr::null_mut(), <[c_int]>::as_mut_ptr));
        // SAFETY: both buffers hold `limit`, the thread is marked, and the stack is whole.
        let depth = unsafe {
            match thread {
                None => rb_sys::rb_profile_frames(0, limit, frames.as_mut_ptr().cast(), lines),
                #[cfg(ruby_gte_3_3)]
                Some(thread) => {
                    rb_sys::rb_profile_thread_frames(thread.raw(), 0, limit, frames.as_mut_ptr().cast(), lines)
                }
                #[cfg(ruby_lt_3_3)]
                Some(_) => return None,
            }
        };
        depth.try_into().ok()
    }
}
