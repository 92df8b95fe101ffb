//! The cases in which a return address is reached, but the call that was seen is not the one that returns.

use std::sync::Arc;

use super::super::raw_stacks::{Leaf, RawStack};
use super::{Breakpoint, Calls, Entry, Sighting, Watched};
use crate::unwind::{AddressSpace, Location, Modules};

const TID: i32 = 7;
const HANDLER: u64 = 0x1000;
const OTHER_HANDLER: u64 = 0x2000;
const BACK: u64 = 0x3005;
const SP: u64 = 0x9000;

fn at(address: u64) -> Location {
    AddressSpace::new(0).locate(&mut Modules::default(), address)
}

fn enter(calls: &mut Calls, time_ns: u64, return_address: u64, caller_sp: u64) {
    let function = Arc::new(Watched { name: "handler".into(), size: 0x100 });
    let entry = Entry { function, pc: HANDLER, return_address, caller_sp };
    calls.enter(TID, time_ns, &entry, at(HANDLER), at(return_address - 1));
}

fn tick(calls: &mut Calls, time_ns: u64, addresses: [u64; 2]) {
    let (stack, frames) = (RawStack::only(Leaf::Kernel), &addresses.map(at));
    calls.sighted(TID, &Sighting { time_ns, stack, frames, sp: Some(SP - 0x800), is_whole: true, is_switch: false });
}

fn arm(calls: &mut Calls, address: u64, callee: Option<u64>) {
    calls.armed(TID, 0, Some(Breakpoint { address, callee }));
}

fn elapsed(calls: &mut Calls, time_ns: u64, address: u64, sp: u64) -> Option<u64> {
    calls.returned(TID, time_ns, address, sp).map(|slow| slow.end_ns - slow.call.start_ns)
}

#[test]
fn a_first_call_counts_only_if_it_was_seen_after_its_breakpoint_was_set() {
    for (running, callee, expected) in
        [(HANDLER + 8, None, Some(90)), (OTHER_HANDLER, None, None), (OTHER_HANDLER, Some(HANDLER), Some(90))]
    {
        let mut calls = Calls::new(50);
        enter(&mut calls, 10, BACK, SP);
        tick(&mut calls, 15, [HANDLER + 8, BACK - 1]);
        arm(&mut calls, BACK, callee);
        tick(&mut calls, 30, [running, BACK - 1]);
        assert_eq!((elapsed(&mut calls, 100, BACK, SP), calls.unended), (expected, u64::from(expected.is_none())));
    }
}

#[test]
fn recursion_is_one_call() {
    let mut calls = Calls::new(50);
    arm(&mut calls, BACK, None);
    enter(&mut calls, 10, BACK, SP);
    enter(&mut calls, 20, BACK, SP - 0x100);
    assert_eq!([elapsed(&mut calls, 90, BACK, SP - 0x100), elapsed(&mut calls, 100, BACK, SP)], [None, Some(90)]);
}

#[test]
fn a_call_that_ended_unseen_does_not_hide_a_deeper_one() {
    let (mut calls, deeper) = (Calls::new(50), BACK + 0x100);
    arm(&mut calls, deeper, None);
    enter(&mut calls, 10, BACK, SP);
    enter(&mut calls, 20, deeper, SP - 0x100);
    tick(&mut calls, 30, [HANDLER + 8, deeper - 1]);
    assert_eq!((elapsed(&mut calls, 100, deeper, SP - 0x100), calls.unended), (Some(80), 0));
}

#[test]
fn a_call_is_not_timed_across_a_gap_in_its_breakpoint() {
    let mut calls = Calls::new(50);
    arm(&mut calls, BACK, None);
    enter(&mut calls, 10, BACK, SP);
    arm(&mut calls, BACK + 0x100, None);
    arm(&mut calls, BACK, None);
    assert_eq!(elapsed(&mut calls, 100, BACK, SP), None);
}
