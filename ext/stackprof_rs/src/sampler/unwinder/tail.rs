//! Which native frames go under the innermost Ruby frame.
//!
//! Ruby's own frames are told by their module, since it may have no symbols. They are left out, except for the function
//! of its API that other code has called.

use std::ops::ControlFlow;

use super::Reach;
use crate::platform::unwind::{AddressSpace, End, Location, ModuleId, ModuleKind, Modules};
use crate::sampler::capture::native_copies::NativeCopy;
use crate::vm;

/// The interpreter's loop is several times this. Taking another large function for it only ends a walk early.
const SMALLEST_INTERPRETER_BYTES: u64 = 10 << 10;
const MOST_FRAMES: usize = 512;

#[derive(Default)]
pub(super) struct Tail {
    /// Leaf first.
    pub frames: Vec<Location>,
    pub is_cut: bool,
    /// The walk met an address in no known mapping.
    pub was_lost: bool,
}

fn module_at(space: &AddressSpace, modules: &mut Modules, function: *const ()) -> ModuleId {
    space.locate(modules, function.addr() as u64).module
}

impl Tail {
    pub fn unwind(&mut self, space: &AddressSpace, modules: &mut Modules, copy: &NativeCopy, reach: Reach) {
        let ruby = module_at(space, modules, vm::walk::function_in_ruby());
        let frames = &mut self.frames;
        frames.clear();
        let (mut is_whole, mut is_unmapped) = (false, false);
        let unwound = space.unwind_until(modules, copy.registers(), copy.stack(), |modules, location| {
            let module = modules.get(location.module);
            let is_large = || {
                module.unwind_range(location.address).is_some_and(|it| it.end - it.start >= SMALLEST_INTERPRETER_BYTES)
            };
            is_unmapped = module.kind() == ModuleKind::Unmapped;
            is_whole = module.kind() == ModuleKind::Jit
                || (location.module == ruby && (reach == Reach::FirstRubyFrame || is_large()));
            if is_whole || is_unmapped || frames.len() == MOST_FRAMES {
                return ControlFlow::Break(());
            }
            frames.push(location);
            ControlFlow::Continue(())
        });

        if unwound.end == End::EntryPoint {
            // No Ruby code is running below, so what lies past Ruby's frames only started the thread. A stack with
            // none of them is a library's own coroutine.
            frames.truncate(frames.iter().position(|frame| frame.module == ruby).unwrap_or(frames.len()));
        }
        if frames.iter().any(|frame| frame.module != ruby) && is_in_profiler(space, modules, frames) {
            frames.clear();
        }
        frames.reverse();
        let mut caller = ruby;
        frames.retain(|frame| (std::mem::replace(&mut caller, frame.module), frame.module) != (ruby, ruby));
        frames.reverse();
        self.is_cut = !(is_whole || frames.is_empty() || unwound.end == End::EntryPoint);
        self.was_lost = is_unmapped || [End::BadFrame, End::NoUnwindInfo].contains(&unwound.end);
    }
}

/// The profiler's hooks run under any method, and are no part of it.
fn is_in_profiler(space: &AddressSpace, modules: &mut Modules, frames: &[Location]) -> bool {
    let own = module_at(space, modules, module_at as *const ());
    frames.iter().any(|frame| frame.module == own)
}
