//! Registers and stack bytes on their way from a signal handler to the sampler. `Outbox` runs in signal handlers.
//!
//! A fixed set of buffers goes round: the handler fills a spare one, and the sampler gives it back.

use rtrb::{Consumer, Producer, RingBuffer};

use super::flags::WAKEUP;
use crate::platform::signal_context;
use crate::platform::unwind::Registers;
use crate::vm::walk::Guard;

const STACK_BYTES: usize = 32 << 10;
const BUFFERS: usize = 128;

pub struct NativeCopy {
    /// The time of the record that this copy belongs to, by which the two are matched.
    time_ns: u64,
    registers: Registers,
    bytes: Box<[u8]>,
    length: usize,
}

impl NativeCopy {
    pub fn time_ns(&self) -> u64 {
        self.time_ns
    }

    pub fn registers(&self) -> &Registers {
        &self.registers
    }

    pub fn stack(&self) -> &[u8] {
        &self.bytes[..self.length]
    }
}

pub(super) struct Outbox {
    spare: Consumer<Box<NativeCopy>>,
    filled: Producer<Box<NativeCopy>>,
    main_stack_top: u64,
}

pub struct Inbox {
    spare: Producer<Box<NativeCopy>>,
    filled: Consumer<Box<NativeCopy>>,
}

pub(super) fn open() -> (Outbox, Inbox) {
    let ((to_spare, spare), (to_filled, filled)) = (RingBuffer::new(BUFFERS), RingBuffer::new(BUFFERS));
    let mut inbox = Inbox { spare: to_spare, filled };
    for _ in 0..BUFFERS {
        let bytes = vec![0; STACK_BYTES].into();
        inbox.give_back(Box::new(NativeCopy { time_ns: 0, registers: Registers::default(), bytes, length: 0 }));
    }
    (Outbox { spare, filled: to_filled, main_stack_top: signal_context::main_stack_top() }, inbox)
}

impl Outbox {
    /// Returns false if no buffer is spare.
    pub(super) fn send(&mut self, guard: &mut Guard, registers: Registers, time_ns: u64) -> bool {
        let Ok(mut copy) = self.spare.pop() else { return false };
        // Ruby's other stacks have its VM stack above them, so only this one would often end in a fault.
        let room = self.main_stack_top.wrapping_sub(registers.sp()).min(STACK_BYTES as u64) as usize;
        copy.length = guard.copy_stack(registers.sp(), &mut copy.bytes[..room]);
        (copy.time_ns, copy.registers) = (time_ns, registers);
        // Each queue has room for every buffer, and a handler may not free one in any case.
        self.filled.push(copy).unwrap_or_else(std::mem::forget);
        if self.spare.slots() == BUFFERS / 2 {
            WAKEUP.wake();
        }
        true
    }
}

impl Inbox {
    /// Skips those whose records did not fit in the ring.
    pub fn take(&mut self, time_ns: u64) -> Option<Box<NativeCopy>> {
        while self.filled.peek().ok()?.time_ns != time_ns {
            let orphan = self.filled.pop().ok()?;
            self.give_back(orphan);
        }
        self.filled.pop().ok()
    }

    pub fn give_back(&mut self, copy: Box<NativeCopy>) {
        drop(self.spare.push(copy));
    }
}
