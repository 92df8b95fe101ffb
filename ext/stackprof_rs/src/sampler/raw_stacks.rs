//! Stacks and labels as Ruby objects, until someone with the GVL gives them names.
//!
//! Naming allocates, so it cannot happen when a sample is stored, and asking for the GVL would disturb the program.
//! Meanwhile the objects are pinned, which keeps their classes alive: the tables are emptied now and then.

use foldhash::HashMap;
use magnus::r_hash::ForEach;
use magnus::{RHash, RString, Ruby};
use stackprof_linux::unwind::{Location, Modules};
use stackprof_profile::model::{Frame, Function, FunctionId, LabelSet, LabelSetId, StackId, Stacks};
use stackprof_profile::recorder::{CLASS_LABEL, Source};

use super::frame_names;
use super::memory::LastStack;
use super::native::NativeNames;
use crate::vm::gc::Collector;
use crate::vm::walk::{Frames, MAX_FRAMES};
use crate::vm::{self, Object};

const SYNTHETIC: [&str; 3] = [Function::GARBAGE_COLLECTION, Function::STACK_LOST, Function::TRUNCATED];
const GARBAGE_COLLECTION: FunctionId = 0;
const STACK_LOST: FunctionId = 1;
const TRUNCATED: FunctionId = 2;

const INTERNAL_CLASS: &str = "(internal)";

/// The hash of a fiber's labels, and for an allocation the object's class.
type RawLabels = (Object, Option<Object>);

/// Every major collection marks each object.
const MAX_OBJECTS: usize = 8192;
const MAX_NODES: usize = 1 << 18;

#[derive(Default)]
pub struct RawStacks {
    tree: Stacks<()>,
    /// Frame `n` is function `n + SYNTHETIC.len()`.
    frames: Vec<Object>,
    function_ids: HashMap<Object, FunctionId>,
    /// Hash `n` is label set `n + 1`.
    label_hashes: Vec<RawLabels>,
    label_ids: HashMap<RawLabels, LabelSetId>,
    /// How many of the first frames, and of the first hashes, minor collections need not be shown.
    old_frames: usize,
    old_labels: usize,
    /// The stack at each depth of the last one interned.
    path: Vec<StackId>,
    last_allocation: LastStack,
    /// An index into `label_hashes`.
    last_labels: usize,
    functions: Vec<Function>,
    label_sets: Vec<LabelSet>,
    native: NativeNames,
}

/// Objects that have no name yet, and how many were named before them.
pub struct Unnamed {
    frames: (usize, Vec<Object>),
    label_hashes: (usize, Vec<RawLabels>),
}

pub struct Names {
    functions: (usize, Vec<Function>),
    label_sets: (usize, Vec<LabelSet>),
}

fn function_id(frames: &mut Vec<Object>, ids: &mut HashMap<Object, FunctionId>, frame: Object) -> FunctionId {
    *ids.entry(frame).or_insert_with(|| {
        frames.push(frame);
        (SYNTHETIC.len() + frames.len() - 1) as FunctionId
    })
}

