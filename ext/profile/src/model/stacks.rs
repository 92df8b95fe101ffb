//! Interned functions and frames, and stacks as a prefix tree: a whole stack is one integer.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use crate::Interner;
use crate::task;

/// What an `Interner` takes for each member besides the member: a stored hash and a slot in a half-full table.
const INDEX_BYTES: usize = 24;

/// A program or a library.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Binary {
    pub path: String,
    /// In hexadecimal.
    pub build_id: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Function {
    pub name: String,
    /// None for Ruby's methods in C and synthetic frames.
    pub file: Option<String>,
    /// Where the definition starts.
    pub line: Option<u32>,
    /// Only native functions have one.
    pub binary: Option<Arc<Binary>>,
}

impl Function {
    pub const GARBAGE_COLLECTION: &str = "(garbage collection)";
    pub const TRUNCATED: &str = "(truncated)";
    /// A sample was taken, but its stack could not be read.
    pub const STACK_LOST: &str = "(stack lost)";
    /// The clocks show time that no sample accounts for.
    pub const UNSAMPLED: &str = "(unsampled)";
    /// A new thread was waiting for its first turn.
    pub const NOT_BEGUN: &str = "(not begun)";
    /// For a sample without frames, in a format that cannot have one.
    pub const NO_STACK: &str = "(no stack)";
    pub const UNNAMED: &str = "(unnamed)";
    pub const OVER_MEMORY_LIMIT: &str = "(over max_memory)";

    pub fn synthetic(name: &str) -> Self {
        Self { name: name.into(), ..Self::default() }
    }

    /// For a compiled template, whose method has a made-up name: its path from the views' folder on.
    pub fn template(&self) -> Option<&str> {
        let is_compiled = self.name.rsplit(['#', ' ']).next().is_some_and(|method| method.starts_with('_'));
        let file = self.file.as_deref().filter(|file| is_compiled && !file.ends_with(".rb"))?;
        let is_template = [".erb", ".haml", ".slim", ".builder", ".jbuilder"].iter().any(|it| file.ends_with(it));
        file.rsplit_once("/views/").or_else(|| file.rsplit_once('/').filter(|_| is_template)).map(|(_, rest)| rest)
    }

    /// What people are shown.
    pub fn caption(&self) -> &str {
        self.template().unwrap_or(&self.name)
    }

    fn heap_bytes(&self) -> usize {
        self.name.len() + self.file.as_ref().map_or(0, String::len)
    }
}

pub type FunctionId = u32;
pub type FrameId = u32;

/// Where a native frame is in its function's binary.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Address {
    /// As the linker gave it, so that it is the same in every process.
    pub value: u64,
    /// The function was inlined into its caller, whose frame has the same value.
    pub is_inlined: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Frame {
    pub function: FunctionId,
    pub line: Option<u32>,
    pub address: Option<Address>,
}

impl Frame {
    pub fn new(function: FunctionId, line: Option<u32>) -> Self {
        Self { function, line, address: None }
    }
}

/// A frame is looked up for each call in each sample, so a Ruby frame is hashed as one word.
impl Hash for Frame {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(u64::from(self.function) << 32 | u64::from(self.line.unwrap_or(0)));
        self.address.iter().for_each(|address| state.write_u64(address.value));
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct StackId(pub u32);

impl StackId {
    pub const EMPTY: Self = Self(0);
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Node {
    caller: StackId,
    frame: FrameId,
}

/// An order of the stacks that has each one's callees right after it. Both fields are by stack id.
pub struct Preorder {
    pub ranks: Vec<u32>,
    /// How many ranks a stack and its callees take.
    pub sizes: Vec<u32>,
}

/// `F` identifies a function: by name in a profile, by whatever is cheap in a sampler.
#[derive(Clone, Debug)]
pub struct Stacks<F> {
    functions: Interner<F>,
    frames: Interner<Frame>,
    /// Node `n` has id `n + 1`.
    nodes: Interner<Node>,
    text_bytes: usize,
}

impl<F> Default for Stacks<F> {
    fn default() -> Self {
        Self { functions: Interner::default(), frames: Interner::default(), nodes: Interner::default(), text_bytes: 0 }
    }
}

fn intern<T: Hash + Eq>(all: &mut Interner<T>, member: T) -> usize {
    let (index, is_new) = all.insert_full(member);
    if is_new {
        task::claim(size_of::<T>() + INDEX_BYTES);
    }
    index
}

impl<F: Hash + Eq> Stacks<F> {
    pub fn intern_function(&mut self, function: F) -> FunctionId {
        intern(&mut self.functions, function) as FunctionId
    }

