//! The perf events that watch a target: one for each CPU, and for a process each thread.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::path::PathBuf;

use byteorder::{ByteOrder, NativeEndian};
use foldhash::HashSet;
use perf_event_open_sys::bindings::*;

use super::failure::{is_absence, is_denial};
use super::record;
use super::rings::Rings;
use super::{Failure, Settings};
use crate::sys::process::kernel_version;
use crate::sys::{open_perf_event, perf_control};
use crate::unwind::Registers;
use crate::{Tid, procfs};

/// Threads that start while we attach are found by looking again.
const MOST_LOOKS: usize = 4;
/// A thread may switch far more often than it ticks, and where it waits shows near the leaf.
const SWITCH_STACK_BYTES: u32 = 8192;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Target {
    /// A child that is yet to call `exec`, from that call on.
    Command(Tid),
    Process(Tid),
    Cgroup(PathBuf),
    System,
}

impl Target {
    pub(super) fn pid(&self) -> Option<Tid> {
        match *self {
            Self::Command(pid) | Self::Process(pid) => Some(pid),
            Self::Cgroup(_) | Self::System => None,
        }
    }
}

pub(super) struct Sources {
    attr: perf_event_attr,
    switch_attr: Option<perf_event_attr>,
    may_leave_out_kernel: bool,
    sampling: Vec<File>,
    switching: Vec<File>,
    /// Of the events that sample each context switch.
    pub switch_ids: HashSet<u64>,
    /// Whether the kernel was left out for want of privilege.
    pub lacks_kernel: bool,
    /// Whether some CPUs do not have the event.
    pub lacks_cpus: bool,
    /// Whether a thread may have events of its own beside those that it inherited.
    pub may_overlap: bool,
}

/// The kernel's own sums.
#[derive(Clone, Copy, Default)]
pub(super) struct Counts {
    pub events: u64,
    /// 0 before Linux 6.0.
    pub lost: u64,
}

fn attr_for(settings: &Settings, stack_bytes: u32) -> perf_event_attr {
    let mut attr = record::sampling_attr(Registers::PERF_MASK, stack_bytes);
    attr.set_disabled(1);
    attr.set_inherit(settings.target.pid().is_some().into());
    attr.set_enable_on_exec(matches!(settings.target, Target::Command(_)).into());
    if kernel_version() >= Some((6, 0)) {
        attr.read_format = PERF_FORMAT_LOST.into();
    }
    attr
}

fn sampling_attr(settings: &Settings) -> perf_event_attr {
    let mut attr = attr_for(settings, settings.stack_bytes);
    settings.event.describe_in(&mut attr);
    // Asked for beside a fixed period, it would make a software event sample every time.
    if settings.event.fixed_period().is_none() {
        attr.sample_type |= u64::from(PERF_SAMPLE_PERIOD);
    }
    attr.set_mmap(1);
    attr.set_mmap2(1);
    attr.set_build_id((kernel_version() >= Some((5, 12))).into());
    attr.set_comm(1);
    attr.set_comm_exec(1);
    attr.set_task(1);
    attr
}

fn switch_attr(settings: &Settings) -> perf_event_attr {
    let mut attr = attr_for(settings, settings.stack_bytes.min(SWITCH_STACK_BYTES));
    attr.config = PERF_COUNT_SW_CONTEXT_SWITCHES.into();
    attr.set_exclude_kernel(0);
    attr.set_context_switch(1);
    attr
}

fn open_into(owner: BorrowedFd<'_>, attr: perf_event_attr, pid: i32, cpu: i32, flags: u32) -> io::Result<File> {
    let event = open_perf_event(attr, pid, cpu, flags)?;
    perf_control::redirect(event.as_fd(), owner)?;
    if attr.enable_on_exec() == 0 {
        perf_control::set_enabled(event.as_fd(), true)?;
    }
    Ok(event.into())
}

impl Sources {
    pub fn open(settings: &Settings, rings: &Rings) -> Result<Self, Failure> {
        let mut sources = Self {
            attr: sampling_attr(settings),
            switch_attr: settings.within.as_ref().map(|_| switch_attr(settings)),
            may_leave_out_kernel: !settings.event.needs_kernel(),
            sampling: Vec::new(),
            switching: Vec::new(),
            switch_ids: HashSet::default(),
            lacks_kernel: false,
            lacks_cpus: false,
            may_overlap: false,
        };
        let opened = match &settings.target {
            Target::Command(pid) => sources.open_on_each_cpu(rings, *pid, 0),
            Target::Process(pid) => sources.attach(rings, *pid),
            Target::System => sources.open_on_each_cpu(rings, -1, 0),
            Target::Cgroup(path) => {
                let unreadable = |error| Failure::Other(format!("cannot open the cgroup {}: {error}", path.display()));
                let folder = File::open(path).map_err(unreadable)?;
                sources.open_on_each_cpu(rings, folder.as_raw_fd(), PERF_FLAG_PID_CGROUP)
            }
        };
        opened.map_err(|error| Failure::of_sampling(&error, &settings.event, &settings.target))?;
        match settings.target {
            Target::Process(pid) if sources.sampling.is_empty() => Err(Failure::no_such_process(pid)),
            _ => Ok(sources),
        }
    }

    fn attach(&mut self, rings: &Rings, pid: Tid) -> io::Result<()> {
        let mut seen = HashSet::default();
        for look in 0..MOST_LOOKS {
            let new: Vec<Tid> = procfs::live_threads(pid).map(|(tid, _)| tid).filter(|&tid| seen.insert(tid)).collect();
            if new.is_empty() {
                break;
            }
            self.may_overlap |= look > 0;
            for tid in new {
                match self.open_on_each_cpu(rings, tid, 0) {
                    Err(error) if error.raw_os_error() != Some(libc::ESRCH) => return Err(error),
                    _ => {}
                }
            }
        }
        Ok(())
    }

    fn open_on_each_cpu(&mut self, rings: &Rings, pid: i32, flags: u32) -> io::Result<()> {
        let mut absence = None;
        for (cpu, owner) in rings.owners() {
            let mut opened = open_into(owner, self.attr, pid, cpu, flags);
            if opened.as_ref().is_err_and(is_denial) && self.may_leave_out_kernel && self.attr.exclude_kernel() == 0 {
                self.attr.set_exclude_kernel(1);
                self.lacks_kernel = true;
                opened = open_into(owner, self.attr, pid, cpu, flags);
            }
            match opened {
                // A hybrid CPU's cores do not all have the same events.
                Err(error) if is_absence(&error) => absence = Some(error),
                opened => self.sampling.push(opened?),
            }
            if let Some(attr) = self.switch_attr {
                let event = open_into(owner, attr, pid, cpu, flags)?;
                self.switch_ids.insert(perf_control::id(event.as_fd())?);
                self.switching.push(event);
            }
        }
        self.lacks_cpus |= absence.is_some();
        absence.filter(|_| self.sampling.is_empty()).map_or(Ok(()), Err)
    }

    pub fn stop(&self) -> Option<Counts> {
        let all = || self.sampling.iter().chain(&self.switching);
        all().for_each(|event| _ = perf_control::set_enabled(event.as_fd(), false));
        all().enumerate().try_fold(Counts::default(), |sum, (index, mut event)| {
            let mut bytes = [0; 16];
            event.read(&mut bytes).ok().filter(|&length| length > 0)?;
            let (events, lost) = (NativeEndian::read_u64(&bytes), NativeEndian::read_u64(&bytes[8..]));
            let events = if index < self.sampling.len() { events } else { 0 };
            Some(Counts { events: sum.events + events, lost: sum.lost + lost })
        })
    }
}
