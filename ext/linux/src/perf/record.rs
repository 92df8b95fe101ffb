//! The kernel's records: the attributes that fix their layout, and reading them.

use perf_event_open_sys::bindings::*;
use stackprof_profile::model::lossless_text;

use super::within::Step;
use crate::Tid;
use crate::unwind::{Mapping, Registers};

/// A sample starts with these, and every other record ends with them.
const IDENTITY: u32 = PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ID | PERF_SAMPLE_CPU;
const IDENTITY_BYTES: usize = 32;

pub(super) struct Record {
    pub time_ns: u64,
    pub pid: Tid,
    pub tid: Tid,
    pub what: What,
}

#[expect(clippy::large_enum_variant, reason = "nearly every record is a sample")]
pub(super) enum What {
    Sample(Sample),
    Mapped(Mapped),
    Named {
        name: String,
        is_exec: bool,
    },
    Forked {
        parent_pid: Tid,
        parent_tid: Tid,
    },
    Exited,
    /// So many records found the ring full.
    Lost(u64),
    Throttled,
    SwitchedOut {
        is_preempted: bool,
    },
    SwitchedIn,
    Probed(Step),
}

pub(super) struct Sample {
    pub source: Source,
    pub period: Option<u64>,
    pub is_in_kernel: bool,
    pub is_32_bit: bool,
    /// Of user mode. A kernel thread has none.
    pub registers: Option<Registers>,
    pub stack: Box<[u8]>,
}

/// The event that wrote a record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Source {
    pub id: u64,
    pub cpu: u32,
}

pub(super) struct Mapped {
    start: u64,
    length: u64,
    file_offset: u64,
    path: Box<[u8]>,
    inode: Option<u64>,
    build_id: Option<Box<[u8]>>,
}

impl Mapped {
    pub fn mapping(&self) -> Mapping<'_> {
        let Self { start, length, file_offset, inode, .. } = *self;
        Mapping { start, length, file_offset, path: &self.path, inode, build_id: self.build_id.as_deref() }
    }

    pub fn is_file(&self) -> bool {
        self.path.starts_with(b"/") && !self.path.starts_with(b"//")
    }
}

/// An event that does nothing, with what all of a ring's events must share.
pub(super) fn blank_attr() -> perf_event_attr {
    let mut attr = perf_event_attr {
        type_: PERF_TYPE_SOFTWARE,
        config: PERF_COUNT_SW_DUMMY.into(),
        sample_type: IDENTITY.into(),
        clockid: libc::CLOCK_MONOTONIC,
        ..Default::default()
    };
    attr.set_use_clockid(1);
    attr.set_sample_id_all(1);
    attr.set_exclude_kernel(1);
    attr
}

/// An event whose samples end in these registers, and then so much of the stack.
pub(super) fn sampling_attr(registers: u64, stack_bytes: u32) -> perf_event_attr {
    let mut attr = blank_attr();
    attr.sample_type |= u64::from(PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER);
    (attr.sample_regs_user, attr.sample_stack_user) = (registers, stack_bytes);
    attr.sample_period = 1;
    attr
}

/// What is left of a record.
pub(super) struct Fields<'a>(pub &'a [u8]);

impl<'a> Fields<'a> {
    fn bytes(&mut self, count: usize) -> Option<&'a [u8]> {
        let (first, rest) = self.0.split_at_checked(count)?;
        self.0 = rest;
        Some(first)
    }

    pub fn word(&mut self) -> Option<u64> {
        Some(u64::from_ne_bytes(self.bytes(8)?.try_into().ok()?))
    }

    fn pair(&mut self) -> Option<(Tid, Tid)> {
        let mut half = || Some(Tid::from_ne_bytes(self.bytes(4)?.try_into().ok()?));
        Some((half()?, half()?))
    }

    fn text(&self) -> &'a [u8] {
        self.0.split(|&byte| byte == 0).next().unwrap_or_default()
    }

    /// The process and thread, the time, and the source.
    pub fn identity(&mut self) -> Option<((Tid, Tid), u64, Source)> {
        Some((self.pair()?, self.word()?, Source { id: self.word()?, cpu: self.pair()?.0 as u32 }))
    }

    /// The part of the stack's room that the kernel could fill.
    pub fn stack(&mut self) -> Option<&'a [u8]> {
        match self.word()? as usize {
            0 => Some(&[]),
            room => self.bytes(room)?.get(..self.word()? as usize),
        }
    }
}

