//! One fiber's open calls. The fiber's number here is its scope, which its thread's records carry.

use stackprof_profile::recorder::Thinner;

use super::all::Recordings;
use super::call::{self, Call, Owner, Terms};
use super::fiber_clocks::{FiberClocks, Reading};
use crate::sampler::capture::{SlotId, Sums};

#[derive(Default)]
pub struct Scope {
    /// Outermost first.
    open: Vec<Call>,
    /// The slot and its serial number, unless the thread cannot be sampled.
    thread: Option<(SlotId, u64)>,
    clocks: FiberClocks,
    /// How much of the fiber's time has been billed to endpoints, or passed over.
    billed: Sums,
    away_thinner: Thinner,
}

impl Scope {
    /// `None` if the thread has ended.
    pub fn slot(&self) -> Option<SlotId> {
        self.thread.filter(|&(slot, serial)| slot.serial() == serial && slot.tid() != 0).map(|(slot, _)| slot)
    }

    pub fn call(&mut self, owner: Owner) -> Option<&mut Call> {
        self.open.iter_mut().find(|call| call.owner() == owner)
    }

    pub fn is_idle(&self) -> bool {
        self.open.is_empty()
    }

    pub(super) fn calls(&mut self) -> &mut [Call] {
        &mut self.open
    }

    /// The innermost one, or 0.
    pub fn timed_request(&self) -> u64 {
        self.open.iter().rev().find_map(Call::request).unwrap_or(0)
    }

    /// The calls of a watcher that has stopped want nothing.
    pub fn detail_period_ns(&self, watchers: &Recordings) -> Option<u64> {
        let watched = self.open.iter().filter(|call| call.watcher().is_some_and(|id| watchers.get(id).is_some()));
        watched.filter_map(Call::detail_period_ns).min()
    }

    fn thread_sums(&self, now: u64) -> Sums {
        self.slot().map_or(Sums { wall_ns: now, ..Sums::default() }, |slot| Sums::read(slot, now))
    }

    pub(super) fn enter(&mut self, recordings: &mut Recordings, slot: Option<SlotId>, terms: Terms, now: u64) -> &Call {
        self.open
            .retain(|call| call.request().is_some() || call.watcher().is_some_and(|id| recordings.get(id).is_some()));
        if self.open.is_empty() {
            (self.thread, self.clocks) = (slot.map(|slot| (slot, slot.serial())), FiberClocks::default());
        }
        let start = self.clocks.read(self.thread_sums(now));
        if matches!(terms.owner, Owner::Request(_)) {
            self.bill_until(recordings, start, false);
        }
        let watcher = terms.watcher.and_then(|id| recordings.get(id));
        self.open.push(Call::new(terms, watcher, start));
        &self.open[self.open.len() - 1]
    }

    /// With what the call has used, if it is to be `measured` and its thread could be sampled.
    pub fn leave(
        &mut self,
        recordings: &mut Recordings,
        owner: Owner,
        measured: bool,
        now: u64,
    ) -> Option<(Call, Option<Sums>)> {
        let index = self.open.iter().position(|call| call.owner() == owner)?;
        let end = (measured && self.slot().is_some()).then(|| self.clocks.read(self.thread_sums(now)));
        if let Some(end) = end.filter(|_| owner == Owner::Request(self.timed_request())) {
            self.bill_until(recordings, end, true);
        }
        let mut call = self.open.remove(index);
        let used = end.inspect(|&end| call.end(end)).map(|end| call.used(end));
        Some((call, used))
    }

    pub fn used_so_far(&mut self, owner: Owner, now: u64) -> Option<Sums> {
        let reading = self.slot().map(|_| self.clocks.read(self.thread_sums(now)))?;
        self.call(owner).map(|call| call.used(reading))
    }

    /// A copy of the call as if it ended now, with what it has used. `None` if its thread cannot be sampled.
    pub fn as_it_stands(&mut self, owner: Owner, now: u64) -> Option<(Call, Sums)> {
        let end = self.slot().map(|_| self.clocks.read(self.thread_sums(now)))?;
        let mut call = self.call(owner)?.clone();
        call.end(end);
        let used = call.used(end);
        Some((call, used))
    }

    /// Bills the open request for its time so far.
    pub(super) fn bill(&mut self, recordings: &mut Recordings, now: u64) {
        if self.timed_request() != 0 {
            self.bill_until(recordings, self.clocks.read(self.thread_sums(now)), false);
        }
    }

    fn bill_until(&mut self, recordings: &mut Recordings, now: Reading, has_ended: bool) {
        let used = now.on_thread.since(std::mem::replace(&mut self.billed, now.on_thread));
        let slot = self.slot();
        let request = self.open.iter_mut().rfind(|call| call.request().is_some());
        let whole = request.as_ref().filter(|_| has_ended).map(|call| call.used(now));
        if let Some((slot, endpoint)) = slot.zip(request.and_then(|call| call.endpoint().as_ref())) {
            recordings.bill_endpoint(
                slot.tid(),
                endpoint,
                &call::usage_of(used),
                whole.map(|it| [it.cpu_ns, it.wall_ns]),
            );
        }
    }

    /// Raises the calls whose time has come, and returns them.
    pub(super) fn raise_due(&mut self, now: u64) -> impl Iterator<Item = Owner> {
        let due = self.open.iter_mut().filter(move |call| call.detail_at().is_some_and(|at| at <= now));
        due.map(|call| {
            call.raise();
            call.owner()
        })
    }

    pub fn close_first_phase(&mut self, recordings: &Recordings, owner: Owner, now: u64) {
        let reading = self.clocks.read_without_absence(self.thread_sums(now));
        let Some(call) = self.call(owner) else { return };
        if let Some(watcher) = call.watcher().and_then(|id| recordings.get(id)) {
            call.close_first_phase(watcher, reading);
        }
    }

    pub fn set_baseline(&mut self, owner: Owner, run_delay_ns: u64, now: u64) {
        let reading = self.clocks.read(self.thread_sums(now));
        if let Some(call) = self.call(owner) {
            call.set_baseline(run_delay_ns, reading);
        }
    }

    /// When its outermost call of a watch began.
    pub fn watched_since(&self) -> Option<u64> {
        self.open.iter().find(|call| call.request().is_none()).map(Call::began_at)
    }

    pub fn go_away(&mut self, now: u64) {
        self.clocks.leave(self.thread_sums(now));
    }

    /// Returns the weight of the sample that the absence has earned, if it has.
    pub fn come_back(&mut self, recordings: &Recordings, now: u64) -> Option<u64> {
        let away_ns = self.clocks.come_back(self.thread_sums(now))?;
        self.open.iter().find_map(Call::watcher)?;
        let period_ns = self.detail_period_ns(recordings).or(recordings.base_period_ns(self.slot()?.tid()))?;
        self.away_thinner.offer_wait(away_ns, period_ns, now)
    }
}
