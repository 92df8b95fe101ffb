//! What the profiler needs from any Unix. Knows nothing of Ruby.

#![allow(unsafe_code)]

pub mod clock;
pub mod spare_stack;
pub mod thread;
mod thread_ids;

/// The kernel's id of a thread, as `Thread#native_thread_id` gives it.
pub type Tid = i32;
