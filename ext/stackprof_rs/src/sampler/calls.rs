//! The watched calls that are going on, and the samples that each has gathered.
//!
//! Calls belong to a fiber, whose number here is its scope. A call costs one entry until a sample reaches it, and
//! most end before the ring is next emptied.

use std::ops::Range;

use foldhash::HashMap;
use stackprof_profile::OrderedMap;
use stackprof_profile::model::{LabelSet, LabelSetId, SampleKey, StackId, ThreadId};
use stackprof_profile::recorder::{Recorder, Thinner};

use super::raw_stacks::RawStacks;
use super::ring::{Event, Record};
use super::slots::SlotId;
use super::subscription::Subscription;
use super::thinners::Thinners;
use super::waits::SHORTEST_WAIT_NS;

type Watchers = OrderedMap<u64, Subscription>;

/// A thread's running sums at one moment, or what they grew by.
#[derive(Clone, Copy, Debug, Default)]
pub struct Sums {
    pub wall_ns: u64,
    pub cpu_ns: u64,
    pub gc_ns: u64,
    pub blocked_ns: u64,
    pub gvl_wait_ns: u64,
    pub preempted_ns: u64,
}

impl Sums {
    /// The CPU clock is a system call. A thread that read it too lately to have slept since has been running.
    pub fn read(slot: SlotId, now: u64) -> Self {
        if now.saturating_sub(slot.cpu_read_at.get()) >= SHORTEST_WAIT_NS {
            slot.cpu_read_ns.set(slot.cpu_ns().unwrap_or(slot.cpu_at_end_ns.get()));
            slot.cpu_read_at.set(now);
        }
        Self {
            wall_ns: now,
            cpu_ns: slot.cpu_read_ns.get() + now.saturating_sub(slot.cpu_read_at.get()),
            gc_ns: slot.gc_ns.get(),
            blocked_ns: slot.blocked_ns.get(),
            gvl_wait_ns: slot.gvl_wait_ns.get(),
            preempted_ns: slot.preempted_ns.get(),
        }
    }

    fn combine(self, other: Self, combine: fn(u64, u64) -> u64) -> Self {
        Self {
            wall_ns: combine(self.wall_ns, other.wall_ns),
            cpu_ns: combine(self.cpu_ns, other.cpu_ns),
            gc_ns: combine(self.gc_ns, other.gc_ns),
            blocked_ns: combine(self.blocked_ns, other.blocked_ns),
            gvl_wait_ns: combine(self.gvl_wait_ns, other.gvl_wait_ns),
            preempted_ns: combine(self.preempted_ns, other.preempted_ns),
        }
    }

    pub fn since(self, earlier: Self) -> Self {
        self.combine(earlier, u64::saturating_sub)
    }
}

pub struct Gathered {
    pub recorder: Recorder,
    pub row: ThreadId,
    thinners: Thinners,
}

pub struct Call {
    pub watcher: u64,
    /// The fiber's own sums when the call began.
    pub start: Sums,
    gathered: Option<Box<Gathered>>,
}

impl Call {
    pub fn new(watcher: u64, start: Sums) -> Self {
        Self { watcher, start, gathered: None }
    }

    fn gather(&mut self, watcher: &Subscription) -> &mut Gathered {
        let seed = self.start.wall_ns;
        self.gathered.get_or_insert_with(|| Box::new(Gathered::new(watcher, seed)))
    }

    pub fn into_gathered(self, watcher: &Subscription) -> Gathered {
        self.gathered.map_or_else(|| Gathered::new(watcher, 0), |gathered| *gathered)
    }
}

impl Gathered {
    fn new(watcher: &Subscription, seed: u64) -> Self {
        let mut recorder = Recorder::new(*watcher.recorder.settings());
        Self { row: recorder.open_thread(), recorder, thinners: Thinners::new(seed) }
    }
}

#[derive(Default)]
pub struct Scope {
    /// At most one for each watcher.
    pub open: Vec<Call>,
    /// The slot and its serial number, unless the thread cannot be sampled.
    pub thread: Option<(SlotId, u64)>,
    /// The thread's sums when it went on to another fiber.
    pub left: Option<Sums>,
    /// What the thread has used in other fibers while calls were open here.
    pub elsewhere: Sums,
    pub away_thinner: Thinner,
}

