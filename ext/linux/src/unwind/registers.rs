//! A thread's general registers, by their DWARF numbers. Safe in a signal handler.

const MOST_REGISTERS: usize = 33;

/// What unwinding needs to know of a processor. It is data, so that one machine can test the rules of another.
pub(super) struct Architecture {
    pub pc: usize,
    pub sp: usize,
    pub frame_pointer: usize,
    /// Where a call leaves its return address, if not on the stack.
    pub link_register: Option<usize>,
    perf_mask: u64,
    /// The DWARF number of each register in `perf_mask`.
    perf_order: &'static [u8],
}

pub(super) const X86_64: Architecture = Architecture {
    pc: 16,
    sp: 7,
    frame_pointer: 6,
    link_register: None,
    // ax, bx, cx, dx, si, di, bp, sp and ip; then r8 to r15.
    perf_mask: 0xff_01ff,
    perf_order: &[0, 3, 2, 1, 4, 5, 6, 7, 16, 8, 9, 10, 11, 12, 13, 14, 15],
};

pub(super) const AARCH64: Architecture = Architecture {
    pc: 32,
    sp: 31,
    frame_pointer: 29,
    link_register: Some(30),
    // x0 to x30, sp and pc.
    perf_mask: (1 << 33) - 1,
    perf_order: &[
        0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29,
        30, 31, 32,
    ],
};

pub(super) const HOST: &Architecture = if cfg!(target_arch = "aarch64") { &AARCH64 } else { &X86_64 };

#[derive(Clone, Copy, Debug)]
pub struct Registers(pub(super) [u64; MOST_REGISTERS]);

impl Default for Registers {
    fn default() -> Self {
        Self([0; MOST_REGISTERS])
    }
}

impl Registers {
    /// For `perf_event_attr.sample_regs_user`.
    pub const PERF_MASK: u64 = HOST.perf_mask;

    /// From the values of `PERF_MASK`, lowest bit first. `None` if there are too few.
    pub fn from_perf(values: impl IntoIterator<Item = u64>) -> Option<Self> {
        let (mut registers, mut values) = (Self::default(), values.into_iter());
        for &number in HOST.perf_order {
            *registers.0.get_mut(usize::from(number))? = values.next()?;
        }
        Some(registers)
    }

    /// With 0 in all the others.
    pub fn at(pc: u64, sp: u64) -> Self {
        let mut registers = Self::default();
        (registers.0[HOST.pc], registers.0[HOST.sp]) = (pc, sp);
        registers
    }

    pub fn pc(&self) -> u64 {
        self.0[HOST.pc]
    }

    pub fn sp(&self) -> u64 {
        self.0[HOST.sp]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn perf_gives_a_value_for_each_register() {
        for architecture in [X86_64, AARCH64] {
            let mut numbers = architecture.perf_order.to_vec();
            numbers.sort_unstable();
            assert_eq!(numbers, Vec::from_iter(0..architecture.perf_mask.count_ones() as u8));
        }
        assert!(Registers::from_perf([1, 2, 3]).is_none());
    }
}
