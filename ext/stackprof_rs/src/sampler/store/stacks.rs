//! Stacks as Ruby objects, until someone with the GVL gives them names.
//!
//! Naming allocates, so it cannot happen when a sample is stored, and asking for the GVL would disturb the program.
//! Meanwhile the objects are pinned, which keeps their classes alive: the tables are emptied now and then.

use std::borrow::Cow;
use std::sync::OnceLock;

use foldhash::{HashMap, HashSet};
use magnus::Ruby;
use stackprof_profile::model::{Frame, Function, FunctionId, LabelSet, LabelSetId, StackId, Stacks};
use stackprof_profile::recorder::Source;

use super::frame_names;
use super::labels::{Entry, RawLabels};
use super::last_stack::LastStack;
use crate::sampler::capture::Labels;
use crate::vm::gc::Collector;
use crate::vm::walk::{Frames, Guard, MAX_FRAMES};
use crate::vm::{self, Object};

/// Frames that stand for no code.
#[derive(Clone, Copy)]
pub enum Synthetic {
    GarbageCollection,
    StackLost,
    Truncated,
    NotBegun,
}

const SYNTHETIC: [&str; 4] =
    [Function::GARBAGE_COLLECTION, Function::STACK_LOST, Function::TRUNCATED, Function::NOT_BEGUN];
const UNNAMED: &str = "(unnamed)";
/// Function ids from here on are native.
const FIRST_NATIVE: FunctionId = 1 << 31;
/// Stack ids from here on are placeholders.
const FIRST_PLACEHOLDER: u32 = 1 << 31;

/// Every major collection marks each object.
const MAX_OBJECTS: usize = 8192;
const MAX_NODES: usize = 1 << 18;
/// Labels can be of any length, and count toward no recording's `max_memory` while they are here.
const MAX_LABEL_BYTES: usize = 1 << 20;

const WRAPPER_FILE: &str = "/stackprof_rs/slow_calls/watch/wrapper.rb";
/// Callers from these are left out. A watched method's wrapper has its name, and would look like recursion. The others
/// only pass the program's block on.
const HIDDEN_FILES: [&str; 3] =
    [WRAPPER_FILE, "/stackprof_rs/runtime/interrupts.rb", "/stackprof_rs/recording/labels.rb"];

/// Where the gem's Ruby files are.
static OWN_FOLDER: OnceLock<String> = OnceLock::new();

pub fn set_own_folder(folder: String) {
    OWN_FOLDER.get_or_init(|| folder);
}

#[derive(Default)]
pub struct RawStacks {
    tree: Stacks<()>,
    /// Frame `n` is function `n + SYNTHETIC.len()`.
    frames: Vec<Object>,
    function_ids: HashMap<Object, FunctionId>,
    labels: RawLabels,
    /// How many of the first frames minor collections need not be shown.
    old_frames: usize,
    /// By stack id: the call that it last made. Most make only one, and this spares three look-ups in cold tables.
    last_calls: Vec<Option<(Object, Option<u32>, StackId)>>,
    /// The stack at each depth of the last one interned.
    path: Vec<StackId>,
    last_allocation: LastStack,
    functions: Vec<Function>,
    native: Stacks<Function>,
    /// What each placeholder stands for: its Ruby frames, and once they are unwound the native ones too.
    placeholders: Vec<StackId>,
}

/// Objects that have no name yet, and how many were named before them.
pub struct Unnamed {
    frames: (usize, Vec<Object>),
    labels: (usize, Vec<Entry>),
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

impl RawStacks {
    /// `frames` is root first, and its first `unchanged` are those of the last call or `skip`.
    pub fn intern(&mut self, frames: &[(Object, Option<u32>)], unchanged: usize) -> StackId {
        self.path.truncate(unchanged);
        let rootless = frames.len() == MAX_FRAMES;
        if rootless {
            self.path.clear();
        }
        let root = if rootless { self.push_synthetic(StackId::EMPTY, Synthetic::Truncated) } else { StackId::EMPTY };
        let mut stack = self.path.last().copied().unwrap_or(root);
        for &(object, line) in &frames[self.path.len()..] {
            stack = self.call(stack, object, line);
            self.path.push(stack);
        }
        if rootless {
            self.path.clear();
        }
        stack
    }

