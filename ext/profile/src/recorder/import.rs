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
    /// Source stack past `max_depth` to the part of its root end that is kept. Without this, each sample of a deep
    /// recursion would climb all of it.
    root_ends: HashMap<StackId, StackId>,
    frames: HashMap<Frame, FrameId>,
    labels: HashMap<LabelSetId, LabelSetId>,
    path: Vec<(StackId, Frame)>,
    /// The bytes that the profile's labels may take before long values are cut.
    room_for_long_labels: usize,
    cut_label_sets: u64,
}

impl<'a, S: Source> Importer<'a, S> {
    pub fn new(source: &'a S, max_depth: usize) -> Self {
        let (whole, truncated, root_ends, frames, labels) = Default::default();
        Self {
            source,
            max_depth,
            whole,
            truncated,
            root_ends,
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
        let known =
            self.climb(stack, |it, ancestor| it.whole.contains_key(&ancestor) || it.root_ends.contains_key(&ancestor));
        let (mut copy, mut depth) = self.whole.get(&known).copied().unwrap_or((StackId::EMPTY, 0));
        if let Some(root_end) = self.root_end(stack, known, depth) {
            return self.both_ends(profile, stack, root_end, may_grow);
        }
        while let Some((original, frame)) = self.path.pop() {
            copy = self.push(profile, copy, frame, may_grow)?;
            depth += 1;
            self.whole.insert(original, (copy, depth));
        }
        Some(copy)
    }

    /// `None` unless the stack is past `max_depth`. `path` must lead from the stack up to `known`.
    fn root_end(&mut self, stack: StackId, known: StackId, known_depth: usize) -> Option<StackId> {
        let (root_end, too_deep) = match self.root_ends.get(&known) {
            Some(&root_end) => (root_end, self.path.len()),
            None => {
                let depth = known_depth + self.path.len();
                let too_deep = depth.checked_sub(self.max_depth).filter(|&frames| frames > 0)?;
                let from_root = self.max_depth.saturating_sub(self.max_depth / 2 + 1);
                let mut ancestors = std::iter::successors(Some(stack), |&it| Some(self.source.pop(it)?.0));
                (ancestors.nth(depth - from_root)?, too_deep)
            }
        };
        self.root_ends.extend(self.path[..too_deep].iter().map(|&(deep, _)| (deep, root_end)));
        Some(root_end)
    }

    fn both_ends(
        &mut self,
        profile: &mut Profile,
        stack: StackId,
        root_end: StackId,
        may_grow: bool,
    ) -> Option<StackId> {
        let mut copy = self.stack(profile, root_end, may_grow)?;
        let gap = profile.stacks.intern_named(&Function::synthetic(Function::TRUNCATED));
        copy = profile.stacks.push_call(copy, gap, None);
        self.climb(stack, |importer, _| importer.path.len() == importer.max_depth / 2);
        while let Some((_, frame)) = self.path.pop() {
            copy = self.push(profile, copy, frame, may_grow)?;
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

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    /// Counts the steps that are taken up its stacks.
    #[derive(Default)]
    struct Counted(Profile, Cell<usize>);

    impl Source for Counted {
        fn pop(&self, stack: StackId) -> Option<(StackId, Frame)> {
            self.1.set(self.1.get() + 1);
            self.0.pop(stack)
        }

        fn function(&self, id: FunctionId) -> &Function {
            Source::function(&self.0, id)
        }

        fn labels(&self, id: LabelSetId) -> Cow<'_, [(String, String)]> {
            Source::labels(&self.0, id)
        }
    }

    /// Each stack has a name of its own, and `caller_of` picks its caller from those before it.
    fn tree(size: usize, caller_of: impl Fn(usize) -> usize) -> (Counted, Vec<StackId>) {
        let (mut source, mut stacks) = (Counted::default(), vec![StackId::EMPTY]);
        for index in 1..=size {
            let function = source.0.stacks.intern_named(&Function::synthetic(&index.to_string()));
            stacks.push(source.0.stacks.push_call(stacks[caller_of(index)], function, None));
        }
        (source, stacks)
    }

    fn names(profile: &Profile, stack: StackId) -> Vec<&str> {
        let function_of = |frame| &profile.stacks.functions()[profile.stacks.frame(frame).function as usize];
        profile.stacks.walk(stack).map(|frame| function_of(frame).name.as_str()).collect()
    }

    #[test]
    fn a_deep_stack_keeps_both_ends_in_whatever_order_stacks_come() {
        let (source, stacks) = tree(300, |index| index.saturating_sub(1 + index * index % 7));
        for (max_depth, stride) in [(3, 1), (4, 300), (9, 11), (20, 1), (20, 300), (21, 113)] {
            let (mut importer, mut profile) = (Importer::new(&source, max_depth), Profile::default());
            for stack in (0..stacks.len()).map(|turn| stacks[turn * stride % stacks.len()]) {
                let mut expected = names(&source.0, stack);
                if expected.len() > max_depth {
                    let from_root = max_depth - max_depth / 2 - 1;
                    expected.splice(max_depth / 2..expected.len() - from_root, [Function::TRUNCATED]);
                }
                let copy = importer.stack(&mut profile, stack, true);
                assert_eq!(copy.map(|copy| names(&profile, copy)), Some(expected));
            }
        }
    }

    #[test]
    fn a_sample_at_each_depth_of_a_recursion_takes_steps_by_max_depth_alone() {
        let (source, stacks) = tree(5_000, |index| index - 1);
        for (order, may_grow) in
            [(stacks.clone(), true), (stacks.iter().rev().copied().collect(), true), (stacks, false)]
        {
            let (mut importer, mut profile) = (Importer::new(&source, 16), Profile::default());
            order.into_iter().for_each(|stack| _ = importer.stack(&mut profile, stack, may_grow));
            assert!(source.1.take() < 5_000 * 2 * 16);
        }
    }
}
