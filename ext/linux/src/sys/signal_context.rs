//! Where a signal found its thread. Runs in signal handlers.

use crate::unwind::Registers;

#[derive(Clone, Copy)]
pub struct SignalContext<'a>(pub(super) &'a libc::mcontext_t);

impl SignalContext<'_> {
    #[cfg(target_arch = "x86_64")]
    pub fn registers(self) -> Option<Registers> {
        use libc::*;
        let first = [REG_RAX, REG_RBX, REG_RCX, REG_RDX, REG_RSI, REG_RDI, REG_RBP, REG_RSP, REG_RIP];
        Registers::from_perf(first.into_iter().chain(REG_R8..=REG_R15).map(|index| self.0.gregs[index as usize] as u64))
    }

    #[cfg(target_arch = "aarch64")]
    pub fn registers(self) -> Option<Registers> {
        Registers::from_perf(self.0.regs.iter().copied().chain([self.0.sp, self.0.pc]))
    }

    #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
    pub fn registers(self) -> Option<Registers> {
        None
    }
}

/// An address above every frame of the main thread: the kernel puts the program's name at the top of that stack.
pub fn main_stack_top() -> u64 {
    // SAFETY: takes no pointer.
    unsafe { libc::getauxval(libc::AT_EXECFN) as u64 }
}
