//! A thread's switches on and off a CPU, as the stretches between them. Needs no privilege.

use std::io;
use std::ops::Range;

use linux_perf_event_reader::{CommonData, ContextSwitchRecord, EventRecord, TaskWasPreempted};
use perf_event_open_sys::bindings::{self, perf_event_attr};
use stackprof_profile::model::Turn;

use super::{TIME_AND_CPU, open_ring};
use crate::Tid;
use crate::sys::{PerfRing, clock, process, record_layout};

/// Room for 2,700 turns between two drains.
const PAGES: usize = 32;
/// With less room than this the kernel may have dropped records, which it says only when it next writes.
const FULL_BYTES: usize = 64;

#[derive(Clone, Copy, Debug)]
enum Known {
    /// No switch since this time, when the event was opened.
    Unswitched(u64),
    Since(Turn, u64),
    Nothing,
}

#[derive(Debug)]
pub struct Turns {
    tid: Tid,
    ring: PerfRing,
    known: Known,
}

impl Turns {
    pub fn open(tid: Tid) -> io::Result<Self> {
        let (type_, config) = (bindings::PERF_TYPE_SOFTWARE, bindings::PERF_COUNT_SW_DUMMY.into());
        let mut attr = perf_event_attr { type_, config, ..Default::default() };
        attr.set_context_switch(1);
        attr.set_exclude_kernel(1);
        attr.set_exclude_hv(1);
        let ring = open_ring(attr, TIME_AND_CPU, tid, PAGES)?;
        Ok(Self { tid, ring, known: Known::Unswitched(clock::monotonic()) })
    }

    /// Gives the stretches that have ended, and the present one up to `until_ns`. Returns how many switches were lost.
    pub fn drain(&mut self, until_ns: Option<u64>, mut visit: impl FnMut(Turn, Range<u64>)) -> u64 {
        // Read before the ring, so that it is right if the ring shows no switch.
        let own_cpu = (until_ns.is_some() && self.tid == process::current_tid()).then(process::current_cpu).flatten();
        let (known, mut lost) = (&mut self.known, 0);
        let free = self.ring.drain(record_layout(TIME_AND_CPU, 0), |raw| {
            let switch = match raw.parse() {
                Ok(EventRecord::ContextSwitch(switch)) => switch,
                Ok(EventRecord::Lost(record)) => return lost += record.count,
                _ => return,
            };
            let Ok(CommonData { timestamp: Some(time_ns), cpu: Some(cpu), .. }) = raw.common_data() else { return };
            let next = turn_after(switch, cpu);
            match *known {
                Known::Since(turn, since_ns) if since_ns < time_ns => visit(turn, since_ns..time_ns),
                Known::Unswitched(since_ns) if since_ns < time_ns && next != Turn::OnCpu(cpu) => {
                    visit(Turn::OnCpu(cpu), since_ns..time_ns);
                }
                _ => {}
            }
            *known = Known::Since(next, time_ns);
        });
        match (*known, own_cpu) {
            _ if free < FULL_BYTES => *known = Known::Nothing,
            (Known::Unswitched(since_ns), Some(cpu)) => *known = Known::Since(Turn::OnCpu(cpu), since_ns),
            _ => {}
        }
        match (*known, until_ns) {
            (Known::Since(turn, since_ns), Some(until_ns)) if since_ns < until_ns => {
                visit(turn, since_ns..until_ns);
                *known = Known::Since(turn, until_ns);
            }
            _ => {}
        }
        lost
    }
}

fn turn_after(switch: ContextSwitchRecord, cpu: u32) -> Turn {
    match switch {
        ContextSwitchRecord::In { .. } => Turn::OnCpu(cpu),
        ContextSwitchRecord::Out { preempted: TaskWasPreempted::No, .. } => Turn::Asleep,
        ContextSwitchRecord::Out { preempted: TaskWasPreempted::Yes, .. } => Turn::Preempted,
    }
}