/// `None` for a kind that is of no use here.
pub(super) fn parse(kind: u32, misc: u16, body: &[u8], has_period: bool) -> Option<Record> {
    let has = |flag: u32| u32::from(misc) & flag != 0;
    if kind == PERF_RECORD_SAMPLE {
        return sample(Fields(body), u32::from(misc) & PERF_RECORD_MISC_CPUMODE_MASK, has_period);
    }
    let (own, identity) = body.split_at_checked(body.len().checked_sub(IDENTITY_BYTES)?)?;
    let (mut fields, (writer, time_ns, _)) = (Fields(own), Fields(identity).identity()?);
    let ((pid, tid), what) = match kind {
        PERF_RECORD_MMAP2 => (fields.pair()?, What::Mapped(mapped(fields, has(PERF_RECORD_MISC_MMAP_BUILD_ID))?)),
        PERF_RECORD_COMM => {
            let (task, name) = (fields.pair()?, lossless_text(fields.text()).into_owned());
            (task, What::Named { name, is_exec: has(PERF_RECORD_MISC_COMM_EXEC) })
        }
        PERF_RECORD_FORK | PERF_RECORD_EXIT => {
            let ((pid, parent_pid), (tid, parent_tid)) = (fields.pair()?, fields.pair()?);
            ((pid, tid), if kind == PERF_RECORD_FORK { What::Forked { parent_pid, parent_tid } } else { What::Exited })
        }
        PERF_RECORD_LOST => (writer, What::Lost(fields.word().and_then(|_event| fields.word())?)),
        PERF_RECORD_THROTTLE => (writer, What::Throttled),
        PERF_RECORD_SWITCH if has(PERF_RECORD_MISC_SWITCH_OUT) => {
            (writer, What::SwitchedOut { is_preempted: has(PERF_RECORD_MISC_SWITCH_OUT_PREEMPT) })
        }
        PERF_RECORD_SWITCH => (writer, What::SwitchedIn),
        _ => return None,
    };
    Some(Record { time_ns, pid, tid, what })
}

fn sample(mut fields: Fields<'_>, mode: u32, has_period: bool) -> Option<Record> {
    let ((pid, tid), time_ns, source) = fields.identity()?;
    let period = if has_period { Some(fields.word()?) } else { None };
    let abi = fields.word()? as u32;
    let count = if abi == PERF_SAMPLE_REGS_ABI_NONE { 0 } else { Registers::PERF_MASK.count_ones() as usize };
    let mut values = Fields(fields.bytes(8 * count)?);
    let registers = Registers::from_perf(std::iter::from_fn(|| values.word()));
    let (is_in_kernel, is_32_bit) = (mode != PERF_RECORD_MISC_USER, abi == PERF_SAMPLE_REGS_ABI_32);
    let sample = Sample { source, period, is_in_kernel, is_32_bit, registers, stack: fields.stack()?.into() };
    Some(Record { time_ns, pid, tid, what: What::Sample(sample) })
}

fn mapped(mut fields: Fields<'_>, has_build_id: bool) -> Option<Mapped> {
    let (start, length, file_offset, file) = (fields.word()?, fields.word()?, fields.word()?, fields.bytes(24)?);
    let _protection_and_flags = fields.word()?;
    let (inode, build_id) = match has_build_id {
        true => (None, file.get(4..4 + usize::from(file[0])).map(Box::from)),
        false => (Fields(&file[8..]).word(), None),
    };
    Some(Mapped { start, length, file_offset, path: fields.text().into(), inode, build_id })
}