    fn call(&mut self, caller: StackId, frame: Object, line: Option<u32>) -> StackId {
        let index = caller.0 as usize;
        if index >= self.last_calls.len() {
            self.last_calls.resize(index + 1, None);
        }
        if let Some((.., callee)) = self.last_calls[index].filter(|last| (last.0, last.1) == (frame, line)) {
            return callee;
        }
        let callee = self.tree.push_call(caller, function_id(&mut self.frames, &mut self.function_ids, frame), line);
        self.last_calls[index] = Some((frame, line, callee));
        callee
    }

    #[inline]
    pub fn intern_allocation(&mut self, frames: Frames<'_>, labels: Labels, class: Object) -> (StackId, LabelSetId) {
        let Self { last_allocation, tree, frames: known, function_ids, .. } = self;
        let stack = last_allocation.follow(frames, |caller, frame, line| {
            tree.push_call(caller, function_id(known, function_ids, frame), line)
        });
        (stack, self.labels.intern(labels, Some(class)))
    }

    /// For a stack that nobody wants.
    pub fn skip(&mut self, unchanged: usize) {
        self.path.truncate(unchanged);
    }

    pub fn push_synthetic(&mut self, stack: StackId, frame: Synthetic) -> StackId {
        self.tree.push_call(stack, frame as FunctionId, None)
    }

    /// An id for `stack` and the native frames under it, which are not known yet.
    pub fn placeholder(&mut self, stack: StackId) -> StackId {
        self.placeholders.push(stack);
        StackId(FIRST_PLACEHOLDER + self.placeholders.len() as u32 - 1)
    }

    /// `frames` are of `names`, outermost first.
    pub fn fill_placeholder(&mut self, id: StackId, is_cut: bool, names: &Stacks<Function>, frames: &[Frame]) {
        let index = (id.0 - FIRST_PLACEHOLDER) as usize;
        let mut stack = self.placeholders[index];
        if is_cut {
            stack = self.push_synthetic(stack, Synthetic::Truncated);
        }
        for &frame in frames {
            let function = FIRST_NATIVE + self.native.intern_named(&names.functions()[frame.function as usize]);
            let frame = self.tree.intern_frame(Frame { function, ..frame });
            stack = self.tree.push(stack, frame);
        }
        self.placeholders[index] = stack;
    }

    pub fn raw_labels(&mut self) -> &mut RawLabels {
        &mut self.labels
    }

    pub fn is_empty(&self) -> bool {
        self.tree.node_count() == 0 && self.labels.len() == 0
    }

    pub fn is_large(&self) -> bool {
        self.frames.len() + self.labels.len() > MAX_OBJECTS
            || self.tree.node_count() + self.placeholders.len() > MAX_NODES
            || self.labels.text_bytes() > MAX_LABEL_BYTES
    }

    /// Frames that prove old are left to `pin_old` from the next collection on.
    pub fn pin_young(&mut self, collector: &Collector) {
        let young = &self.frames[self.old_frames..];
        young.iter().for_each(|&frame| collector.pin(frame));
        self.old_frames += young.iter().take_while(|&&frame| collector.is_old(frame)).count();
        self.labels.pin_young(collector);
    }

    pub fn pin_old(&self, collector: &Collector) {
        self.frames[..self.old_frames].iter().for_each(|&frame| collector.pin(frame));
        self.labels.pin_old(collector);
    }

    /// Frames that were sampled after `pin_young` in the same collection may have moved.
    pub fn follow_moves(&mut self, collector: &Collector) {
        self.frames.iter_mut().for_each(|frame| *frame = collector.new_address(*frame));
        self.function_ids = self.frames.iter().copied().zip(SYNTHETIC.len() as FunctionId..).collect();
        self.labels.follow_moves(collector);
        self.last_calls.clear();
        self.path.clear();
        self.last_allocation = LastStack::default();
    }

    pub fn unnamed(&mut self) -> Option<Unnamed> {
        self.name_synthetic();
        let (named, labels) = (self.functions.len(), self.labels.unnamed());
        let frames = self.frames[named - SYNTHETIC.len()..].to_vec();
        (!frames.is_empty() || !labels.1.is_empty()).then_some(Unnamed { frames: (named, frames), labels })
    }

    /// Ignores names that another thread has given in the meantime.
    pub fn add_names(&mut self, names: Names) {
        if names.functions.0 == self.functions.len() {
            self.functions.extend(names.functions.1);
        }
        self.labels.add_names(names.label_sets);
    }

