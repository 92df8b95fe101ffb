//! The kernel's records: the attributes that fix their layout, and reading them.

use byteorder::NativeEndian;
use linux_perf_event_reader::{
    ContextSwitchRecord, CpuMode, EventRecord, Mmap2FileId, Mmap2Record, RawData, RawEventRecord, RecordParseInfo,
    SampleFormat, SampleRecord, TaskWasPreempted,
};
use perf_event_open_sys::bindings::*;
use stackprof_profile::model::lossless_text;

use super::within::Step;
use crate::Tid;
use crate::sys::record_layout;
use crate::unwind::{Mapping, Registers};

/// A sample starts with these, and every other record ends with them.
const IDENTITY: SampleFormat =
    SampleFormat::TID.union(SampleFormat::TIME).union(SampleFormat::ID).union(SampleFormat::CPU);
const USER_STATE: SampleFormat = SampleFormat::REGS_USER.union(SampleFormat::STACK_USER);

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
        sample_type: IDENTITY.bits(),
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
    attr.sample_type |= USER_STATE.bits();
    (attr.sample_regs_user, attr.sample_stack_user) = (registers, stack_bytes);
    attr.sample_period = 1;
    attr
}

/// The layout of the records from a `sampling_attr` with these registers.
pub(super) fn sampling_layout(registers: u64, has_period: bool) -> RecordParseInfo {
    let period = if has_period { SampleFormat::PERIOD } else { SampleFormat::empty() };
    record_layout(IDENTITY | period | USER_STATE, registers)
}

/// `None` for a kind that is of no use here.
pub(super) fn parse(raw: &RawEventRecord<'_>) -> Option<Record> {
    let common = raw.common_data().ok()?;
    let writer = (common.pid?, common.tid?);
    let ((pid, tid), what) = match raw.parse().ok()? {
        EventRecord::Sample(parsed) => (writer, What::Sample(sample(raw, &parsed)?)),
        EventRecord::Mmap2(mmap) => ((mmap.pid, mmap.tid), What::Mapped(mapped(mmap))),
        EventRecord::Comm(comm) => {
            let name = lossless_text(&comm.name.as_slice()).into_owned();
            ((comm.pid, comm.tid), What::Named { name, is_exec: comm.is_execve })
        }
        EventRecord::Fork(task) => {
            ((task.pid, task.tid), What::Forked { parent_pid: task.ppid, parent_tid: task.ptid })
        }
        EventRecord::Exit(task) => ((task.pid, task.tid), What::Exited),
        EventRecord::Lost(lost) => (writer, What::Lost(lost.count)),
        EventRecord::Throttle(_) => (writer, What::Throttled),
        EventRecord::ContextSwitch(ContextSwitchRecord::Out { preempted, .. }) => {
            (writer, What::SwitchedOut { is_preempted: preempted == TaskWasPreempted::Yes })
        }
        EventRecord::ContextSwitch(ContextSwitchRecord::In { .. }) => (writer, What::SwitchedIn),
        _ => return None,
    };
    Some(Record { time_ns: common.timestamp?, pid, tid, what })
}

/// The part of a sample's room for the stack that the kernel could fill.
pub(super) fn filled_stack<'a>(sample: &SampleRecord<'a>) -> Option<RawData<'a>> {
    let (room, filled_bytes) = sample.user_stack?;
    room.get(0..filled_bytes as usize)
}

fn sample(raw: &RawEventRecord<'_>, parsed: &SampleRecord<'_>) -> Option<Sample> {
    let registers = parsed.user_regs.as_ref();
    Some(Sample {
        source: Source { id: parsed.id?, cpu: parsed.cpu? },
        period: parsed.period,
        is_in_kernel: parsed.cpu_mode != CpuMode::User,
        is_32_bit: register_abi(raw)? == u64::from(PERF_SAMPLE_REGS_ABI_32),
        registers: registers.and_then(|values| Registers::from_perf((0..64).filter_map(|bit| values.get(bit)))),
        stack: filled_stack(parsed)?.as_slice().into(),
    })
}

/// linux-perf-event-reader discards this word, which is a sample's only sign of a 32-bit program. Each field before it
/// takes one word.
fn register_abi(sample: &RawEventRecord<'_>) -> Option<u64> {
    let (mut data, fields_before) = (sample.data, sample.parse_info.sample_format - USER_STATE);
    data.skip(8 * fields_before.bits().count_ones() as usize).ok()?;
    data.read_u64::<NativeEndian>().ok()
}

fn mapped(mmap: Mmap2Record<'_>) -> Mapped {
    let (inode, build_id) = match mmap.file_id {
        Mmap2FileId::InodeAndVersion(file) => (Some(file.inode), None),
        Mmap2FileId::BuildId(id) => (None, Some(id.into())),
    };
    let path = mmap.path.as_slice().into();
    Mapped { start: mmap.address, length: mmap.length, file_offset: mmap.page_offset, path, inode, build_id }
}

#[cfg(test)]
mod tests {
    use linux_perf_event_reader::RecordType;

    use super::*;

    #[test]
    fn a_sample_keeps_its_abi_and_the_filled_part_of_its_stack() {
        let abis = [PERF_SAMPLE_REGS_ABI_NONE, PERF_SAMPLE_REGS_ABI_32, PERF_SAMPLE_REGS_ABI_64];
        for (period, abi) in abis.into_iter().flat_map(|abi| [(None, abi), (Some(1), abi)]) {
            let has_registers = abi != PERF_SAMPLE_REGS_ABI_NONE;
            let registers = vec![5; if has_registers { Registers::PERF_MASK.count_ones() as usize } else { 0 }];
            let (identity, stack) = ([0, 1000, 7, 0], [16, 42, 0, 8]);
            let words = [&identity, period.as_slice(), &[u64::from(abi)], &registers, &stack].concat();
            let body: Vec<u8> = words.into_iter().flat_map(u64::to_ne_bytes).collect();
            let layout = sampling_layout(Registers::PERF_MASK, period.is_some());
            let record = parse(&RawEventRecord::new(RecordType::SAMPLE, 0, body[..].into(), layout));
            let Some(Record { time_ns: 1000, what: What::Sample(sample), .. }) = record else { panic!("no sample") };
            assert_eq!((sample.period, sample.is_32_bit), (period, abi == PERF_SAMPLE_REGS_ABI_32));
            assert_eq!(sample.registers.map(|registers| registers.pc()), has_registers.then_some(5));
            assert_eq!(*sample.stack, 42u64.to_ne_bytes());
        }
    }
}
