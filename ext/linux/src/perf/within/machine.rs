//! How a call looks on each architecture. Both are compiled everywhere, so that both are tested.

use byteorder::NativeEndian;
use linux_perf_event_reader::constants::{
    PERF_REG_ARM64_LR, PERF_REG_ARM64_PC, PERF_REG_ARM64_SP, PERF_REG_X86_IP, PERF_REG_X86_SP,
};
use linux_perf_event_reader::{RawData, Regs};

/// The fewest breakpoints that a CPU is likely to have.
pub(super) const BREAKPOINTS: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Machine {
    X86_64,
    Aarch64,
}

/// A thread at a probe. The last two mean something only at a function's first instruction.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Hit {
    pub pc: u64,
    pub sp: u64,
    pub return_address: u64,
    pub caller_sp: u64,
}

impl Machine {
    pub const THIS: Self = if cfg!(target_arch = "aarch64") { Self::Aarch64 } else { Self::X86_64 };
    /// Enough for a return address.
    pub const STACK_BYTES: u32 = 8;

    /// The registers that `hit` reads.
    pub fn register_mask(self) -> u64 {
        match self {
            Self::X86_64 => 1 << PERF_REG_X86_SP | 1 << PERF_REG_X86_IP,
            Self::Aarch64 => 1 << PERF_REG_ARM64_LR | 1 << PERF_REG_ARM64_SP | 1 << PERF_REG_ARM64_PC,
        }
    }

    pub fn breakpoint_length(self) -> u64 {
        match self {
            Self::X86_64 => 8,
            Self::Aarch64 => 4,
        }
    }

    /// From a sample's registers and stack.
    pub fn hit(self, registers: &Regs<'_>, mut stack: RawData<'_>) -> Option<Hit> {
        Some(match self {
            Self::X86_64 => {
                let (pc, sp) = (registers.get(PERF_REG_X86_IP)?, registers.get(PERF_REG_X86_SP)?);
                Hit { pc, sp, return_address: stack.read_u64::<NativeEndian>().ok()?, caller_sp: sp.wrapping_add(8) }
            }
            Self::Aarch64 => {
                let (pc, sp) = (registers.get(PERF_REG_ARM64_PC)?, registers.get(PERF_REG_ARM64_SP)?);
                Hit { pc, sp, return_address: registers.get(PERF_REG_ARM64_LR)?, caller_sp: sp }
            }
        })
    }

    /// Where a direct call goes, from the bytes that end at its return address.
    pub fn callee(self, before: [u8; 5], return_address: u64) -> Option<u64> {
        const CALL_RELATIVE: u8 = 0xe8;
        const BRANCH_AND_LINK: i32 = 0b100101;
        let [opcode, last @ ..] = before;
        let word = i32::from_le_bytes(last);
        let distance = match self {
            Self::X86_64 => (opcode == CALL_RELATIVE).then_some(word),
            // 26 signed bits of instructions, counted from the call itself.
            Self::Aarch64 => (word >> 26 & 0b111111 == BRANCH_AND_LINK).then_some((word << 6 >> 4) - 4),
        };
        Some(return_address.wrapping_add_signed(distance?.into()))
    }
}

#[cfg(test)]
mod tests {
    use linux_perf_event_reader::RawDataU64;

    use super::Machine::{Aarch64, X86_64};
    use super::*;

    #[test]
    fn direct_calls_are_followed_and_others_are_not() {
        assert_eq!(X86_64.callee([0xe8, 0xf0, 0xff, 0xff, 0xff], 0x1010), Some(0x1000));
        assert_eq!(X86_64.callee([0x48, 0x89, 0xc7, 0xff, 0xd0], 0x1010), None);
        // `bl .+16`, `bl .-8` and `blr x1`, each at 0x1000.
        assert_eq!(Aarch64.callee([0, 0x04, 0x00, 0x00, 0x94], 0x1004), Some(0x1010));
        assert_eq!(Aarch64.callee([0, 0xfe, 0xff, 0xff, 0x97], 0x1004), Some(0xff8));
        assert_eq!(Aarch64.callee([0, 0x20, 0x00, 0x3f, 0xd6], 0x1004), None);
    }

    #[test]
    fn the_return_address_is_on_the_stack_or_in_the_link_register() {
        let hit = |machine: Machine, registers: &[u64], top_of_stack: u64| {
            let bytes: Vec<u8> = registers.iter().flat_map(|word| word.to_ne_bytes()).collect();
            let values = RawDataU64::from_raw_data::<NativeEndian>(bytes[..].into());
            machine.hit(&Regs::new(machine.register_mask(), values), top_of_stack.to_ne_bytes()[..].into())
        };
        let (sp, pc, return_address) = (0x7000, 0x1000, 0x2004);
        let expected = |caller_sp| Some(Hit { pc, sp, return_address, caller_sp });
        assert_eq!(hit(X86_64, &[sp, pc], return_address), expected(0x7008));
        assert_eq!(hit(Aarch64, &[return_address, sp, pc], 0), expected(0x7000));
    }
}
