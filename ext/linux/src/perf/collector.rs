//! Reads records in time order: follows the processes, and unwinds each sample.

use foldhash::HashSet;

use super::Settings;
use super::processes::{Process, Processes};
use super::raw_stacks::{Leaf, RawStack, RawStacks};
use super::reader::Batch;
use super::record::{Record, Sample, What};
use super::sources::{Sources, Target};
use super::summary::{Summary, Walk};
use super::tally::{Key, Tally, Weight};
use super::within::{Calls, Sighting};
use crate::Tid;
use crate::unwind::{End, Location, ModuleId, ModuleKind, Modules};

/// What each further `-v` adds.
const SHOW_BINARIES: u8 = 1;
const SHOW_SAMPLES: u8 = 2;
const SHOW_FRAMES: u8 = 3;

pub(super) struct Collector {
    pub settings: Settings,
    pub sources: Sources,
    pub modules: Modules,
    pub processes: Processes,
    pub stacks: RawStacks,
    pub tally: Tally,
    pub summary: Summary,
    pub calls: Option<Calls>,
    pub lost: u64,
    pub was_throttled: bool,
    pub has_seen_a_fork: bool,
    /// For the user, as they come.
    pub messages: Vec<String>,
    /// A command's events start a moment before its `exec` is reported. A sample then is not yet of that program.
    awaits_exec: bool,
    announced: HashSet<ModuleId>,
    /// The last sample's, leaf first.
    frames: Vec<Location>,
}

impl Collector {
    pub fn new(settings: Settings, sources: Sources) -> Self {
        Self {
            calls: settings.within.as_ref().map(|within| Calls::new(within.slower_than_ns)),
            awaits_exec: matches!(settings.target, Target::Command(_)),
            settings,
            sources,
            modules: Modules::default(),
            processes: Processes::default(),
            stacks: RawStacks::default(),
            tally: Tally::default(),
            summary: Summary::default(),
            lost: 0,
            was_throttled: false,
            has_seen_a_fork: false,
            messages: Vec::new(),
            announced: HashSet::default(),
            frames: Vec::new(),
        }
    }

    pub fn read(&mut self, batch: Batch) {
        for record in batch.records {
            self.follow_calls(&record);
            self.read_record(record);
        }
        self.processes.sweep(batch.until_ns);
    }

    fn read_record(&mut self, Record { time_ns, pid, tid, what }: Record) {
        self.awaits_exec &= matches!(what, What::Sample(_) | What::Throttled);
        match what {
            What::Sample(_) if self.awaits_exec => {}
            What::Sample(sample) => self.read_sample(pid, tid, time_ns, &sample),
            What::Mapped(mapped) => self.processes.get(pid).space.map(&mapped.mapping()),
            What::Named { name, is_exec: true } => self.processes.executed(pid, &name),
            What::Named { name, is_exec: false } => self.processes.renamed(pid, tid, &name),
            What::Forked { parent_pid, parent_tid } => {
                self.has_seen_a_fork |= pid != parent_pid;
                self.processes.forked((pid, tid), (parent_pid, parent_tid));
            }
            What::Exited => self.processes.exited(pid, tid, time_ns),
            What::Lost(count) => {
                self.lost += count;
                self.processes.missed_records();
            }
            What::Throttled => self.was_throttled = true,
            What::SwitchedOut { .. } | What::SwitchedIn | What::Probed(_) => {}
        }
    }

    fn read_sample(&mut self, pid: Tid, tid: Tid, time_ns: u64, sample: &Sample) {
        let (process, is_switch) = (self.processes.get(pid), self.sources.switch_ids.contains(&sample.source.id));
        let is_double = self.sources.may_overlap && !process.thread(tid).is_first_source(sample.source, is_switch);
        if is_double {
            return;
        }
        let walk = walk(process, &mut self.modules, sample, self.settings.max_frames, &mut self.frames);
        let stack = match self.stacks.intern(&self.frames, walk.is_cut()) {
            stack if stack.leaf.is_some() || is_switch => stack,
            stack if sample.is_in_kernel && !self.settings.event.is_only_in_kernel() => stack.ending_in(Leaf::Kernel),
            _ if self.frames.is_empty() => {
                RawStack::only(if sample.is_in_kernel { Leaf::Kernel } else { Leaf::StackLost })
            }
            stack => stack,
        };
        if !is_switch {
            self.summary.count(process, walk, self.frames.len());
        }
        if let Some(calls) = &mut self.calls {
            let is_whole = matches!(walk, Walk::Unwound(unwound) if unwound.end == End::EntryPoint);
            let sp = sample.registers.map(|registers| registers.sp());
            calls.sighted(tid, &Sighting { time_ns, stack, frames: &self.frames, sp, is_whole, is_switch });
        } else {
            let amount = sample.period.or(self.settings.event.fixed_period()).unwrap_or(0) as i64;
            let key = Key { stack, row: self.tally.row(process, tid), state: None };
            self.tally.add(key, Weight { samples: 1, amount }, Some(time_ns));
        }
        if self.settings.verbosity >= SHOW_BINARIES && !is_switch {
            self.narrate(pid, tid, walk);
        }
    }

    fn narrate(&mut self, pid: Tid, tid: Tid, walk: Walk) {
        for frame in self.frames.iter().filter(|frame| self.announced.insert(frame.module)) {
            let module = self.modules.get(frame.module);
            let id = module.identity().map(|id| format!(", id {id}")).unwrap_or_default();
            self.messages.push(format!("stackprof-rs: module {}{id}", printable_path(&self.modules, frame.module)));
        }
        if self.settings.verbosity >= SHOW_SAMPLES {
            let (depth, end) = (self.frames.len(), walk.describe());
            self.messages.push(format!("stackprof-rs: sample of {pid}/{tid}: depth {depth}, {end}"));
        }
        if self.settings.verbosity >= SHOW_FRAMES {
            for (depth, Location { module, address }) in self.frames.iter().enumerate() {
                self.messages.push(format!("    #{depth} {address:#x} in {}", printable_path(&self.modules, *module)));
            }
        }
    }
}

fn printable_path(modules: &Modules, module: ModuleId) -> String {
    modules.get(module).path().to_string_lossy().escape_debug().to_string()
}

fn walk(
    process: &mut Process,
    modules: &mut Modules,
    sample: &Sample,
    most: usize,
    frames: &mut Vec<Location>,
) -> Walk {
    frames.clear();
    let Some(registers) = &sample.registers else { return Walk::NoUserStack };
    let is_unmapped = |modules: &Modules, at: Location| modules.get(at.module).kind() == ModuleKind::Unmapped;
    let mut leaf = process.space.locate(modules, registers.pc());
    if is_unmapped(modules, leaf) && process.catch_up() {
        leaf = process.space.locate(modules, registers.pc());
    }
    // During `exec`, the registers are still the last program's.
    if is_unmapped(modules, leaf) && sample.is_in_kernel {
        return Walk::NoUserStack;
    }
    if sample.is_32_bit {
        frames.push(leaf);
        return Walk::LeafOf32Bit;
    }
    Walk::Unwound(process.space.unwind(modules, registers, &sample.stack, most, frames))
}
