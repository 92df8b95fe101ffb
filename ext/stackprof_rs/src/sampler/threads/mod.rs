//! The threads that are being sampled, and their timers.

#[cfg_attr(not(feature = "linux"), path = "no_feed.rs")]
mod feed;
mod kernel_source;
pub mod polling;
mod signal;
mod thread;
mod timers;

use std::io;

pub use feed::Feed;
pub use kernel_source::KernelSource;
pub use signal::SignalChoice;
use stackprof_profile::OrderedMap;
pub use thread::{Clocks, SampledThread};

use super::capture::SlotId;
use super::capture::flags::TASK_CLOCK_WANTED;
use crate::platform::{self, Tid, clock};
use crate::vm;

/// Each takes one of the host's descriptors.
const MAX_TASK_CLOCKS: usize = 32;
/// A thread that has had no tick for this long gives up its perf event to one that needs it.
const IDLE_NS: u64 = 200_000_000;

#[derive(Default)]
pub struct Registry {
    threads: OrderedMap<SlotId, SampledThread>,
    /// Under M:N threads, only the main thread has a native thread, and so timers, of its own.
    only_tid: Option<Tid>,
}

impl Registry {
    pub fn only_tid(&self) -> Option<Tid> {
        self.only_tid
    }

    pub fn admit_only(&mut self, tid: Tid) {
        self.only_tid = Some(tid);
    }

    pub fn admits(&self, tid: Tid) -> bool {
        self.only_tid.is_none_or(|only| only == tid) && SlotId::of_tid(tid).is_none()
    }

    pub fn insert(&mut self, thread: SampledThread) {
        self.threads.insert(thread.slot(), thread);
    }

    pub fn remove(&mut self, slot: SlotId) -> Option<SampledThread> {
        self.threads.swap_remove(&slot)
    }

    pub fn retain(&mut self, keeps: impl Fn(Tid) -> bool) {
        self.threads.retain(|_, thread| keeps(thread.tid()));
    }

    pub fn get(&mut self, slot: SlotId) -> Option<&mut SampledThread> {
        self.threads.get_mut(&slot)
    }

    pub fn peek(&self, slot: SlotId) -> Option<&SampledThread> {
        self.threads.get(&slot)
    }

    /// `None` if the slot has had another tenant since.
    pub fn tenant(&mut self, slot: SlotId, serial: u64) -> Option<&mut SampledThread> {
        self.get(slot).filter(|_| slot.serial() == serial)
    }

    pub fn slots(&self) -> Vec<SlotId> {
        self.threads.keys().copied().collect()
    }

    pub fn iter(&self) -> impl Iterator<Item = &SampledThread> {
        self.threads.values()
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut SampledThread> {
        self.threads.values_mut()
    }

    /// If anyone wants its samples. On Ruby 3.1 it may have gone to sleep since.
    pub fn gvl_holder(&mut self) -> Option<&mut SampledThread> {
        let holder = if vm::HAS_GVL_HOOKS {
            self.get(SlotId::last_acquirer())
        } else {
            self.iter_mut().find(|thread| thread.slot().took_gvl_last() != Some(false))
        };
        holder.filter(|thread| {
            let slot = thread.slot();
            slot.is_wanted() && !slot.has_ended() && slot.holds_gvl_since().is_some()
        })
    }

    /// Gives perf events to the threads that ticks have shown to be working. Idle threads cost no descriptor.
    pub fn share_task_clocks(&mut self) -> io::Result<()> {
        if !TASK_CLOCK_WANTED.take() {
            return Ok(());
        }
        let working = self.slots().into_iter().filter(|slot| slot.wanted_task_clock_at().is_some());
        let refusal = working.filter_map(|slot| self.give_task_clock(slot).err()).last();
        refusal.map_or(Ok(()), Err)
    }

    pub fn give_task_clock(&mut self, slot: SlotId) -> io::Result<()> {
        if !self.get(slot).is_some_and(|thread| thread.timers().could_use_task_clock()) {
            return Ok(());
        }
        if self.iter_mut().map(|thread| thread.timers().task_clocks()).sum::<usize>() >= MAX_TASK_CLOCKS {
            let idle_since = Some(clock::monotonic().saturating_sub(IDLE_NS));
            let idle = self.iter_mut().filter(|thread| thread.slot().wanted_task_clock_at() < idle_since);
            let Some(timers) = idle.map(SampledThread::timers).find(|it| it.task_clocks() > 0) else { return Ok(()) };
            timers.close_task_clocks(|_| true);
        }
        let opened = self.get(slot).map_or(Ok(()), |thread| thread.timers().open_task_clock());
        opened.or_else(|error| if platform::is_thread_gone(&error) { Ok(()) } else { Err(error) })
    }
}
