//! Stacks as addresses, in a prefix tree. Naming them reads debug information, so it waits until they are needed.

use foldhash::HashMap;
use stackprof_profile::Interner;
use stackprof_profile::model::{Function, StackId, Stacks};

use crate::unwind::{Location, Modules, Namer};

/// About 200 MB.
const MOST_NODES: usize = 4_000_000;

/// A last frame that is not the program's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Leaf {
    Kernel,
    WaitingForCpu,
    Unsampled,
    StackLost,
    OverLimit,
}

impl Leaf {
    fn name(self) -> &'static str {
        match self {
            Self::Kernel => "(kernel)",
            Self::WaitingForCpu => "(waiting for a CPU)",
            Self::Unsampled => Function::UNSAMPLED,
            Self::StackLost => Function::STACK_LOST,
            Self::OverLimit => Function::OVER_MEMORY_LIMIT,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct RawStack {
    /// 0 for no frames.
    node: u32,
    is_cut: bool,
    pub leaf: Option<Leaf>,
}

impl RawStack {
    pub fn only(leaf: Leaf) -> Self {
        Self { node: 0, is_cut: false, leaf: Some(leaf) }
    }

    pub fn ending_in(self, leaf: Leaf) -> Self {
        Self { leaf: Some(leaf), ..self }
    }
}

#[derive(Default)]
pub(super) struct RawStacks {
    /// Each is its caller's number and its own frame. Node `n` has number `n + 1`.
    nodes: Interner<(u32, Location)>,
}

impl RawStacks {
    /// `frames` are leaf first.
    pub fn intern(&mut self, frames: &[Location], is_cut: bool) -> RawStack {
        let node = frames.iter().rev().try_fold(0, |caller, &frame| {
            let index = match self.nodes.len() < MOST_NODES {
                true => self.nodes.insert_full((caller, frame)).0,
                false => self.nodes.get_index_of(&(caller, frame))?,
            };
            Some(index as u32 + 1)
        });
        node.map_or(RawStack::only(Leaf::OverLimit), |node| RawStack { node, is_cut, leaf: None })
    }

    /// Leaf first.
    pub fn frames(&self, stack: RawStack) -> impl Iterator<Item = Location> {
        let node = |number: u32| self.nodes.get_index(number.checked_sub(1)? as usize);
        std::iter::successors(node(stack.node), move |&&(caller, _)| node(caller)).map(|&(_, frame)| frame)
    }
}

/// Names raw stacks into one profile.
pub(super) struct Naming<'a> {
    raw: &'a RawStacks,
    modules: &'a Modules,
    namer: Namer,
    named: HashMap<RawStack, StackId>,
}

impl<'a> Naming<'a> {
    pub fn new(raw: &'a RawStacks, modules: &'a Modules) -> Self {
        Self { raw, modules, namer: Namer::default(), named: HashMap::default() }
    }

    pub fn stack(&mut self, stack: RawStack, into: &mut Stacks<Function>) -> StackId {
        *self.named.entry(stack).or_insert_with(|| {
            let frames: Vec<Location> = self.raw.frames(stack).collect();
            let own = self.namer.stack(self.modules, into, StackId::EMPTY, &frames, stack.is_cut);
            stack.leaf.map_or(own, |leaf| {
                let function = into.intern_named(&Function::synthetic(leaf.name()));
                into.push_call(own, function, None)
            })
        })
    }
}
