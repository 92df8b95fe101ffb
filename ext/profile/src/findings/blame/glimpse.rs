//! What another thread or fiber was doing at some moment.

use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;

use crate::findings::Place;
use crate::model::{Frame, FrameId, Function, FunctionId, Metric, Origin, Profile, Sample, StackId, State, ThreadId};
use crate::reading::{Reading, Signs, Wait, signs_of};
use crate::recorder::ENDPOINT_LABEL;
use crate::task;

/// One piece of work. A number is 0 where there is none, or it is not known.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Actor {
    pub thread: u64,
    pub fiber: u64,
    pub request: u64,
}

#[derive(Clone, Debug)]
pub struct Glimpse {
    pub time: Range<u64>,
    pub state: State,
    pub actor: Actor,
    /// How often its thread had changed fibers.
    pub switches: u64,
    /// The endpoint, job or thread that was seen.
    pub name: Arc<str>,
    pub sight: Arc<Sight>,
}

/// Who had a pool's connections when a call began to wait for one.
#[derive(Clone, Debug)]
pub struct PoolOwners {
    pub time_ns: u64,
    pub size: u64,
    /// A thread's has no fiber, and a fiber's no thread.
    pub owners: Vec<Actor>,
}

/// What is kept of a stack.
#[derive(Debug, Default)]
pub struct Sight {
    pub(super) place: Option<Place>,
    pub(super) wait: Option<Wait>,
    /// The file that asks for each lock on the stack, outermost first, and whether that is the app's.
    locks: Vec<(String, bool)>,
    pub(super) has_connection: bool,
    pub(super) is_event_loop: bool,
}

impl Sight {
    /// `frames` is leaf first. `signs` remembers what each function says.
    pub fn of<'a>(
        frames: impl Iterator<Item = Frame>,
        function_of: impl Fn(FunctionId) -> &'a Function,
        signs: &mut HashMap<FunctionId, Option<Signs>>,
    ) -> Self {
        let frames: Vec<Frame> = frames.collect();
        let (mut sight, mut reading, mut caller) = (Self::default(), Reading::default(), None::<&Function>);
        for (index, &frame) in frames.iter().enumerate().rev() {
            let (index, function) = (index as FrameId, function_of(frame.function));
            let signs = *signs.entry(frame.function).or_insert_with(|| signs_of(function, function.origin()));
            reading = reading.then(index, frame, signs);
            if reading.last != Some(index) {
                continue;
            }
            sight.has_connection |= reading.leaf.intersects(Signs::LEASE | Signs::DATABASE);
            if !reading.leaf.contains(Signs::LOCK) {
                caller = Some(function);
            } else if let Some(caller) = caller.take() {
                sight.locks.extend(caller.file.clone().map(|file| (file, caller.origin() == Origin::App)));
            }
        }
        let line = reading.line.map(|index| frames[index as usize]);
        sight.place = line.and_then(|frame| Place::of(function_of(frame.function), frame.line));
        Self { wait: reading.wait(), is_event_loop: reading.leaf.contains(Signs::SELECT), ..sight }
    }

    pub(super) fn in_profile(
        profile: &Profile,
        stack: StackId,
        signs: &mut HashMap<FunctionId, Option<Signs>>,
    ) -> Self {
        let stacks = &profile.stacks;
        Self::of(stacks.walk(stack).map(|id| stacks.frame(id)), |id| &stacks.functions()[id as usize], signs)
    }

    pub(super) fn wanted_lock(&self) -> Option<&(String, bool)> {
        self.locks.last().filter(|_| self.wait == Some(Wait::Lock))
    }

    pub(super) fn held_locks(&self) -> &[(String, bool)] {
        &self.locks[..self.locks.len() - usize::from(self.wanted_lock().is_some())]
    }
}

/// Of every sample that has a time, if there are several threads.
pub(super) fn all_in(profile: &Profile, actor_of: impl Fn(ThreadId) -> Actor) -> Vec<Glimpse> {
    const SIGHT_BYTES: usize = 512;
    let Some(wall) = profile.metric_index(Metric::WALL).filter(|_| profile.threads.len() > 1) else {
        return Vec::new();
    };
    let (mut sights, mut names, mut signs) = (HashMap::default(), HashMap::default(), HashMap::default());
    let glimpse = |sample: Sample<'_>| {
        let (key, end_ns, state) = (sample.key, sample.time_ns?, sample.key.state?);
        task::claim(2 * size_of::<Glimpse>());
        let sight = sights.entry(key.stack).or_insert_with(|| {
            task::claim(SIGHT_BYTES);
            Arc::new(Sight::in_profile(profile, key.stack, &mut signs))
        });
        let name = names.entry((key.thread, key.labels)).or_insert_with(|| {
            let endpoint = profile.label_sets.get(key.labels).iter().find(|(name, _)| name == ENDPOINT_LABEL);
            Arc::<str>::from(endpoint.map_or_else(|| profile.threads[key.thread as usize].caption(), |it| it.1.clone()))
        });
        let time = end_ns.saturating_sub(sample.values[wall].try_into().ok()?)..end_ns;
        Some(Glimpse {
            time,
            state,
            actor: actor_of(key.thread),
            switches: 0,
            name: name.clone(),
            sight: sight.clone(),
        })
    };
    profile.samples.iter().filter_map(glimpse).collect()
}
