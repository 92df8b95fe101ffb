//! What every thread is doing now. This needs no GVL, so it works while a C call holds that for ever.
//!
//! A thread that is asleep is walked from outside. One that is on a CPU is summoned: a timer on its own CPU clock has
//! it walk itself at the next tick. Either way the stack comes through the ring, which keeps its frames alive, and is
//! named from what Ruby already has. One look may be under way at a time.

use std::time::Duration;

use stackprof_profile::model::{Function, StackId, State};
use stackprof_profile::recorder::Source;

use super::capture::{SlotId, ring, waits};
use super::state::{self, Sampler, unwinding};
use super::threads::{SampledThread, polling};
use crate::platform::{self, Tid, clock};
use crate::vm::walk::Guard;
use crate::vm::{self, without_gvl};

/// For a thread that gets no CPU or may not be signalled, and for a collection to end.
const PATIENCE_NS: u64 = 500_000_000;
const PAUSE: Duration = Duration::from_millis(1);

pub struct Look {
    pub tid: Tid,
    pub name: Option<String>,
    pub state: State,
    pub holds_gvl: bool,
    /// For how long at least it has been in that state.
    pub for_ns: Option<u64>,
    /// The number of the request that it works for, or 0.
    pub request: u64,
    /// Innermost first, each with its line. `None` if its stack could not be read.
    pub frames: Option<Vec<(Function, Option<u32>)>>,
}

struct Sitter {
    slot: SlotId,
    serial: u64,
    look: Look,
    stack: Option<StackId>,
    is_gone: bool,
}

/// Of the threads whose request `wants` accepts.
pub fn at_threads(wants: impl Fn(u64) -> bool) -> Vec<Look> {
    let (mut sampler, deadline) = (state::lock(), clock::monotonic() + PATIENCE_NS);
    let signal = sampler.prepare_to_look();
    sampler.drain();
    let threads = sampler.threads().iter_mut().filter(|it| !it.slot().has_ended() && wants(it.slot().labels().request));
    let mut sitters: Vec<Sitter> = threads.map(Sitter::new).collect();
    sampler.hold_raw();
    drop(sampler);

    // Whoever has the GVL comes first, before it can pass that on.
    sitters.sort_by_key(|sitter| !sitter.slot.owns_gvl());
    until(deadline, || {
        let waiting = sitters.iter_mut().filter(|sitter| sitter.stack.is_none() && !sitter.is_gone);
        waiting.map(|sitter| sitter.try_to_see(signal)).filter(|is_done| !is_done).count() == 0
    });
    state::lock().threads().iter_mut().for_each(|thread| thread.timers().summon(None));
    sitters.retain(|sitter| !sitter.is_gone);

    let short_names: Vec<_> = sitters.iter().map(|sitter| platform::short_name(sitter.look.tid)).collect();
    until(clock::monotonic() + PATIENCE_NS / 2, || {
        name_all(&mut unwinding::unwind_all(state::lock()), &mut sitters, &short_names).is_some()
    });
    state::lock().let_go_of_raw();
    sitters.into_iter().map(|sitter| sitter.look).collect()
}

fn until(deadline: u64, mut is_done: impl FnMut() -> bool) {
    while !is_done() && clock::monotonic() < deadline {
        std::thread::sleep(PAUSE);
    }
}

impl Sitter {
    fn new(thread: &mut SampledThread) -> Self {
        let (slot, tid) = (thread.slot(), thread.tid());
        *thread.look() = None;
        let look =
            Look { tid, name: None, state: State::Blocked, holds_gvl: false, for_ns: None, request: 0, frames: None };
        Self { slot, serial: slot.serial(), look, stack: None, is_gone: false }
    }

