//! A probed thread. Each has a ring of its own, for its uprobes and breakpoints.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use foldhash::HashMap;
use linux_perf_event_reader::{EventRecord, SampleRecord};

use super::super::record::{self, Record, What};
use super::machine::{Hit, Machine};
use super::returns::Returns;
use super::{Entry, Step, Watched};
use crate::Tid;
use crate::sys::{PerfRing, clock, open_perf_event, perf_control, process};

/// 5,000 hits, and it is emptied every millisecond.
const RING_BYTES: usize = 512 << 10;

#[derive(Clone)]
pub(super) enum Meaning {
    Entry(Arc<Watched>),
    Catch,
}

pub(super) struct ProbedThread {
    pid: Tid,
    owner: OwnedFd,
    ring: PerfRing,
    /// By event id. Any other event is a breakpoint.
    uprobes: HashMap<u64, Meaning>,
    returns: Returns,
}

impl ProbedThread {
    pub fn new(pid: Tid, tid: Tid) -> io::Result<Self> {
        let owner = open_perf_event(record::blank_attr(), tid, -1, 0)?;
        let ring = PerfRing::map(owner.as_fd(), RING_BYTES / process::page_bytes())?;
        Ok(Self { pid, owner, ring, uprobes: HashMap::default(), returns: Returns::default() })
    }

    pub fn listen_to(&mut self, uprobe: &OwnedFd, meaning: Meaning) -> io::Result<()> {
        self.uprobes.insert(perf_control::id(uprobe.as_fd())?, meaning);
        perf_control::redirect(uprobe.as_fd(), self.owner.as_fd())
    }

    /// After an `exec`, no open call will return.
    pub fn forget_calls(&mut self) {
        self.returns.unwound_to(u64::MAX);
    }

    pub fn drain(&mut self, tid: Tid, records: &mut Vec<Record>) {
        self.ring.drain(record::sampling_layout(Machine::THIS.register_mask(), false), |raw| {
            let record = match raw.parse() {
                Ok(EventRecord::Sample(sample)) => hit(&sample, &self.uprobes),
                _ => record::parse(&raw),
            };
            if let Some(Record { what: What::Probed(step), .. }) = &record {
                self.returns.follow(step);
            }
            records.extend(record);
        });
        let armed =
            |step| records.push(Record { time_ns: clock::monotonic(), pid: self.pid, tid, what: What::Probed(step) });
        self.returns.arm(tid, self.owner.as_fd(), armed);
    }
}

fn hit(sample: &SampleRecord<'_>, uprobes: &HashMap<u64, Meaning>) -> Option<Record> {
    let Hit { pc, sp, return_address, caller_sp } =
        Machine::THIS.hit(sample.user_regs.as_ref()?, record::filled_stack(sample)?)?;
    let step = match uprobes.get(&sample.id?) {
        Some(Meaning::Entry(function)) => {
            Step::Entered(Entry { function: function.clone(), pc, return_address, caller_sp })
        }
        Some(Meaning::Catch) => Step::Caught { sp: caller_sp },
        None => Step::Returned { address: pc, sp },
    };
    Some(Record { time_ns: sample.timestamp?, pid: sample.pid?, tid: sample.tid?, what: What::Probed(step) })
}

/// Shared by the reader and the placer.
#[derive(Clone, Default)]
pub(super) struct ProbedThreads(Arc<Mutex<HashMap<Tid, ProbedThread>>>);

impl ProbedThreads {
    pub fn lock(&self) -> MutexGuard<'_, HashMap<Tid, ProbedThread>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
