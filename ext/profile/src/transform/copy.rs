//! Copies stacks, labels and threads from one profile into another, each once and only when it is asked for.

use crate::Interner;
use crate::model::{
    Frame, FrameId, Function, FunctionId, LabelSetId, Profile, SampleKey, Samples, Span, StackId, Thread, ThreadId,
};
use crate::task;

/// A profile that is being made from others.
pub(super) struct Target {
    pub profile: Profile,
    threads: Interner<Thread>,
}

impl Target {
    /// `header` has no stacks or samples yet.
    pub fn new(header: Profile) -> Self {
        Self {
            profile: Profile { samples: Samples::new(header.metrics.len()), ..header },
            threads: Interner::default(),
        }
    }

    pub fn thread(&mut self, thread: Thread) -> ThreadId {
        task::claim(2 * size_of::<Thread>() + thread.name.as_ref().map_or(0, String::len));
        self.threads.insert_full(thread).0 as ThreadId
    }

    pub fn finish(self) -> Profile {
        Profile { threads: self.threads.into_iter().collect(), ..self.profile }
    }
}

pub(super) struct Copier<'a> {
    source: &'a Profile,
    /// If there are any, these stand in for the source's functions, and frames lose their addresses.
    stand_ins: Option<Vec<&'a Function>>,
    keeps_lines: bool,
    // The copies made so far, by the source's ids.
    functions: Vec<Option<FunctionId>>,
    stacks: Vec<Option<StackId>>,
    labels: Vec<Option<LabelSetId>>,
    threads: Vec<Option<ThreadId>>,
    path: Vec<(StackId, FrameId)>,
}

impl<'a> Copier<'a> {
    pub fn new(source: &'a Profile) -> Self {
        task::claim(size_of::<Option<StackId>>() * source.stacks.node_count());
        let mut stacks = vec![None; source.stacks.node_count() + 1];
        stacks[0] = Some(StackId::EMPTY);
        Self {
            source,
            stand_ins: None,
            keeps_lines: true,
            functions: vec![None; source.stacks.functions().len()],
            stacks,
            labels: vec![None; source.label_sets.iter().count()],
            threads: vec![None; source.threads.len()],
            path: Vec::new(),
        }
    }

    /// `stand_ins` has one function for each of the source's.
    pub fn with_stand_ins(source: &'a Profile, stand_ins: Vec<&'a Function>, keeps_lines: bool) -> Self {
        Self { stand_ins: Some(stand_ins), keeps_lines, ..Self::new(source) }
    }

    pub fn key(&mut self, target: &mut Target, key: SampleKey) -> SampleKey {
        SampleKey {
            stack: self.stack(target, key.stack),
            thread: self.thread(target, key.thread),
            labels: self.labels(target, key.labels),
            state: key.state,
        }
    }

    pub fn span(&mut self, target: &mut Target, span: &Span) -> Span {
        let (thread, attributes) = (self.thread(target, span.thread), self.labels(target, span.attributes));
        task::claim(size_of::<Span>() + task::BLOCK_BYTES + span.kind.len());
        Span { thread, attributes, ..span.clone() }
    }

    pub fn stack(&mut self, target: &mut Target, mut stack: StackId) -> StackId {
        while let Some((caller, frame)) = self.source.stacks.pop(stack).filter(|_| self.copy_of(stack).is_none()) {
            self.path.push((stack, frame));
            stack = caller;
        }
        task::step(self.path.len());
        let mut copy = self.copy_of(stack).unwrap_or(StackId::EMPTY);
        while let Some((original, frame)) = self.path.pop() {
            let frame = self.source.stacks.frame(frame);
            let function = self.function(target, frame.function as usize);
            let line = frame.line.filter(|_| self.keeps_lines);
            let frame = if self.stand_ins.is_some() { Frame::new(function, line) } else { Frame { function, ..frame } };
            let frame = target.profile.stacks.intern_frame(frame);
            copy = target.profile.stacks.push(copy, frame);
            self.stacks[original.0 as usize] = Some(copy);
        }
        copy
    }

    fn copy_of(&self, stack: StackId) -> Option<StackId> {
        self.stacks[stack.0 as usize]
    }

    fn function(&mut self, target: &mut Target, id: usize) -> FunctionId {
        let function = self.stand_ins.as_ref().map_or(&self.source.stacks.functions()[id], |all| all[id]);
        *self.functions[id].get_or_insert_with(|| target.profile.stacks.intern_named(function))
    }

    fn labels(&mut self, target: &mut Target, id: LabelSetId) -> LabelSetId {
        let labels = self.source.label_sets.get(id);
        *self.labels[id.0 as usize].get_or_insert_with(|| target.profile.label_sets.intern(labels))
    }

    fn thread(&mut self, target: &mut Target, id: ThreadId) -> ThreadId {
        *self.threads[id as usize].get_or_insert_with(|| target.thread(self.source.threads[id as usize].clone()))
    }
}
