//! The sampler's one thread. It never takes the GVL, and lives only while something is recorded.
//!
//! Each round it empties the ring, polls for waits, and looks after the timers.

use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::JoinHandle;

use stackprof_linux::procfs;
use stackprof_linux::sys::{clock, process};

use super::flags::{LAST_ACQUIRER, OVERHEAD_NS, WITHOUT_SIGNALS};
use super::ring::WAKEUP;
use super::slots::SlotId;
use super::state::{self, Sampler};
use super::tracked::Tracked;
use super::{notes, polling};
use crate::vm::{self, gc, postponed, walk};

const MS: u64 = 1_000_000;
/// Waking costs as much as two samples, so it is done once in many periods.
const PERIODS_PER_ROUND: u64 = 50;
const SHORTEST_ROUND_NS: u64 = 20 * MS;
const LONGEST_ROUND_NS: u64 = 100 * MS;
/// Where every wait must be found by polling.
const POLLING_ROUND_NS: u64 = 8 * MS;
/// After a stall, more are likely: for this long, poll at the sampling rate.
const CLOSE_WATCH_NS: u64 = 250 * MS;
/// A slow call may be one wait that only a poll can find.
const POLLS_PER_CALL: u64 = 3;
const SHORTEST_ROUND_FOR_CALLS_NS: u64 = 3 * MS;
const CHORES_NS: u64 = 90 * MS;

pub struct Watchdog {
    thread: JoinHandle<()>,
    stopping: Arc<AtomicBool>,
}

impl Watchdog {
    pub fn start() -> io::Result<Self> {
        let stopping = Arc::new(AtomicBool::new(false));
        let told_to_stop = Arc::clone(&stopping);
        Ok(Self { thread: process::spawn_unsignalled("stackprof_rs", move || run(&told_to_stop))?, stopping })
    }

    /// The caller must not hold the sampler's lock.
    pub fn stop(self) {
        self.stopping.store(true, Relaxed);
        WAKEUP.wake();
        drop(self.thread.join());
    }
}

#[derive(Default)]
struct Rounds {
    last_at: u64,
    close_watch_until: u64,
    chores_at: u64,
    own_cpu_ns: u64,
    was_unguarded: bool,
}

fn run(stopping: &AtomicBool) {
    walk::prepare_thread();
    let mut rounds = Rounds { last_at: clock::monotonic(), ..Rounds::default() };
    loop {
        let ticket = WAKEUP.ticket();
        if stopping.load(Relaxed) {
            return;
        }
        let pause_ns = rounds.next(&mut state::lock());
        super::memory::sleep(ticket, pause_ns);
    }
}

/// On Ruby 3.1 it may have gone to sleep since.
fn gvl_holder(sampler: &mut Sampler) -> Option<&mut Tracked> {
    let holder = if vm::HAS_GVL_HOOKS {
        sampler.threads.get_mut(&SlotId(LAST_ACQUIRER.get() as u16))
    } else {
        sampler.threads.values_mut().find(|thread| thread.slot.took_gvl_last() != Some(false))
    };
    holder.filter(|thread| {
        let slot = thread.slot;
        slot.is_wanted() && !slot.has_ended() && slot.released_at.get() == 0 && slot.wanted_at.get() == 0
    })
}

impl Rounds {
    /// Does one round, and returns how long to sleep.
    fn next(&mut self, sampler: &mut Sampler) -> u64 {
        let now = clock::monotonic();
        sampler.drain();
        sampler.drain_feeds(None);
        if WITHOUT_SIGNALS.get() {
            self.ask_for_sample(sampler, now);
        }
        self.poll(sampler, now);
        sampler.share_task_clocks();
        sampler.rest_useless_timers();
        if now >= self.chores_at {
            self.chores_at = now + CHORES_NS;
            self.chores(sampler, now);
        }
        let own_cpu_ns = clock::thread_cpu(0).unwrap_or(self.own_cpu_ns);
        OVERHEAD_NS.add(own_cpu_ns - std::mem::replace(&mut self.own_cpu_ns, own_cpu_ns));
        self.last_at = now;
        self.pause(sampler, now)
    }

    fn poll(&mut self, sampler: &mut Sampler, now: u64) {
        if !vm::HAS_GVL_HOOKS {
            return sampler.threads.values_mut().for_each(|thread| polling::poll_for_wait(thread, now));
        }
        let closely = now < self.close_watch_until;
        if gvl_holder(sampler).is_some_and(|thread| polling::poll_for_stall(thread, now, self.last_at, closely)) {
            self.close_watch_until = now + CLOSE_WATCH_NS;
        }
    }

    /// Without signals: has the thread that holds the GVL sample itself, if it is working.
    fn ask_for_sample(&self, sampler: &mut Sampler, now: u64) {
        let Some(thread) = gvl_holder(sampler) else { return };
        if gc::is_running() {
            thread.slot.deferred_gc_ns.add(now - self.last_at);
        } else if procfs::is_runnable(thread.tid) != Some(false) {
            postponed::request();
        }
    }

    fn chores(&mut self, sampler: &mut Sampler, now: u64) {
        if sampler.active().next().is_none() {
            return;
        }
        sampler.keep_signal();
        for thread in sampler.threads.values_mut().filter(|thread| !thread.was_waiting) {
            thread.forget_task_clock_if_closed();
            thread.read_preemption();
        }
        sampler.ask_for_release_if_due(now);
        sampler.ask_to_wake_parked();
        // Compaction takes SIGSEGV too, but only for a moment.
        let unguarded = !gc::is_running() && !walk::is_guarded() && !gc::is_running();
        if std::mem::replace(&mut self.was_unguarded, unguarded) && unguarded {
            sampler.note(notes::UNGUARDED);
        }
    }

    fn pause(&self, sampler: &mut Sampler, now: u64) -> u64 {
        let period = sampler.shortest_period_ns().min(LONGEST_ROUND_NS);
        sampler.watchdog_period_ns = period;
        let mut pause = (PERIODS_PER_ROUND * period).clamp(SHORTEST_ROUND_NS, LONGEST_ROUND_NS);
        if now < self.close_watch_until {
            pause = period.max(MS);
        }
        if WITHOUT_SIGNALS.get() {
            pause = period;
        }
        let shortest_call_ns = sampler.shortest_call_lately(now);
        if let Some(ns) = shortest_call_ns {
            pause = pause.min((ns / POLLS_PER_CALL).max(SHORTEST_ROUND_FOR_CALLS_NS));
        }
        if !vm::HAS_GVL_HOOKS && (shortest_call_ns.is_some() || sampler.active().any(|s| !s.is_watcher())) {
            pause = pause.min(POLLING_ROUND_NS);
        }
        // Varied, so that polls do not fall in step with the program. The clock's low digits are random enough.
        pause * 3 / 4 + pause * (now % 997) / (2 * 997)
    }
}
