//! A thread's switches as `sched_switch`, from which KernelShark draws its task graphs.

use std::io;

use super::formats::{Type, describe};
use super::moments::What;
use crate::model::{EventFormat, LabelSet};

pub const SCHED_SWITCH: &str = "sched:sched_switch";
/// The kernel does not say which task is on the other side, so that is task 0 under this name.
pub const OTHER_TASK: &str = "(other)";
/// Nor does it give priorities.
const UNKNOWN_PRIORITY: &str = "-1";

pub fn format() -> io::Result<EventFormat> {
    let fields = [
        ("prev_comm", Type::Comm),
        ("prev_pid", Type::Int),
        ("prev_prio", Type::Int),
        ("prev_state", Type::Long),
        ("next_comm", Type::Comm),
        ("next_pid", Type::Int),
        ("next_prio", Type::Int),
    ];
    let print = "prev_comm={prev_comm} prev_pid={prev_pid} prev_state={prev_state} ==> next_comm={next_comm} next_pid={next_pid}";
    describe("sched", "sched_switch", &fields, print)
}

/// By name, so that they also fit the kernel's own format.
pub fn fields(what: What, tid: u32, name: &str) -> LabelSet {
    let (own, other) = ((name, tid.to_string()), (OTHER_TASK, "0".into()));
    let (prev, next) = if what == What::GotCpu { (other, own) } else { (own, other) };
    let fields = [
        ("prev_comm", prev.0),
        ("prev_pid", &prev.1),
        ("prev_prio", UNKNOWN_PRIORITY),
        ("prev_state", if what == What::FellAsleep { "1" } else { "0" }),
        ("next_comm", next.0),
        ("next_pid", &next.1),
        ("next_prio", UNKNOWN_PRIORITY),
    ];
    fields.into_iter().map(|(name, value)| (name.into(), value.into())).collect()
}
