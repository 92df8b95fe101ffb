//! From one frame's registers to its caller's.
//!
//! This is not left to framehop, which guesses by the frame pointer without saying so, cannot run the expressions of
//! signal frames, and puts no bound on those that it runs.

use gimli::{Encoding, EvaluationResult, Expression, LittleEndian, Location, Value};

use super::cfi::{Formula, Rule, Saved, Slice};
use super::end::End;
use super::registers::{Architecture, Registers};

/// An expression can branch backwards.
const MOST_OPERATIONS: u32 = 200;

pub(super) struct Stepper<'a> {
    architecture: &'a Architecture,
    stack: &'a [u8],
    stack_start: u64,
    /// Clears the signature that aarch64 may put in the high bits of a return address.
    code_mask: u64,
    registers: Registers,
    /// The frame was stopped between two instructions, and not by making a call.
    is_interrupted: bool,
}

impl<'a> Stepper<'a> {
    /// No code lies above `highest_code`.
    pub fn new(architecture: &'a Architecture, registers: Registers, stack: &'a [u8], highest_code: u64) -> Self {
        let mask = u64::MAX.checked_shr(highest_code.leading_zeros()).unwrap_or(0);
        let code_mask = if architecture.link_register.is_some() { mask } else { u64::MAX };
        let stack_start = registers.0[architecture.sp];
        Self { architecture, stack, stack_start, code_mask, registers, is_interrupted: true }
    }

    /// Inside the instruction that is running, or the call that has yet to return.
    pub fn address(&self) -> u64 {
        self.registers.0[self.architecture.pc].wrapping_sub(u64::from(!self.is_interrupted))
    }

    pub fn by_rule(&mut self, rule: &Rule) -> Result<(), End> {
        let has_return_address = rule.saved.iter().any(|&(register, _)| register == rule.return_register);
        // A link register that has no rule is still in use, which only the innermost frame's can be.
        if !(has_return_address || (self.is_interrupted && self.architecture.link_register.is_some())) {
            return Err(End::EntryPoint);
        }
        let cfa = self.evaluate(&rule.cfa, None)?;
        let mut caller = self.registers;
        caller.0[self.architecture.sp] = cfa;
        for (register, saved) in &rule.saved {
            let value = match saved {
                Saved::At(formula) => self.evaluate(formula, Some(cfa)).and_then(|address| self.read(address)),
                Saved::Is(formula) => self.evaluate(formula, Some(cfa)),
            };
            match (value, caller.0.get_mut(*register)) {
                (Ok(value), Some(restored)) => *restored = value,
                (Err(end), _) if *register == rule.return_register => return Err(end),
                // In an epilogue, a rule may still name the slot below the stack that a register was popped from.
                _ => {}
            }
        }
        let return_address = *caller.0.get(rule.return_register).ok_or(End::BadFrame)?;
        self.enter(caller, return_address, rule.is_signal_frame)
    }

    /// For a stub that only jumps, and so has no frame.
    pub fn by_returning(&mut self) -> Result<(), End> {
        let (mut caller, sp) = (self.registers, self.architecture.sp);
        let return_address = match self.architecture.link_register {
            Some(link) => caller.0[link],
            None => {
                caller.0[sp] = caller.0[sp].wrapping_add(8);
                self.read(self.registers.0[sp])?
            }
        };
        self.enter(caller, return_address, false)
    }

    /// Both architectures keep the caller's frame pointer and then the return address where the frame pointer points.
    pub fn by_frame_pointer(&mut self) -> Result<(), End> {
        let &Architecture { sp, frame_pointer, .. } = self.architecture;
        let (mut caller, record) = (self.registers, self.registers.0[frame_pointer]);
        if record < caller.0[sp] || record % 8 != 0 {
            return Err(End::NoUnwindInfo);
        }
        (caller.0[frame_pointer], caller.0[sp]) = (self.read(record)?, record.wrapping_add(16));
        self.enter(caller, self.read(record.wrapping_add(8))?, false)
    }

    fn enter(&mut self, mut caller: Registers, return_address: u64, was_interrupted: bool) -> Result<(), End> {
        let &Architecture { pc, sp, .. } = self.architecture;
        caller.0[pc] = return_address & self.code_mask;
        // That is how a coroutine's stack ends.
        if caller.0[pc] == 0 {
            return Err(End::EntryPoint);
        }
        // A signal handler may run on a stack of its own, and the innermost function may use none.
        let (before, after) = (self.registers.0[sp], caller.0[sp]);
        if !(after > before || was_interrupted || (after == before && self.is_interrupted)) {
            return Err(End::BadFrame);
        }
        (self.registers, self.is_interrupted) = (caller, was_interrupted);
        Ok(())
    }

    fn read(&self, address: u64) -> Result<u64, End> {
        let offset = address.checked_sub(self.stack_start).ok_or(End::BadFrame)?;
        let word = self.stack.get(offset as usize..).and_then(<[u8]>::first_chunk).ok_or(End::StackCopyEnded)?;
        Ok(u64::from_le_bytes(*word))
    }

    fn register(&self, number: usize) -> Result<u64, End> {
        self.registers.0.get(number).copied().ok_or(End::BadFrame)
    }

    fn evaluate(&self, formula: &Formula, cfa: Option<u64>) -> Result<u64, End> {
        match formula {
            Formula::Register(number, offset) => Ok(self.register(*number)?.wrapping_add_signed(*offset)),
            Formula::Cfa(offset) => Ok(cfa.ok_or(End::BadFrame)?.wrapping_add_signed(*offset)),
            Formula::Expression(code, encoding) => {
                super::contained(|| Some(self.run(code, *encoding, cfa))).unwrap_or(Err(End::BadFrame))
            }
        }
    }

    fn run(&self, code: &[u8], encoding: Encoding, cfa: Option<u64>) -> Result<u64, End> {
        let mut evaluation = Expression(Slice::new(code, LittleEndian)).evaluation(encoding);
        evaluation.set_max_iterations(MOST_OPERATIONS);
        cfa.into_iter().for_each(|cfa| evaluation.set_initial_value(cfa));
        let mut state = evaluation.evaluate();
        loop {
            state = match state {
                Ok(EvaluationResult::RequiresRegister { register, .. }) => {
                    evaluation.resume_with_register(Value::Generic(self.register(register.0.into())?))
                }
                Ok(EvaluationResult::RequiresMemory { address, size: 8, .. }) => {
                    evaluation.resume_with_memory(Value::Generic(self.read(address)?))
                }
                Ok(EvaluationResult::Complete) => break,
                _ => return Err(End::BadFrame),
            };
        }
        match evaluation.as_result().first().map(|piece| &piece.location) {
            Some(&Location::Address { address }) => Ok(address),
            _ => Err(End::BadFrame),
        }
    }
}

#[cfg(test)]
#[path = "step_tests.rs"]
mod tests;
