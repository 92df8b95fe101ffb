//! Samples by binary and address, as gprof wants them.

use std::path::PathBuf;

use stackprof_profile::OrderedMap;
use stackprof_profile::format::gmon::Histogram;

use super::Event;
use super::raw_stacks::{RawStack, RawStacks};
use super::tally::Tally;
use crate::unwind::{Module, ModuleKind, Modules};

pub struct BinaryHistogram {
    /// The build-id in hex, or a hash of the content.
    pub id: String,
    /// The vDSO has none.
    pub path: Option<PathBuf>,
    pub debug_path: Option<PathBuf>,
    pub histogram: Histogram,
}

impl BinaryHistogram {
    fn new(id: &str, module: &Module, event: &Event) -> Self {
        let whole_hz = event.hz().filter(|hz| event.is_clock() && hz.fract() == 0.0);
        Self {
            id: id.into(),
            path: (module.kind() == ModuleKind::Elf).then(|| module.path().into()),
            debug_path: module.debug_path().map(Into::into),
            histogram: Histogram::new(module.is_64_bit(), whole_hz.map(|hz| hz as u32)),
        }
    }
}

/// One for each binary that has a sample's leaf, or a call within itself.
pub(super) fn of(tally: &Tally, stacks: &RawStacks, modules: &Modules, event: &Event) -> Vec<BinaryHistogram> {
    let mut counts = OrderedMap::<RawStack, u64>::default();
    for (key, weight, _) in tally.iter().filter(|(_, weight, _)| weight.samples > 0) {
        *counts.entry(key.stack).or_default() += weight.samples as u64;
    }
    let mut binaries = OrderedMap::<&str, BinaryHistogram>::default();
    let mut change = |module, add: &dyn Fn(&mut Histogram)| {
        let module = modules.get(module);
        if let Some(id) = module.identity() {
            add(&mut binaries.entry(id).or_insert_with(|| BinaryHistogram::new(id, module, event)).histogram);
        }
    };
    for (stack, count) in counts {
        if let Some(leaf) = stacks.frames(stack).next() {
            change(leaf.module, &|histogram| histogram.add_samples(leaf.address, count));
        }
        let calls = stacks.frames(stack).zip(stacks.frames(stack).skip(1));
        for (callee, caller) in calls.filter(|(callee, caller)| callee.module == caller.module) {
            change(callee.module, &|histogram| histogram.add_arc(caller.address, callee.address, count));
        }
    }
    binaries.into_values().collect()
}
