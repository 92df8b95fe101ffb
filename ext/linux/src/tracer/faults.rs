//! An injector's rules, and what they do to a call. `Faults` runs in the helper.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::tracees::Tracee;
use super::{Glob, SyscallSet, paths};
use crate::sys::{MappedVec, OutOfMemory, ptrace};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Moment {
    Entry,
    Exit,
}

#[derive(Clone, Debug)]
pub enum Action {
    /// Skips the call, and returns this: a negated errno for a failure.
    Return(i64),
    /// Makes another call instead.
    Replace(u64),
    Signal(i32),
    Delay(Moment, u64),
    /// Writes bytes where the arguments with these indexes point.
    Poke(Moment, Vec<(usize, Vec<u8>)>),
}

/// Which of a thread's matching calls, counted from 1.
#[derive(Clone, Copy, Debug)]
pub struct Condition {
    pub first: u64,
    pub last: u64,
    pub step: u64,
}

impl Condition {
    fn holds(self, call: u64) -> bool {
        (self.first..=self.last).contains(&call) && (call - self.first).checked_rem(self.step) == Some(0)
    }
}

#[derive(Clone, Debug)]
pub struct Rule {
    pub syscalls: SyscallSet,
    pub action: Action,
    pub condition: Condition,
    /// If there are any, the call must be about a file that matches one.
    pub paths: Vec<Glob>,
    pub hits: Arc<AtomicU64>,
}

/// What the rules of all sessions do to one stop. Of two results or replacements the first wins; delays add up.
#[derive(Default)]
pub struct Verdict {
    pub result: Option<i64>,
    pub replacement: Option<u64>,
    pub delay_ns: u64,
}

#[derive(Clone, Copy, Default)]
struct Progress {
    calls: u64,
    /// The rule holds for the call that the thread is in.
    holds: bool,
}

pub struct Faults {
    rules: Vec<Rule>,
    /// For each seat, one for each rule.
    progress: MappedVec<Progress>,
}

impl Faults {
    pub fn new(rules: Vec<Rule>) -> Self {
        Self { rules, progress: MappedVec::default() }
    }

    pub fn has_rules(&self) -> bool {
        !self.rules.is_empty()
    }

    pub fn admit(&mut self, seat: usize) -> Result<(), OutOfMemory> {
        let count = self.rules.len();
        self.progress.grow_to((seat + 1) * count, Progress::default())?;
        self.progress[seat * count..][..count].fill(Progress::default());
        Ok(())
    }

    pub fn apply(&mut self, moment: Moment, tracee: &Tracee, verdict: &mut Verdict) {
        for (rule, progress) in self.rules.iter().zip(&mut self.progress[tracee.seat * self.rules.len()..]) {
            if moment == Moment::Entry {
                let matches = rule.syscalls.contains(tracee.call.number)
                    && (rule.paths.is_empty() || paths::any_matches(tracee, &rule.paths));
                progress.calls += u64::from(matches);
                progress.holds = matches && rule.condition.holds(progress.calls);
            }
            if progress.holds && act(&rule.action, moment, tracee, verdict) {
                rule.hits.fetch_add(1, Relaxed);
            }
        }
    }
}

/// Whether the action took effect.
fn act(action: &Action, now: Moment, tracee: &Tracee, verdict: &mut Verdict) -> bool {
    match *action {
        Action::Delay(moment, ns) if moment == now => verdict.delay_ns = verdict.delay_ns.saturating_add(ns),
        Action::Poke(moment, ref pokes) if moment == now => {
            let poke = |(index, bytes): &(usize, Vec<u8>)| {
                tracee.call.arguments.get(*index).is_some_and(|&at| ptrace::write_memory(tracee.tid, at, bytes))
            };
            return pokes.iter().filter(|one| poke(one)).count() > 0;
        }
        _ if now == Moment::Exit => return false,
        Action::Return(result) if verdict.result.is_none() => verdict.result = Some(result),
        Action::Replace(number) if verdict.replacement.is_none() => verdict.replacement = Some(number),
        Action::Signal(signal) => return ptrace::send_signal(tracee.pid, tracee.tid, signal).is_ok(),
        _ => return false,
    }
    true
}
