//! What a stack means: which line of the app it belongs to, and what the libraries under that line are doing.
//!
//! A stack is read from its root, one frame at a time, so all of a profile's stacks take one pass over its tree. For
//!
//! ```text
//! Puma::Server#run > Middleware#call > RatesController#show > Rates.fetch > Net::HTTP.get > IO#wait_readable
//! ```
//!
//! the line is that in `Rates.fetch`, its callee is `Net::HTTP.get`, and the signs below it say HTTP.

mod idle;
mod memory;
mod signs;
mod wait;

pub use idle::Idleness;
pub use memory::{memory_change_in_words, memory_in_words};
pub use signs::Signs;
pub use wait::Wait;

use crate::model::{Frame, FrameId, Function, FunctionId, Origin, Profile};
use crate::task;

#[derive(Clone, Copy, Debug, Default)]
pub struct Reading {
    /// The app's innermost frame.
    pub line: Option<FrameId>,
    /// The outermost frame of a library that this calls.
    pub callee: Option<FrameId>,
    /// The innermost frame, apart from a fiber scheduler's and native ones.
    pub last: Option<FrameId>,
    /// Of all frames under the line, and of the last one.
    pub below: Signs,
    pub leaf: Signs,
    /// Some frame is in a method of the app, and not just in the script that started a server.
    pub is_working: bool,
    pub is_loading_code: bool,
    pub is_in_scheduler: bool,
    is_in_profiler: bool,
    /// Of the line.
    function: FunctionId,
}

impl Reading {
    /// The reading once this stack has called `frame`, which goes by `id`. `None` is for a native frame under Ruby's.
    #[must_use]
    pub fn then(self, id: FrameId, frame: Frame, signs: Option<Signs>) -> Self {
        let Some(signs) = signs.filter(|_| !self.is_in_scheduler) else { return self };
        // A scheduler may be the app's own code, but the line to blame is the one that it was called for.
        if signs.contains(Signs::SCHEDULER_HOOK) && self.leaf.contains(Signs::BUILT_IN) {
            return Self { is_in_scheduler: true, ..self };
        }
        // What is around the profiler's outermost frame is a server's, and explains nothing.
        let is_entry = signs.contains(Signs::PROFILER) && !self.is_in_profiler;
        let outer = if is_entry { Self { is_in_profiler: true, ..Self::default() } } else { self };
        let mut next = Self { last: Some(id), leaf: signs, below: outer.below | signs, ..outer };
        if signs.contains(Signs::APP) {
            // YJIT does not know the line of the frame that is running. For a block, the line that holds it will do.
            if frame.line.is_some() || outer.line.is_none() || outer.function != frame.function {
                (next.line, next.function) = (Some(id), frame.function);
            }
            (next.callee, next.below) = (None, Signs::empty());
        } else if !signs.intersects(Signs::BUILT_IN | Signs::PROFILER) {
            next.callee = outer.callee.or(Some(id));
        }
        let is_app_method = signs.contains(Signs::APP) && !signs.contains(Signs::TOP_LEVEL);
        next.is_working |= is_app_method;
        // A whole server may run inside one `require`.
        next.is_loading_code &= !is_app_method && !signs.contains(Signs::SERVING);
        next.is_loading_code |= signs.contains(Signs::LOADS_CODE);
        next
    }
}

/// For `Reading::then`.
pub fn signs_of(function: &Function, origin: Origin<'_>) -> Option<Signs> {
    (function.binary.is_none() || origin == Origin::App).then(|| Signs::of(function, origin))
}

/// By stack id.
pub fn readings<'a>(profile: &'a Profile, origin: impl Fn(&'a Function) -> Origin<'a>) -> Vec<Reading> {
    let stacks = &profile.stacks;
    let signs = |function: &'a Function| {
        task::step(64 + function.name.len());
        signs_of(function, origin(function))
    };
    let signs: Vec<Option<Signs>> = stacks.functions().iter().map(signs).collect();
    task::claim(size_of::<Reading>() * stacks.node_count());
    let mut readings = Vec::with_capacity(stacks.node_count() + 1);
    readings.push(Reading::default());
    for (caller, id) in stacks.nodes() {
        let frame = stacks.frame(id);
        readings.push(readings[caller.0 as usize].then(id, frame, signs[frame.function as usize]));
    }
    readings
}
