//! Unwinds a whole stack.

use std::ops::ControlFlow;

use super::end::End;
use super::registers::HOST;
use super::step::Stepper;
use super::{AddressSpace, Location, ModuleKind, Modules, Registers};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Unwound {
    pub end: End,
    /// How many callers were found in each way.
    pub by_cfi: u32,
    pub by_frame_pointer: u32,
}

impl AddressSpace {
    /// `stack` holds the bytes from the stack pointer up. `frames` becomes the stack, leaf first, and is never empty.
    pub fn unwind(
        &self,
        modules: &mut Modules,
        registers: &Registers,
        stack: &[u8],
        max_frames: usize,
        frames: &mut Vec<Location>,
    ) -> Unwound {
        frames.clear();
        self.unwind_until(modules, registers, stack, |_, location| {
            if frames.len() >= max_frames.max(1) {
                return ControlFlow::Break(());
            }
            frames.push(location);
            ControlFlow::Continue(())
        })
    }

    /// Visits each frame from the leaf on. `visit` must break at some depth: damaged rules can lead in a circle.
    pub fn unwind_until(
        &self,
        modules: &mut Modules,
        registers: &Registers,
        stack: &[u8],
        mut visit: impl FnMut(&Modules, Location) -> ControlFlow<()>,
    ) -> Unwound {
        let mut stepper = Stepper::new(HOST, *registers, stack, self.highest_address());
        let mut location = self.locate(modules, stepper.address());
        let mut unwound = Unwound { end: End::MaxFrames, by_cfi: 0, by_frame_pointer: 0 };
        if visit(modules, location).is_break() {
            return unwound;
        }
        loop {
            let module = modules.get_mut(location.module);
            let (is_stub, is_entry) = (module.is_stub(location.address), module.is_entry(location.address));
            let (stepped, is_guess) = match module.rule(location.address) {
                _ if is_entry => (Err(End::EntryPoint), false),
                Some(rule) => (stepper.by_rule(rule), false),
                None if is_stub => (stepper.by_returning(), false),
                None => (stepper.by_frame_pointer(), true),
            };
            let caller = stepped.and_then(|()| self.caller(modules, stepper.address()));
            location = match caller {
                Ok(location) => location,
                // Code without a frame pointer keeps anything in that register.
                Err(end) if is_guess && (end != End::StackCopyEnded || unwound.by_frame_pointer == 0) => {
                    return Unwound { end: if end == End::Uretprobe { end } else { End::NoUnwindInfo }, ..unwound };
                }
                Err(end) => return Unwound { end, ..unwound },
            };
            if visit(modules, location).is_break() {
                return unwound;
            }
            *if is_guess { &mut unwound.by_frame_pointer } else { &mut unwound.by_cfi } += 1;
        }
    }

    fn caller(&self, modules: &mut Modules, address: u64) -> Result<Location, End> {
        let location = self.locate(modules, address);
        match modules.get(location.module).kind() {
            // The trampoline is at the very start of its page.
            _ if self.is_uprobe_page(address.wrapping_add(1)) => Err(End::Uretprobe),
            ModuleKind::Unmapped => Err(End::BadFrame),
            _ => Ok(location),
        }
    }
}
