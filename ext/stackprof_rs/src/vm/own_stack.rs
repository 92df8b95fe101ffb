//! The calling thread's stack, read on request from Ruby code, when it is whole.

use std::ptr::null_mut;

use magnus::Ruby;
use rb_sys::VALUE;

use super::{FrameDescription, Object, describe_frame};

const MOST_FRAMES: usize = 2048;

/// Frames and their lines, leaf first.
pub fn own_stack(ruby: &Ruby) -> Vec<(FrameDescription, Option<u32>)> {
    // On the machine's stack, where the collector sees the frames and so does not move them.
    let (mut frames, mut lines) = ([0 as VALUE; MOST_FRAMES], [0; MOST_FRAMES]);
    let lines_out = if super::has_early_yjit() { null_mut() } else { lines.as_mut_ptr() };
    // SAFETY: the GVL is held, and both buffers have room for the limit.
    let depth = unsafe { rb_sys::rb_profile_frames(0, MOST_FRAMES as _, frames.as_mut_ptr(), lines_out) };
    let described = frames.iter().zip(&lines).take(depth as usize).filter_map(|(&frame, &line)| {
        Some((describe_frame(ruby, Object::from_raw(frame))?, u32::try_from(line).ok().filter(|&line| line > 0)))
    });
    described.collect()
}