fn objects_of(frames: &[Object], labels: &[RawLabels]) -> impl Iterator<Item = Object> {
    frames.iter().copied().chain(labels.iter().flat_map(|&(hash, class)| [Some(hash), class]).flatten())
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
            stack = self.tree.push_call(stack, function_id(&mut self.frames, &mut self.function_ids, object), line);
            self.path.push(stack);
        }
        if rootless {
            self.path.clear();
        }
        stack
    }

    #[inline]
    pub fn intern_allocation(&mut self, frames: Frames<'_>, labels: Object, class: Object) -> (StackId, LabelSetId) {
        let Self { last_allocation, tree, frames: known, function_ids, .. } = self;
        let stack = last_allocation.follow(frames, |caller, frame, line| {
            tree.push_call(caller, function_id(known, function_ids, frame), line)
        });
        let labels = (labels, Some(class));
        if self.label_hashes.get(self.last_labels) != Some(&labels) {
            self.last_labels = self.label_id(labels).0 as usize - 1;
        }
        (stack, LabelSetId(self.last_labels as u32 + 1))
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

    /// `frames` is leaf first.
    pub fn with_native_frames(
        &mut self,
        stack: StackId,
        modules: &Modules,
        frames: &[Location],
        is_cut: bool,
    ) -> StackId {
        let mut stack = if is_cut { self.tree.push_call(stack, TRUNCATED, None) } else { stack };
        for &location in frames.iter().rev() {
            for frame in self.native.frames(modules, location) {
                let frame = self.tree.intern_frame(frame);
                stack = self.tree.push(stack, frame);
            }
        }
        stack
    }

    pub fn intern_labels(&mut self, hash: Object) -> LabelSetId {
        if hash == Object::NONE { LabelSetId::EMPTY } else { self.label_id((hash, None)) }
    }

    fn label_id(&mut self, labels: RawLabels) -> LabelSetId {
        *self.label_ids.entry(labels).or_insert_with(|| {
            self.label_hashes.push(labels);
            LabelSetId(self.label_hashes.len() as u32)
        })
    }

    pub fn is_empty(&self) -> bool {
        self.tree.node_count() == 0 && self.label_hashes.is_empty()
    }

    pub fn is_large(&self) -> bool {
        self.frames.len() + self.label_hashes.len() > MAX_OBJECTS || self.tree.node_count() > MAX_NODES
    }

    /// Those that prove old are left to `pin_old` from the next collection on.
    pub fn pin_young(&mut self, collector: &Collector) {
        let (frames, labels) = (&self.frames[self.old_frames..], &self.label_hashes[self.old_labels..]);
        objects_of(frames, labels).for_each(|object| collector.pin(object));
        let are_old = |labels: &&RawLabels| objects_of(&[], &[**labels]).all(|object| collector.is_old(object));
        self.old_frames += frames.iter().take_while(|&&frame| collector.is_old(frame)).count();
        self.old_labels += labels.iter().take_while(are_old).count();
    }

    pub fn pin_old(&self, collector: &Collector) {
        let (frames, labels) = (&self.frames[..self.old_frames], &self.label_hashes[..self.old_labels]);
        objects_of(frames, labels).for_each(|object| collector.pin(object));
    }

    /// Frames and classes that were sampled after `pin_young` in the same collection may have moved.
    pub fn follow_moves(&mut self, collector: &Collector) {
        self.frames.iter_mut().for_each(|frame| *frame = collector.new_address(*frame));
        self.function_ids = self.frames.iter().copied().zip(SYNTHETIC.len() as FunctionId..).collect();
        let classes = self.label_hashes.iter_mut().filter_map(|(_, class)| class.as_mut());
        classes.for_each(|class| *class = collector.new_address(*class));
        self.label_ids = self.label_hashes.iter().copied().zip((1..).map(LabelSetId)).collect();
        self.path.clear();
        self.last_allocation = LastStack::default();
    }

    pub fn unnamed(&mut self) -> Option<Unnamed> {
        if self.functions.is_empty() {
            self.functions.extend(SYNTHETIC.map(Function::synthetic));
        }
        let (functions, label_sets) = (self.functions.len(), self.label_sets.len());
        let frames = self.frames[functions - SYNTHETIC.len()..].to_vec();
        let hashes = self.label_hashes[label_sets..].to_vec();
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
        let label_sets = self.label_hashes.1.iter().map(|&(hash, class)| {
            let mut labels = RHash::from_value(hash.value(ruby)).map_or(LabelSet::new(), |hash| label_set(ruby, hash));
            if let Some(class) = class {
                let name = vm::objects::class_name(ruby, class).map(|name| frame_names::without_addresses(&name));
                labels.push((CLASS_LABEL.into(), name.unwrap_or_else(|| INTERNAL_CLASS.into())));
                labels.sort();
            }
            labels
        });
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
        self.native.function(id).unwrap_or_else(|| &self.functions[id as usize])
    }

    fn labels(&self, id: LabelSetId) -> &[(String, String)] {
        id.0.checked_sub(1).map_or(&[], |index| &self.label_sets[index as usize])
    }
}