    /// Lets `read` have names that were read without the GVL: for these stacks' frames, or else for all. They may lack
    /// a class, so they are not kept. Labels have no names meanwhile.
    pub fn with_hasty_names<T>(
        &mut self,
        guard: &mut Guard,
        stacks: Option<&[StackId]>,
        read: impl FnOnce(&WithoutLabels<'_>) -> T,
    ) -> T {
        let functions_in = |&stack| self.tree.walk(self.filled(stack)).map(|frame| self.tree.frame(frame).function);
        let wanted: Option<HashSet<FunctionId>> = stacks.map(|stacks| stacks.iter().flat_map(functions_in).collect());
        self.name_synthetic();
        let named = self.functions.len();
        let hasty = self.frames[named - SYNTHETIC.len()..].iter().zip(named as FunctionId..).map(|(&frame, id)| {
            if wanted.as_ref().is_some_and(|wanted| !wanted.contains(&id)) {
                return Function::synthetic("");
            }
            vm::without_gvl::frame(guard, frame).map_or(Function::synthetic(UNNAMED), frame_names::function_of)
        });
        self.functions.extend(hasty);
        let result = read(&WithoutLabels(self));
        self.functions.truncate(named);
        result
    }

    fn name_synthetic(&mut self) {
        if self.functions.is_empty() {
            self.functions.extend(SYNTHETIC.map(Function::synthetic));
        }
    }

    fn filled(&self, stack: StackId) -> StackId {
        stack.0.checked_sub(FIRST_PLACEHOLDER).map_or(stack, |index| self.placeholders[index as usize])
    }

    fn is_from(&self, frame: Frame, own_files: &[&str]) -> bool {
        let file = self.function(frame.function).file.as_deref();
        file.is_some_and(|file| own_files.iter().any(|own| file.ends_with(own)))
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
        Names {
            functions: (self.frames.0, self.frames.1.iter().map(function).collect()),
            label_sets: (self.labels.0, self.labels.1.into_iter().map(|entry| entry.name(ruby)).collect()),
        }
    }
}

/// Valid once `unnamed` has nothing to give.
impl Source for RawStacks {
    fn pop(&self, stack: StackId) -> Option<(StackId, Frame)> {
        let (mut caller, frame) = self.tree.pop(self.filled(stack))?;
        let frame = self.tree.frame(frame);
        while let Some((above, _)) =
            self.tree.pop(caller).filter(|&(_, frame)| self.is_from(self.tree.frame(frame), &HIDDEN_FILES))
        {
            caller = above;
        }
        Some((if self.is_spare_root(caller, frame) { StackId::EMPTY } else { caller }, frame))
    }

    fn function(&self, id: FunctionId) -> &Function {
        match id.checked_sub(FIRST_NATIVE) {
            Some(native) => &self.native.functions()[native as usize],
            None => &self.functions[id as usize],
        }
    }

    fn labels(&self, id: LabelSetId) -> Cow<'_, [(String, String)]> {
        self.labels.get(id)
    }

    fn endpoint(&self, id: LabelSetId) -> Option<&str> {
        self.labels.timed_endpoint(id)
    }

    /// By the innermost frame that is not Ruby's own. A method in C under a wrapper is one that the program called.
    fn is_own(&self, stack: StackId) -> bool {
        for (depth, frame) in self.tree.walk(stack).map(|frame| self.tree.frame(frame)).enumerate() {
            match &self.function(frame.function).file {
                Some(_) if self.is_from(frame, &[WRAPPER_FILE]) => return depth == 0,
                Some(file) if !file.starts_with("<internal:") => {
                    return OWN_FOLDER.get().is_some_and(|own| file.starts_with(own));
                }
                _ => {}
            }
        }
        false
    }
}

pub struct WithoutLabels<'a>(&'a RawStacks);

impl Source for WithoutLabels<'_> {
    fn pop(&self, stack: StackId) -> Option<(StackId, Frame)> {
        self.0.pop(stack)
    }

    fn function(&self, id: FunctionId) -> &Function {
        self.0.function(id)
    }

    fn labels(&self, _: LabelSetId) -> Cow<'_, [(String, String)]> {
        Cow::Borrowed(&[])
    }
}