    pub fn intern_frame(&mut self, frame: Frame) -> FrameId {
        intern(&mut self.frames, frame) as FrameId
    }

    /// The stack that `caller` becomes when it calls `frame`.
    pub fn push(&mut self, caller: StackId, frame: FrameId) -> StackId {
        let node = Node { caller, frame };
        // A new stack's nodes are made in a row, so the next one is often the answer, and is in the cache.
        let next = caller.0 as usize;
        let index = if self.nodes.get_index(next) == Some(&node) { next } else { intern(&mut self.nodes, node) };
        StackId(index as u32 + 1)
    }

    pub fn push_call(&mut self, caller: StackId, function: FunctionId, line: Option<u32>) -> StackId {
        let frame = self.intern_frame(Frame::new(function, line));
        self.push(caller, frame)
    }

    /// The stack in which `caller` calls `function` at the line and address of `place`. Adds nothing.
    pub fn find_call(&self, caller: StackId, function: &F, place: Frame) -> Option<StackId> {
        let function = self.functions.get_index_of(function)? as FunctionId;
        let frame = self.frames.get_index_of(&Frame { function, ..place })? as FrameId;
        Some(StackId(self.nodes.get_index_of(&Node { caller, frame })? as u32 + 1))
    }

    /// A stack's caller and its leaf frame.
    pub fn pop(&self, stack: StackId) -> Option<(StackId, FrameId)> {
        let node = self.nodes.get_index(stack.0.checked_sub(1)? as usize)?;
        Some((node.caller, node.frame))
    }

    /// Leaf first.
    pub fn walk(&self, mut stack: StackId) -> impl Iterator<Item = FrameId> {
        let mut depth = 0;
        std::iter::from_fn(move || {
            task::step_at(depth);
            depth += 1;
            let (caller, frame) = self.pop(stack)?;
            stack = caller;
            Some(frame)
        })
    }

    /// The caller and leaf frame of each stack from id 1 on. A caller comes before its callees.
    pub fn nodes(&self) -> impl DoubleEndedIterator<Item = (StackId, FrameId)> + ExactSizeIterator {
        self.nodes.iter().enumerate().map(|(index, node)| {
            task::step_at(index);
            (node.caller, node.frame)
        })
    }

    pub fn preorder(&self) -> Preorder {
        task::claim(3 * size_of::<u32>() * self.nodes.len());
        let mut sizes = vec![1; self.nodes.len() + 1];
        self.nodes().enumerate().rev().for_each(|(index, (caller, _))| sizes[caller.0 as usize] += sizes[index + 1]);
        let (mut ranks, mut next_free) = (vec![0], vec![1]);
        for ((caller, _), size) in self.nodes().zip(&sizes[1..]) {
            let rank = next_free[caller.0 as usize];
            next_free[caller.0 as usize] += size;
            ranks.push(rank);
            next_free.push(rank + 1);
        }
        Preorder { ranks, sizes }
    }

    pub fn functions(&self) -> &Interner<F> {
        &self.functions
    }

    pub fn frames(&self) -> &Interner<Frame> {
        &self.frames
    }

    pub fn frame(&self, id: FrameId) -> Frame {
        self.frames[id as usize]
    }

    pub fn node_count(&self) -> usize {
        self.nodes.len()
    }
}

impl Stacks<Function> {
    /// Clones the function only if it is new, and counts its text in `heap_bytes`.
    pub fn intern_named(&mut self, function: &Function) -> FunctionId {
        self.functions.get_index_of(function).map(|index| index as FunctionId).unwrap_or_else(|| {
            task::claim(function.heap_bytes() + 2 * task::BLOCK_BYTES);
            self.text_bytes += function.heap_bytes();
            self.intern_function(function.clone())
        })
    }

    pub fn synthetic_stack(&mut self, name: &str) -> StackId {
        let function = self.intern_named(&Function::synthetic(name));
        self.push_call(StackId::EMPTY, function, None)
    }

    pub fn heap_bytes(&self) -> usize {
        self.text_bytes
            + self.functions.len() * (size_of::<Function>() + INDEX_BYTES)
            + self.frames.len() * (size_of::<Frame>() + INDEX_BYTES)
            + self.nodes.len() * (size_of::<Node>() + INDEX_BYTES)
    }
}
