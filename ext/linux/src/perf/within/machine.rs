//! How a call looks on each architecture. Both are compiled everywhere, so that both are tested.

use super::super::record::Fields;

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

    /// In perf's numbers: sp and ip, or lr, sp and pc.
    pub fn register_mask(self) -> u64 {
        match self {
            Self::X86_64 => 0b11 << 7,
            Self::Aarch64 => 0b111 << 30,
        }
    }

    pub fn breakpoint_length(self) -> u64 {
        match self {
            Self::X86_64 => 8,
            Self::Aarch64 => 4,
        }
    }

    /// From a sample's registers and stack.
    pub fn hit(self, fields: &mut Fields<'_>) -> Option<Hit> {
        let link = if self == Self::Aarch64 { Some(fields.word()?) } else { None };
        let (sp, pc) = (fields.word()?, fields.word()?);
        let pushed = || Some((Fields(fields.stack()?).word()?, sp.wrapping_add(8)));
        let (return_address, caller_sp) = link.map(|link| (link, sp)).or_else(pushed)?;
        Some(Hit { pc, sp, return_address, caller_sp })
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
        let hit = |machine: Machine, words: &[u64]| {
            machine.hit(&mut Fields(&words.iter().flat_map(|word| word.to_ne_bytes()).collect::<Vec<_>>()))
        };
        let (sp, pc, return_address) = (0x7000, 0x1000, 0x2004);
        let expected = |caller_sp| Some(Hit { pc, sp, return_address, caller_sp });
        assert_eq!(hit(X86_64, &[sp, pc, 8, return_address, 8]), expected(0x7008));
        assert_eq!(hit(Aarch64, &[return_address, sp, pc, 8, 0, 8]), expected(0x7000));
    }
}
