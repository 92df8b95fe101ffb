//! Steps by hand-assembled call frame information, for both architectures on any machine.

use super::super::cfi::Cfi;
use super::super::registers::{AARCH64, X86_64};
use super::*;

const FUNCTION: u64 = 0x1000;
const CALLER: u64 = 0x2000;
const SP: u64 = 0x7000;

/// One function of 256 bytes. Instructions count in bytes on x86-64, and in fours on aarch64.
fn cfi(architecture: &Architecture, instructions: &[u8]) -> Cfi {
    let entry = |body: &[u8]| [&(body.len() as u32).to_le_bytes(), body].concat();
    let cie = entry(match architecture.link_register {
        // The CFA is sp, and the return address is in x30.
        Some(_) => &[0, 0, 0, 0, 1, 0, 4, 0x78, 30, 0x0c, 31, 0],
        // The CFA is rsp + 8, and the return address is just below it.
        None => &[0, 0, 0, 0, 1, 0, 1, 0x78, 16, 0x0c, 7, 8, 0x90, 1],
    });
    let to_cie = (cie.len() as u32 + 4).to_le_bytes();
    let fde = entry(&[&to_cie[..], &FUNCTION.to_le_bytes(), &256u64.to_le_bytes(), instructions].concat());
    Cfi::of_eh_frame([cie, fde].concat())
}

/// The caller's address and stack pointer.
fn step(
    architecture: &Architecture,
    instructions: &[u8],
    set: &[(usize, u64)],
    stack: &[u64],
) -> Result<[u64; 2], End> {
    let mut registers = Registers::default();
    let defaults = [(architecture.pc, FUNCTION + 16), (architecture.sp, SP)];
    defaults.iter().chain(set).for_each(|&(number, value)| registers.0[number] = value);
    let stack: Vec<u8> = stack.iter().flat_map(|word| word.to_le_bytes()).collect();
    let mut stepper = Stepper::new(architecture, registers, &stack, 0xffff_ffff_ffff);
    match cfi(architecture, instructions).rule(stepper.address()) {
        Some(rule) => stepper.by_rule(rule),
        None => stepper.by_frame_pointer(),
    }?;
    Ok([stepper.address(), stepper.registers.0[architecture.sp]])
}

#[test]
fn addresses_with_equal_rules_share_one() {
    // The CFA moves 16 bytes into the function.
    let mut cfi = cfi(&X86_64, &[0x50, 0x0e, 16]);
    let [first, second, later] = [0, 8, 32].map(|offset| cfi.rule(FUNCTION + offset).map(std::ptr::from_ref));
    assert!(first.is_some() && later.is_some());
    assert_eq!((first == second, first == later), (true, false));
}

#[test]
fn an_aarch64_leaf_returns_through_the_link_register() {
    assert_eq!(step(&AARCH64, &[], &[(30, CALLER)], &[]), Ok([CALLER - 1, SP]));
}

#[test]
fn an_aarch64_return_address_loses_its_signature() {
    // paciasp; stp x29, x30, [sp, #-32]!
    let prologue = [0x41, 0x2d, 0x41, 0x0e, 32, 0x9d, 4, 0x9e, 3];
    assert_eq!(step(&AARCH64, &prologue, &[], &[0, 0x002a << 48 | CALLER, 0, 0]), Ok([CALLER - 1, SP + 32]));
    assert_eq!(step(&AARCH64, &prologue, &[], &[0]), Err(End::StackCopyEnded));
}

#[test]
fn an_aarch64_caller_that_has_not_saved_the_link_register_is_the_entry_point() {
    let mut registers = Registers::default();
    (registers.0[32], registers.0[31], registers.0[30]) = (FUNCTION, SP, FUNCTION + 8);
    let (mut stepper, mut cfi) = (Stepper::new(&AARCH64, registers, &[], 0xffff), cfi(&AARCH64, &[]));
    let mut step = || stepper.by_rule(cfi.rule(stepper.address()).unwrap());
    assert_eq!([step(), step()], [Ok(()), Err(End::EntryPoint)]);
}

#[test]
fn code_without_rules_is_left_by_its_frame_pointer() {
    for architecture in [&X86_64, &AARCH64] {
        let at = |record| [(architecture.pc, 0x9000), (architecture.frame_pointer, record)];
        assert_eq!(step(architecture, &[], &at(SP + 8), &[0, 0, CALLER]), Ok([CALLER - 1, SP + 24]));
        assert_eq!(step(architecture, &[], &at(5), &[0, 0, CALLER]), Err(End::NoUnwindInfo));
    }
}

#[test]
fn an_expression_may_read_the_stack() {
    // As in OpenSSL's assembly: the CFA is 8 more than the word at rsp + 8.
    let saved_stack_pointer = [0x0f, 5, 0x77, 8, 0x06, 0x23, 8];
    assert_eq!(step(&X86_64, &saved_stack_pointer, &[], &[0, SP + 16, CALLER]), Ok([CALLER - 1, SP + 24]));
}

#[test]
fn an_endless_expression_ends() {
    let skip_back_to_itself = [0x0f, 3, 0x2f, 0xfd, 0xff];
    assert_eq!(step(&X86_64, &skip_back_to_itself, &[], &[CALLER]), Err(End::BadFrame));
}

#[test]
fn an_undefined_return_address_marks_the_entry_point() {
    assert_eq!(step(&X86_64, &[0x07, 16], &[], &[CALLER]), Err(End::EntryPoint));
}