impl Scope {
    /// `None` if the thread has ended.
    pub fn slot(&self) -> Option<SlotId> {
        self.thread.filter(|&(slot, serial)| slot.serial.get() == serial && slot.tid() != 0).map(|(slot, _)| slot)
    }

    /// Returns how long the fiber was away, if it was.
    pub fn come_back(&mut self, thread: Sums) -> Option<u64> {
        let away = thread.since(self.left.take()?);
        self.elsewhere = self.elsewhere.combine(away, u64::saturating_add);
        Some(away.wall_ns)
    }

    /// The thread's sums as the fiber sees them: while others ran, it was blocked.
    pub fn own_sums(&self, thread: Sums) -> Sums {
        let away = self.left.map_or(Sums::default(), |left| thread.since(left));
        let elsewhere = self.elsewhere.combine(away, u64::saturating_add);
        let own = thread.since(elsewhere);
        Sums { wall_ns: thread.wall_ns, blocked_ns: own.blocked_ns + elsewhere.wall_ns, ..own }
    }
}

#[derive(Default)]
pub struct Calls {
    pub scopes: HashMap<u64, Scope>,
    pub open: usize,
    /// When a call last began, or 0 once the watchdog has stopped expecting more.
    pub last_began_at: u64,
}

impl Calls {
    /// Whether the record is from a call that is still going on.
    pub fn cover(&self, record: &Record) -> bool {
        let scope = self.scopes.get(&record.scope);
        scope.is_some_and(|scope| scope.open.iter().any(|call| call.start.wall_ns < record.end_ns))
    }

    /// The calls of running watchers that began before `time_ns`.
    fn each(&mut self, watchers: &Watchers, scope: u64, time_ns: u64, mut visit: impl FnMut(&mut Call, &Subscription)) {
        let open = self.scopes.get_mut(&scope).into_iter().flat_map(|scope| &mut scope.open);
        for call in open.filter(|call| call.start.wall_ns < time_ns) {
            watchers.get(&call.watcher).into_iter().for_each(|watcher| visit(call, watcher));
        }
    }

    /// `seen_by` gives the stack for a watcher, and what it has lost.
    pub fn offer(
        &mut self,
        watchers: &Watchers,
        record: &Record,
        labels: LabelSetId,
        seen_by: impl Fn(&Subscription) -> (StackId, Option<&'static str>),
    ) {
        self.each(watchers, record.scope, record.end_ns, |call, watcher| {
            let (stack, loss) = seen_by(watcher);
            // A poll stands for its whole interval even at the call's start, since none stands for the call's end.
            let since = if record.event == Event::Stall { 0 } else { call.start.wall_ns };
            let Gathered { recorder, row, thinners } = call.gather(watcher);
            if let Some(weight) = thinners.weigh(record, since, watcher.period_ns) {
                recorder.add(
                    SampleKey { stack, thread: *row, labels, state: Some(record.state) },
                    record.end_ns,
                    weight,
                );
                loss.into_iter().for_each(|reason| recorder.lose(reason, weight.samples as u64));
            }
        });
    }

    pub fn offer_span(
        &mut self,
        watchers: &Watchers,
        wants: impl Fn(&Subscription) -> bool,
        scope: u64,
        kind: &str,
        time: Range<u64>,
        attributes: &LabelSet,
    ) {
        self.each(watchers, scope, time.end, |call, watcher| {
            if wants(watcher) {
                let start_ns = time.start.max(call.start.wall_ns);
                let Gathered { recorder, row, .. } = call.gather(watcher);
                recorder.add_span(*row, kind, start_ns, time.end, attributes);
            }
        });
    }

    pub fn lose(
        &mut self,
        watchers: &Watchers,
        wants: impl Fn(&Subscription) -> bool,
        scope: u64,
        reason: &str,
        count: u64,
    ) {
        self.each(watchers, scope, u64::MAX, |call, watcher| {
            if wants(watcher) {
                call.gather(watcher).recorder.lose(reason, count);
            }
        });
    }

    /// The raw tables may have been emptied under the calls of a watcher that has stopped; nobody will read those.
    pub fn settle(&mut self, watchers: &Watchers, raw: &RawStacks) {
        let open = self.scopes.values_mut().flat_map(|scope| &mut scope.open);
        let gathered =
            open.filter(|call| watchers.contains_key(&call.watcher)).filter_map(|call| call.gathered.as_mut());
        gathered.for_each(|gathered| gathered.recorder.settle(raw));
    }
}
