//! One thread's hardware breakpoints, kept on the return addresses of its outermost open calls.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::FileExt;

use perf_event_open_sys::bindings::{HW_BREAKPOINT_X, PERF_TYPE_BREAKPOINT};

use super::super::record;
use super::machine::{BREAKPOINTS, Machine};
use super::{Breakpoint, Step};
use crate::Tid;
use crate::sys::{open_perf_event, perf_control};

struct Slot {
    address: u64,
    /// `None` if the kernel refused, so that it is not asked again.
    _event: Option<OwnedFd>,
    last_wanted: u64,
}

#[derive(Default)]
pub(super) struct Returns {
    /// The caller's stack pointer and the return address of calls that may be open, outermost first.
    open: Vec<(u64, u64)>,
    slots: [Option<Slot>; BREAKPOINTS],
    rounds: u64,
}

pub(super) fn open_breakpoint(tid: Tid, address: u64) -> io::Result<OwnedFd> {
    let mut attr = record::sampling_attr(Machine::THIS.register_mask(), Machine::STACK_BYTES);
    (attr.type_, attr.config, attr.bp_type) = (PERF_TYPE_BREAKPOINT, 0, HW_BREAKPOINT_X);
    attr.bp_addr = address;
    attr.bp_len = Machine::THIS.breakpoint_length();
    open_perf_event(attr, tid, -1, 0)
}

fn direct_callee(tid: Tid, return_address: u64) -> Option<u64> {
    let mut before = [0; 5];
    let start = return_address.checked_sub(before.len() as u64)?;
    File::open(format!("/proc/{tid}/mem")).ok()?.read_exact_at(&mut before, start).ok()?;
    Machine::THIS.callee(before, return_address)
}

impl Returns {
    pub fn follow(&mut self, step: &Step) {
        match *step {
            Step::Entered(ref entry) => {
                self.unwound_to(entry.caller_sp);
                if self.open.len() < BREAKPOINTS {
                    self.open.push((entry.caller_sp, entry.return_address));
                }
            }
            Step::Returned { sp, .. } | Step::Caught { sp } => self.unwound_to(sp),
            Step::Armed { .. } => {}
        }
    }

    pub fn unwound_to(&mut self, sp: u64) {
        self.open.retain(|&(caller_sp, _)| caller_sp > sp);
    }

    /// Breakpoints stay after their call has ended, until their slot is needed: most loops call from few places.
    pub fn arm(&mut self, tid: Tid, ring_owner: BorrowedFd<'_>, mut report: impl FnMut(Step)) {
        self.rounds += 1;
        let is_wanted = |slot: &&mut Slot| self.open.iter().any(|&(_, address)| address == slot.address);
        self.slots.iter_mut().flatten().filter(is_wanted).for_each(|slot| slot.last_wanted = self.rounds);
        for &(_, address) in &self.open {
            if self.slots.iter().flatten().any(|slot| slot.address == address) {
                continue;
            }
            let age = |&slot: &usize| self.slots[slot].as_ref().map(|slot| slot.last_wanted);
            let slot = (0..BREAKPOINTS).min_by_key(age).unwrap_or(0);
            self.slots[slot] = None;
            let callee = direct_callee(tid, address);
            let event = open_breakpoint(tid, address).ok();
            let event = event.filter(|event| perf_control::redirect(event.as_fd(), ring_owner).is_ok());
            report(Step::Armed { slot, breakpoint: event.as_ref().map(|_| Breakpoint { address, callee }) });
            self.slots[slot] = Some(Slot { address, _event: event, last_wanted: self.rounds });
        }
    }
}
