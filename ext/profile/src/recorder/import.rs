//! Copies stacks and labels from a source's tables into a profile's.

use std::borrow::Cow;

use foldhash::HashMap;

use crate::model::{Frame, FrameId, Function, FunctionId, LabelSetId, Profile, SampleKey, StackId};

/// A label's value is cut to this once long labels have had their room.
const SHORT_LABEL_BYTES: usize = 256;

/// The tables that the ids in unsettled observations refer to.
pub trait Source {
    /// A stack's caller and leaf frame; `None` for the empty stack.
    fn pop(&self, stack: StackId) -> Option<(StackId, Frame)>;
    fn function(&self, id: FunctionId) -> &Function;
    fn labels(&self, id: LabelSetId) -> Cow<'_, [(String, String)]>;

    /// The endpoint whose clocks were running when a sample with these labels was taken.
    fn endpoint(&self, _id: LabelSetId) -> Option<&str> {
        None
    }

    /// Whether an object that was made at this stack is the profiler's own, and so no part of a profile.
    fn is_own(&self, _stack: StackId) -> bool {
        false
    }
}

/// What is left of a sample past the memory limit.
pub(super) fn without_detail(profile: &mut Profile, key: SampleKey) -> SampleKey {
    SampleKey { stack: profile.stacks.synthetic_stack(Function::OVER_MEMORY_LIMIT), labels: LabelSetId::EMPTY, ..key }
}

fn shortened(value: &str) -> String {
    match value.char_indices().find(|&(start, character)| start + character.len_utf8() > SHORT_LABEL_BYTES) {
        Some((end, _)) => format!("{}...", &value[..end]),
        None => value.into(),
    }
}

pub(super) struct Importer<'a, S> {
    source: &'a S,
    max_depth: usize,
    /// Source stack to its copy and its depth, for stacks within `max_depth`.
    whole: HashMap<StackId, (StackId, usize)>,
    truncated: HashMap<StackId, StackId>,
    frames: HashMap<Frame, FrameId>,
    labels: HashMap<LabelSetId, LabelSetId>,
    path: Vec<(StackId, Frame)>,
    /// The bytes that the profile's labels may take before long values are cut.
    room_for_long_labels: usize,
    cut_label_sets: u64,
}

impl<'a, S: Source> Importer<'a, S> {
    pub fn new(source: &'a S, max_depth: usize) -> Self {
        let (whole, truncated, frames, labels) = Default::default();
        Self {
            source,
            max_depth,
            whole,
            truncated,
            frames,
            labels,
            path: Vec::new(),
            room_for_long_labels: usize::MAX,
            cut_label_sets: 0,
        }
    }

    /// Keeps a few long labels from taking the memory that stacks need.
    pub fn within(self, max_memory: usize) -> Self {
        Self { room_for_long_labels: max_memory / 8, ..self }
    }

    pub fn cut_label_sets(&self) -> u64 {
        self.cut_label_sets
    }

    pub fn is_own(&self, key: SampleKey) -> bool {
        self.source.is_own(key.stack)
    }

    /// Without `may_grow`, a stack or label set that the profile lacks gives `Err` with a key that has neither.
    pub fn import(&mut self, profile: &mut Profile, key: SampleKey, may_grow: bool) -> Result<SampleKey, SampleKey> {
        match self.stack(profile, key.stack, may_grow).zip(self.label_set(profile, key.labels, may_grow)) {
            Some((stack, labels)) => Ok(SampleKey { stack, labels, ..key }),
            None => Err(without_detail(profile, key)),
        }
    }

    fn label_set(&mut self, profile: &mut Profile, id: LabelSetId, may_grow: bool) -> Option<LabelSetId> {
        if let Some(&copy) = self.labels.get(&id) {
            return Some(copy);
        }
        let mut labels = self.source.labels(id);
        let long_bytes: usize = labels.iter().map(|(_, value)| value.len()).filter(|&n| n > SHORT_LABEL_BYTES).sum();
        let is_too_long = long_bytes > 0 && profile.label_sets.heap_bytes() + long_bytes > self.room_for_long_labels;
        if is_too_long && profile.label_sets.find(&labels).is_none() {
            labels = labels.iter().map(|(name, value)| (name.clone(), shortened(value))).collect();
            self.cut_label_sets += 1;
        }
        let labels = &*labels;
        let copy = if may_grow { profile.label_sets.intern(labels) } else { profile.label_sets.find(labels)? };
        self.labels.insert(id, copy);
        Some(copy)
    }

    fn stack(&mut self, profile: &mut Profile, stack: StackId, may_grow: bool) -> Option<StackId> {
        if let Some(&copy) = self.truncated.get(&stack) {
            return Some(copy);
        }
        let known = self.climb(stack, |importer, ancestor| importer.whole.contains_key(&ancestor));
        let (mut copy, mut depth) = self.whole.get(&known).copied().unwrap_or((StackId::EMPTY, 0));
        if depth + self.path.len() > self.max_depth {
            return self.both_ends(profile, stack, may_grow);
        }
        while let Some((original, frame)) = self.path.pop() {
            copy = self.push(profile, copy, frame, may_grow)?;
            depth += 1;
            self.whole.insert(original, (copy, depth));
        }
        Some(copy)
    }

    fn both_ends(&mut self, profile: &mut Profile, stack: StackId, may_grow: bool) -> Option<StackId> {
        self.climb(stack, |_, _| false);
        let from_leaf = self.max_depth / 2;
        let from_root = self.max_depth.saturating_sub(from_leaf + 1);
        let mut copy = StackId::EMPTY;
        for index in (self.path.len() - from_root..self.path.len()).rev() {
            copy = self.push(profile, copy, self.path[index].1, may_grow)?;
        }
        let gap = profile.stacks.intern_named(&Function::synthetic(Function::TRUNCATED));
        copy = profile.stacks.push_call(copy, gap, None);
        for index in (0..from_leaf).rev() {
            copy = self.push(profile, copy, self.path[index].1, may_grow)?;
        }
        self.truncated.insert(stack, copy);
        Some(copy)
    }

    /// Fills `path`, leaf first, up to the first ancestor that `stop` accepts, and returns that one.
    fn climb(&mut self, mut stack: StackId, stop: impl Fn(&Self, StackId) -> bool) -> StackId {
        self.path.clear();
        while let Some((caller, frame)) = self.source.pop(stack).filter(|_| !stop(self, stack)) {
            self.path.push((stack, frame));
            stack = caller;
        }
        stack
    }

    fn push(&mut self, profile: &mut Profile, caller: StackId, frame: Frame, may_grow: bool) -> Option<StackId> {
        let function = self.source.function(frame.function);
        if !may_grow {
            return profile.stacks.find_call(caller, function, frame);
        }
        let copy = *self.frames.entry(frame).or_insert_with(|| {
            let function = profile.stacks.intern_named(function);
            profile.stacks.intern_frame(Frame { function, ..frame })
        });
        Some(profile.stacks.push(caller, copy))
    }
}
