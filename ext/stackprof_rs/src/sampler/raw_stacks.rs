//! Stacks and labels as Ruby objects, until someone with the GVL gives them names.
//!
//! Naming allocates, so it cannot happen when a sample is stored, and asking for the GVL would disturb the program.
//! Meanwhile the objects are pinned, which keeps their classes alive: the tables are emptied now and then.

use foldhash::HashMap;
use magnus::r_hash::ForEach;
use magnus::{RHash, RString, Ruby};
use stackprof_profile::Interner;
use stackprof_profile::model::{Frame, Function, FunctionId, LabelSet, LabelSetId, StackId, Stacks};
use stackprof_profile::recorder::Source;

use super::frame_names;
use crate::vm::gc::Collector;
use crate::vm::walk::MAX_FRAMES;
use crate::vm::{self, Object};

const SYNTHETIC: [&str; 3] = [Function::GARBAGE_COLLECTION, Function::STACK_LOST, Function::TRUNCATED];
const GARBAGE_COLLECTION: FunctionId = 0;
const STACK_LOST: FunctionId = 1;
const TRUNCATED: FunctionId = 2;

/// Every collection marks each object.
const MAX_OBJECTS: usize = 8192;
const MAX_NODES: usize = 1 << 18;

#[derive(Default)]
pub struct RawStacks {
    tree: Stacks<()>,
    /// Frame `n` is function `n + SYNTHETIC.len()`.
    frames: Vec<Object>,
    function_ids: HashMap<Object, FunctionId>,
    /// Hash `n` is label set `n + 1`.
    label_hashes: Interner<Object>,
    /// The stack at each depth of the last one interned.
    path: Vec<StackId>,
    functions: Vec<Function>,
    label_sets: Vec<LabelSet>,
}

/// Objects that have no name yet, and how many were named before them.
pub struct Unnamed {
    frames: (usize, Vec<Object>),
    label_hashes: (usize, Vec<Object>),
}

pub struct Names {
    functions: (usize, Vec<Function>),
    label_sets: (usize, Vec<LabelSet>),
}

impl RawStacks {
    /// `frames` is root first, and its first `unchanged` are those of the last call or `skip`.
    pub fn intern(&mut self, frames: &[(Object, Option<u32>)], unchanged: usize) -> StackId {
        self.path.truncate(unchanged);
        let rootless = frames.len() == MAX_FRAMES;
        if rootless {
            self.path.clear();
        }
        let root = if rootless { self.tree.push_call(StackId::EMPTY, TRUNCATED, None) } else { StackId::EMPTY };
        let mut stack = self.path.last().copied().unwrap_or(root);
        for &(object, line) in &frames[self.path.len()..] {
            let function = *self.function_ids.entry(object).or_insert_with(|| {
                self.frames.push(object);
                (SYNTHETIC.len() + self.frames.len() - 1) as FunctionId
            });
            stack = self.tree.push_call(stack, function, line);
            self.path.push(stack);
        }
        if rootless {
            self.path.clear();
        }
        stack
    }

    /// For a stack that nobody wants.
    pub fn skip(&mut self, unchanged: usize) {
        self.path.truncate(unchanged);
    }

    pub fn lost(&mut self) -> StackId {
        self.tree.push_call(StackId::EMPTY, STACK_LOST, None)
    }

    pub fn with_gc_leaf(&mut self, stack: StackId) -> StackId {
        self.tree.push_call(stack, GARBAGE_COLLECTION, None)
    }

    pub fn intern_labels(&mut self, hash: Object) -> LabelSetId {
        if hash == Object::NONE {
            LabelSetId::EMPTY
        } else {
            LabelSetId(self.label_hashes.insert_full(hash).0 as u32 + 1)
        }
    }

    pub fn is_empty(&self) -> bool {
        self.tree.node_count() == 0
    }

    pub fn is_large(&self) -> bool {
        self.frames.len() + self.label_hashes.len() > MAX_OBJECTS || self.tree.node_count() > MAX_NODES
    }

    pub fn pin(&self, collector: &Collector) {
        self.frames.iter().chain(&self.label_hashes).for_each(|&object| collector.pin(object));
    }

