//! The calling thread's stack, read on request from Ruby code, when it is whole.

use std::ptr::null_mut;
use std::sync::LazyLock;

use magnus::rb_sys::FromRawValue;
use magnus::{RString, Ruby, Value, prelude::*};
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

/// What to do with a frame in some file.
pub enum Verdict {
    Take,
    Skip,
    GiveUp,
}

/// The file and line of the innermost frame that `judge` takes. The file is Ruby's own String.
pub fn find_caller(_gvl: &Ruby, judge: impl Fn(&[u8]) -> Verdict) -> Option<(Object, Option<u32>)> {
    /// Ruby finds the line of every frame that it gives, and the app's is most often among the first.
    const FIRST_TRY: usize = 64;
    static WITH_LINES: LazyLock<bool> = LazyLock::new(|| !super::has_early_yjit());
    let found = find_within::<FIRST_TRY>(*WITH_LINES, &judge);
    found.unwrap_or_else(|| find_within::<{ 8 * FIRST_TRY }>(*WITH_LINES, &judge).flatten())
}

/// `None` if there are more frames to look at.
#[inline(never)]
fn find_within<const DEPTH: usize>(
    with_lines: bool,
    judge: &impl Fn(&[u8]) -> Verdict,
) -> Option<Option<(Object, Option<u32>)>> {
    let (mut frames, mut lines) = ([0 as VALUE; DEPTH], [0; DEPTH]);
    let lines_out = if with_lines { lines.as_mut_ptr() } else { null_mut() };
    // SAFETY: the GVL is held, and both buffers have room for the limit.
    let depth = unsafe { rb_sys::rb_profile_frames(0, DEPTH as _, frames.as_mut_ptr(), lines_out) } as usize;
    for (&frame, line) in frames[..depth].iter().zip(lines) {
        let ask = |question: unsafe extern "C" fn(VALUE) -> VALUE| {
            // SAFETY: each takes a frame, and returns a String of its instruction sequence or nil.
            RString::from_value(unsafe { Value::from_raw(question(frame)) })
        };
        let Some(path) = ask(rb_sys::rb_profile_frame_path) else { continue };
        let file = ask(rb_sys::rb_profile_frame_absolute_path).unwrap_or(path);
        match super::with_bytes(file, judge) {
            Verdict::Take => {
                return Some(Some((Object::of(file.as_value()), u32::try_from(line).ok().filter(|&it| it > 0))));
            }
            Verdict::Skip => {}
            Verdict::GiveUp => return Some(None),
        }
    }
    (depth < DEPTH).then_some(None)
}
