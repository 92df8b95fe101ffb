//! How well each process was sampled.

use std::sync::Arc;

use foldhash::HashMap;
use stackprof_profile::OrderedMap;

use super::processes::Process;
use crate::Tid;
use crate::unwind::{End, Unwound};

/// Later processes share a row with those of their name.
const MOST_ROWS: usize = 10_000;

/// One program's time in one process: `exec` starts another.
#[derive(Clone, Debug, Default)]
pub struct ProcessSummary {
    pub pid: Option<Tid>,
    pub name: Arc<str>,
    pub samples: u64,
    /// `None` if records were lost, and it is not known whose.
    pub lost: Option<u64>,
    /// Stacks that did not reach an entry point.
    pub cut: u64,
    pub deepest: usize,
    used_cfi: bool,
    used_frame_pointers: bool,
    is_32_bit: bool,
}

impl ProcessSummary {
    pub fn unwound_by(&self) -> &'static str {
        match (self.used_cfi, self.used_frame_pointers) {
            _ if self.is_32_bit => "leaf only: 32-bit",
            (true, true) => "DWARF CFI, frame pointers",
            (true, false) => "DWARF CFI",
            (false, true) => "frame pointers",
            (false, false) => "leaf only",
        }
    }
}

/// What became of one sample's stack.
#[derive(Clone, Copy)]
pub(super) enum Walk {
    Unwound(Unwound),
    LeafOf32Bit,
    /// A kernel thread, or a process in the middle of `exec` or `exit`.
    NoUserStack,
}

impl Walk {
    pub fn is_cut(self) -> bool {
        match self {
            Self::Unwound(unwound) => unwound.end != End::EntryPoint,
            Self::LeafOf32Bit => true,
            Self::NoUserStack => false,
        }
    }

    pub fn describe(self) -> &'static str {
        match self {
            Self::Unwound(unwound) => unwound.end.describe(),
            Self::LeafOf32Bit => "leaf only: 32-bit",
            Self::NoUserStack => "no user stack",
        }
    }
}

#[derive(Default)]
pub(super) struct Summary {
    rows: Vec<ProcessSummary>,
    shared_rows: HashMap<Arc<str>, usize>,
    cuts: OrderedMap<End, u64>,
}

impl Summary {
    pub fn count(&mut self, process: &mut Process, walk: Walk, depth: usize) {
        let index = *process.row.get_or_insert_with(|| self.new_row(process.pid, &process.name));
        let row = &mut self.rows[index];
        row.samples += 1;
        row.cut += u64::from(walk.is_cut());
        row.deepest = row.deepest.max(depth);
        row.is_32_bit |= matches!(walk, Walk::LeafOf32Bit);
        if let Walk::Unwound(unwound) = walk {
            row.used_cfi |= unwound.by_cfi > 0;
            row.used_frame_pointers |= unwound.by_frame_pointer > 0;
            if walk.is_cut() {
                *self.cuts.entry(unwound.end).or_default() += 1;
            }
        }
    }

    fn new_row(&mut self, pid: Tid, name: &Arc<str>) -> usize {
        let (next, pid) = (self.rows.len(), Some(pid).filter(|_| self.rows.len() < MOST_ROWS));
        let index = if pid.is_some() { next } else { *self.shared_rows.entry(name.clone()).or_insert(next) };
        if index == next {
            self.rows.push(ProcessSummary { pid, name: name.clone(), ..ProcessSummary::default() });
        }
        index
    }

    pub fn samples(&self) -> u64 {
        self.rows.iter().map(|row| row.samples).sum()
    }

    pub fn notes(&self) -> impl Iterator<Item = String> {
        let cuts = self.cuts.iter().filter_map(|(&end, count)| {
            let cause = match end {
                // As many frames were kept as were asked for.
                End::MaxFrames | End::EntryPoint => return None,
                End::StackCopyEnded => "they were larger than --stack-size",
                End::NoUnwindInfo => "some code has no unwind information",
                End::BadFrame | End::Uretprobe => "a return address was in no known code",
            };
            Some(format!("{count} of {} stacks lack their outer frames: {cause}.", self.samples()))
        });
        let has_32_bit = self.rows.iter().any(|row| row.is_32_bit);
        cuts.chain(has_32_bit.then(|| "Of a 32-bit process, only the leaf frame is recorded.".into()))
    }

    /// Those with the most samples first. A full ring says how many records it dropped, but not whose.
    pub fn into_rows(mut self, lost: u64, is_one_process: bool) -> Vec<ProcessSummary> {
        let is_known = lost == 0 || (is_one_process && self.rows.len() == 1);
        self.rows.iter_mut().for_each(|row| row.lost = is_known.then_some(lost));
        self.rows.sort_by_key(|row| std::cmp::Reverse(row.samples));
        self.rows
    }
}