    /// Frames that were sampled after `pin` in the same collection may have moved.
    pub fn follow_moves(&mut self, collector: &Collector) {
        self.frames.iter_mut().for_each(|frame| *frame = collector.new_address(*frame));
        self.function_ids = self.frames.iter().copied().zip(SYNTHETIC.len() as FunctionId..).collect();
        self.path.clear();
    }

    pub fn unnamed(&mut self) -> Option<Unnamed> {
        if self.functions.is_empty() {
            self.functions.extend(SYNTHETIC.map(Function::synthetic));
        }
        let (functions, label_sets) = (self.functions.len(), self.label_sets.len());
        let frames = self.frames[functions - SYNTHETIC.len()..].to_vec();
        let hashes: Vec<Object> = self.label_hashes.iter().skip(label_sets).copied().collect();
        (!frames.is_empty() || !hashes.is_empty())
            .then_some(Unnamed { frames: (functions, frames), label_hashes: (label_sets, hashes) })
    }

    /// Ignores names that another thread has given in the meantime.
    pub fn add_names(&mut self, names: Names) {
        if names.functions.0 == self.functions.len() {
            self.functions.extend(names.functions.1);
        }
        if names.label_sets.0 == self.label_sets.len() {
            self.label_sets.extend(names.label_sets.1);
        }
    }

    /// A watched method's wrapper has its name, and would look like recursion.
    fn is_wrapper(&self, frame: Frame) -> bool {
        self.function(frame.function)
            .file
            .as_deref()
            .is_some_and(|file| file.ends_with("/stackprof_rs/watch/wrapper.rb"))
    }

    /// Ruby 3.1 and 3.2 put a second `<main>`, with no line, under the script's own.
    fn is_spare_root(&self, stack: StackId, callee: Frame) -> bool {
        let is_main = |frame: Frame| self.function(frame.function).name == "<main>";
        let root = self.tree.pop(stack).filter(|&(caller, _)| caller == StackId::EMPTY);
        root.map(|(_, frame)| self.tree.frame(frame)).is_some_and(|root| root.line.is_none() && is_main(root))
            && is_main(callee)
    }
}

impl Unnamed {
    /// May collect garbage, so the sampler's lock must not be held.
    pub fn name(self, ruby: &Ruby) -> Names {
        let function = |&frame| {
            vm::describe_frame(ruby, frame).map_or(Function::synthetic(Function::STACK_LOST), frame_names::function_of)
        };
        let labels = |hash: &Object| RHash::from_value(hash.value(ruby)).map(|hash| label_set(ruby, hash));
        let label_sets = self.label_hashes.1.iter().map(|hash| labels(hash).unwrap_or_default());
        Names {
            functions: (self.frames.0, self.frames.1.iter().map(function).collect()),
            label_sets: (self.label_hashes.0, label_sets.collect()),
        }
    }
}

/// The Ruby side has made Strings of the keys and values; anything else ends the set.
pub fn label_set(ruby: &Ruby, hash: RHash) -> LabelSet {
    let mut labels = LabelSet::new();
    drop(hash.foreach(|name: magnus::Value, value: magnus::Value| {
        let Some((name, value)) = RString::from_value(name).zip(RString::from_value(value)) else {
            return Ok(ForEach::Stop);
        };
        labels.push((vm::from_ruby_text(ruby, name), vm::from_ruby_text(ruby, value)));
        Ok(ForEach::Continue)
    }));
    labels.sort();
    labels
}

/// Valid once `unnamed` has nothing to give.
impl Source for RawStacks {
    fn pop(&self, stack: StackId) -> Option<(StackId, Frame)> {
        let (mut caller, frame) = self.tree.pop(stack)?;
        let frame = self.tree.frame(frame);
        while let Some((above, _)) = self.tree.pop(caller).filter(|&(_, frame)| self.is_wrapper(self.tree.frame(frame)))
        {
            caller = above;
        }
        Some((if self.is_spare_root(caller, frame) { StackId::EMPTY } else { caller }, frame))
    }

    fn function(&self, id: FunctionId) -> &Function {
        &self.functions[id as usize]
    }

    fn labels(&self, id: LabelSetId) -> &[(String, String)] {
        id.0.checked_sub(1).map_or(&[], |index| &self.label_sets[index as usize])
    }
}
