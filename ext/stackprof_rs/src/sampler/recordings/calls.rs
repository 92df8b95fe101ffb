//! The calls that are going on in all fibers, and the samples that each has gathered.

use std::ops::Range;

use foldhash::HashMap;
use stackprof_profile::model::{LabelSet, LabelSetId, StackId};

use super::all::Recordings;
use super::call::{Call, Owner, Terms};
use super::meanwhile::Meanwhile;
use super::pace::Pace;
use super::recording::Recording;
use super::scope::Scope;
use crate::sampler::capture::flags::WAKEUP;
use crate::sampler::capture::{Record, SlotId};
use crate::sampler::store::RawStacks;

#[derive(Default)]
pub struct Calls {
    scopes: HashMap<u64, Scope>,
    pace: Pace,
    meanwhile: Meanwhile,
}

impl Calls {
    pub fn scope(&mut self, scope: u64) -> Option<&mut Scope> {
        self.scopes.get_mut(&scope)
    }

    pub fn forget(&mut self, scope: u64) {
        self.scopes.remove(&scope);
    }

    fn open(&mut self) -> impl Iterator<Item = &mut Call> {
        self.scopes.values_mut().flat_map(Scope::calls)
    }

    pub fn meanwhile(&mut self) -> &mut Meanwhile {
        &mut self.meanwhile
    }

    pub fn forget_what_no_call_saw(&mut self, now: u64) {
        let oldest = self.open().filter(|call| call.watcher().is_some()).map(|call| call.began_at()).min();
        self.meanwhile.forget_until(oldest.unwrap_or(now));
    }

    /// Whether a watch's call is under way and its thread is waiting, or is running another fiber.
    pub fn any_watch_waits(&mut self, now: u64, is_waiting: impl Fn(SlotId) -> bool) -> bool {
        self.scopes.iter_mut().any(|(&number, scope)| {
            scope.calls().iter().any(|call| call.request().is_none() && call.is_under_way(now))
                && scope.slot().is_some_and(|slot| slot.scope() != number || is_waiting(slot))
        })
    }

    /// The calls that are under way with no first reading of their time without a CPU, with their scopes.
    pub fn without_baseline(&mut self, now: u64) -> Vec<(u64, Owner, SlotId)> {
        let each = self.scopes.iter_mut().filter_map(|(&number, scope)| Some((number, scope.slot()?, scope.calls())));
        let lacking = each.flat_map(|(number, slot, calls)| {
            let lacking = calls.iter().filter(|call| !call.has_baseline() && call.is_under_way(now));
            lacking.map(move |call| (number, call.owner(), slot))
        });
        lacking.collect()
    }

    pub fn any_request(&self) -> bool {
        self.scopes.values().any(|scope| scope.timed_request() != 0)
    }

    pub fn enter(&mut self, recordings: &mut Recordings, scope: u64, slot: Option<SlotId>, terms: Terms, now: u64) {
        let call = self.scopes.entry(scope).or_default().enter(recordings, slot, terms, now);
        if call.longest_pause_ns().is_some_and(|pause_ns| self.pace.demand(pause_ns, now)) {
            WAKEUP.wake();
        }
    }

    /// Returns each call that was raised, with its scope.
    pub fn raise_due(&mut self, now: u64) -> Vec<(u64, Owner)> {
        let scopes = self.scopes.iter_mut();
        scopes.flat_map(|(&number, scope)| scope.raise_due(now).map(move |owner| (number, owner))).collect()
    }

    /// When the next call is to be raised.
    pub fn next_due_at(&mut self) -> Option<u64> {
        self.open().filter_map(|call| call.detail_at()).min()
    }

    /// How long the worker may sleep, for the sake of calls in detail and of those that may begin meanwhile.
    pub fn longest_pause_ns(&mut self, now: u64) -> Option<u64> {
        let in_detail = self.open().filter(|call| call.detail_at().is_none());
        let for_open = in_detail.filter_map(|call| call.longest_pause_ns()).min();
        for_open.into_iter().chain(self.pace.longest_pause_ns(now)).min()
    }

    pub fn bill_requests(&mut self, recordings: &mut Recordings, now: u64) {
        self.scopes.values_mut().for_each(|scope| scope.bill(recordings, now));
    }

    /// Whether the record is from a watcher's call that is still going on.
    pub fn cover(&mut self, record: &Record) -> bool {
        let covers = |call: &Call| call.watcher().is_some() && call.began_at() < record.end_ns;
        self.scope(record.scope).is_some_and(|scope| scope.calls().iter().any(covers))
    }

    /// The scope's calls that began before `time_ns`, with their watchers.
    fn each<'a>(
        &'a mut self,
        watchers: &'a Recordings,
        scope: u64,
        time_ns: u64,
    ) -> impl Iterator<Item = (&'a Recording, &'a mut Call)> {
        let open = self.scope(scope).into_iter().flat_map(Scope::calls);
        open.filter(move |call| call.began_at() < time_ns)
            .filter_map(|call| Some((watchers.get(call.watcher()?)?, call)))
    }

    /// `seen_by` gives the stack for a watcher, and what it has lost.
    pub fn offer(
        &mut self,
        watchers: &Recordings,
        record: &Record,
        labels: LabelSetId,
        seen_by: impl Fn(&Recording) -> (StackId, Option<&'static str>),
    ) {
        for (watcher, call) in self.each(watchers, record.scope, record.end_ns) {
            let (stack, loss) = seen_by(watcher);
            call.offer(watcher, record, (stack, labels), loss);
        }
    }

    pub fn offer_span(
        &mut self,
        watchers: &Recordings,
        wants: impl Fn(&Recording) -> bool,
        scope: u64,
        kind: &str,
        time: Range<u64>,
        attributes: &LabelSet,
    ) {
        for (watcher, call) in self.each(watchers, scope, time.end).filter(|(watcher, _)| wants(watcher)) {
            let start_ns = time.start.max(call.began_at());
            let (recorder, row) = call.recorder(watcher);
            recorder.add_span(row, kind, start_ns, time.end, attributes);
        }
    }

    pub fn lose(
        &mut self,
        watchers: &Recordings,
        wants: impl Fn(&Recording) -> bool,
        scope: u64,
        reason: &str,
        count: u64,
    ) {
        for (watcher, call) in self.each(watchers, scope, u64::MAX).filter(|(watcher, _)| wants(watcher)) {
            call.recorder(watcher).0.lose(reason, count);
        }
    }

    /// The raw tables may have been emptied under the calls of a watcher that has stopped; nobody will read those.
    pub fn settle(&mut self, watchers: &Recordings, raw: &RawStacks) {
        let watched = self.open().filter(|call| call.watcher().is_some_and(|id| watchers.get(id).is_some()));
        watched.filter_map(Call::recorder_if_any).for_each(|recorder| recorder.settle(raw));
        self.meanwhile.settle(raw);
    }
}