    /// Returns whether there is no more to wait for.
    fn try_to_see(&mut self, signal: Option<i32>) -> bool {
        let (slot, tid) = (self.slot, self.look.tid);
        let cpu_ns = clock::thread_cpu(tid);
        let is_asleep = platform::is_runnable(tid) != Some(true) && clock::thread_cpu(tid) == cpu_ns;
        let registers = (is_asleep && slot.owns_gvl()).then(|| platform::registers_of_sleeper(tid)).flatten();
        let mut sampler = state::lock();
        match sampler.threads().tenant(slot, self.serial).zip(cpu_ns).filter(|_| !slot.has_ended()) {
            Some((_, cpu_ns)) if is_asleep => polling::look_at_sleeper(slot, cpu_ns, registers),
            Some((thread, _)) => thread.timers().summon(signal),
            None => self.is_gone = true,
        }
        sampler.drain();
        self.is_gone |= slot.has_ended();
        let Some(thread) = sampler.threads().tenant(slot, self.serial).filter(|_| !self.is_gone) else { return true };
        let seen = thread.look().take();
        let guessed = match (is_asleep, slot.owns_gvl()) {
            (true, _) => State::Blocked,
            (false, true) => State::Running,
            (false, false) => State::Native,
        };
        let (state, request) = seen.map_or((guessed, slot.labels().request), |(state, _, request)| (state, request));
        let holds_gvl = matches!(state, State::Running | State::Gc) || (state == State::Blocked && slot.owns_gvl());
        let now = clock::monotonic();
        let since = match state {
            State::Gc => None,
            State::Blocked if !vm::HAS_GVL_HOOKS => Some(thread.still_since(now)),
            _ => vm::HAS_GVL_HOOKS.then(|| waits::standing(slot).1),
        };
        let (name, for_ns) = (thread.name().map(String::from), since.and_then(|since| now.checked_sub(since)));
        self.look = Look { tid, name, state, holds_gvl, for_ns, request, frames: None };
        self.stack = seen.map(|(_, stack, _)| stack);
        if self.stack.is_some() {
            thread.timers().summon(None);
        }
        self.stack.is_some() || (!is_asleep && signal.is_none())
    }

    fn name_thread(&mut self, guard: &mut Guard, short: &[u8]) {
        let whole =
            (short.len() >= platform::LONGEST_NAME).then(|| without_gvl::thread_name(guard, self.slot.thread(), short));
        self.look.name = Some(whole.flatten().unwrap_or_else(|| String::from_utf8_lossy(short).into()));
    }
}

/// `None` during a collection.
fn name_all(sampler: &mut Sampler, sitters: &mut [Sitter], short_names: &[Option<Vec<u8>>]) -> Option<()> {
    let mut writer = ring::lock();
    let guard = writer.guard()?;
    for (sitter, short) in sitters.iter_mut().zip(short_names) {
        if sitter.look.tid as u32 == std::process::id() {
            sitter.look.name.get_or_insert_with(|| "main".into());
        } else if let Some(short) =
            short.as_ref().filter(|_| sampler.threads().tenant(sitter.slot, sitter.serial).is_some())
        {
            sitter.name_thread(guard, short);
        }
    }
    let stacks: Vec<StackId> = sitters.iter().filter_map(|sitter| sitter.stack).collect();
    sampler.raw().0.with_hasty_names(guard, Some(&stacks), |raw| {
        for Sitter { look, stack, .. } in sitters {
            let frames = |stack| std::iter::successors(raw.pop(stack), |&(caller, _)| raw.pop(caller));
            look.frames =
                stack.map(|it| frames(it).map(|(_, it)| (raw.function(it.function).clone(), it.line)).collect());
            if !vm::HAS_GVL_HOOKS && look.state == State::Blocked && !look.holds_gvl && is_between_lines(look) {
                look.state = State::GvlWait;
            }
        }
    });
    Some(())
}

/// A thread can block only in a method that is written in C. Asleep anywhere else, it must be waiting for its turn.
fn is_between_lines(look: &Look) -> bool {
    let file = look.frames.iter().flatten().next().and_then(|(function, _)| function.file.as_deref());
    file.is_some_and(|file| !file.starts_with("<internal:"))
}
