//! The sampler's one thread. It never takes the GVL, and lives only while something is recorded.
//!
//! Each round it empties the ring, polls for waits, and looks after the timers.

use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::JoinHandle;

use stackprof_linux::sys::{clock, process};

use super::flags::{OVERHEAD_NS, WITHOUT_SIGNALS};
use super::ring::WAKEUP;
use super::state::{self, Sampler};
use super::{notes, polling};
use crate::vm::{self, gc, gvl, postponed, walk};

const MS: u64 = 1_000_000;
/// Waking costs as much as two samples, so it is done once in many periods.
const PERIODS_PER_ROUND: u64 = 50;
const SHORTEST_ROUND_NS: u64 = 20 * MS;
const LONGEST_ROUND_NS: u64 = 100 * MS;
/// Where every wait must be found by polling.
const POLLING_ROUND_NS: u64 = 8 * MS;
/// After a stall, more are likely: for this long, poll at the sampling rate.
const CLOSE_WATCH_NS: u64 = 250 * MS;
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
        WAKEUP.sleep(ticket, pause_ns);
    }
}

impl Rounds {
    /// Does one round, and returns how long to sleep.
    fn next(&mut self, sampler: &mut Sampler) -> u64 {
        let now = clock::monotonic();
        sampler.drain();
        if WITHOUT_SIGNALS.get() {
            self.ask_for_sample(sampler, now);
        }
        self.poll(sampler, now);
        sampler.share_task_clocks();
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
        let closely = now < self.close_watch_until;
        for thread in sampler.threads.values_mut().filter(|thread| !thread.slot.has_ended()) {
            if !vm::HAS_GVL_HOOKS {
                polling::poll_for_wait(thread, now);
            } else if thread.slot.released_at.get() == 0 && polling::poll_for_stall(thread, now, self.last_at, closely)
            {
                self.close_watch_until = now + CLOSE_WATCH_NS;
            }
        }
    }

    /// Without signals: has the thread that holds the GVL sample itself, if it is working.
    fn ask_for_sample(&self, sampler: &Sampler, now: u64) {
        let holds_gvl = |slot: super::slots::SlotId| {
            !slot.has_ended() && slot.released_at.get() == 0 && gvl::was_taken_last_by(slot.thread()) != Some(false)
        };
        let Some(thread) = sampler.threads.values().find(|thread| holds_gvl(thread.slot)) else { return };
        if gc::is_running() {
            thread.slot.deferred_gc_ns.add(now - self.last_at);
        } else if stackprof_linux::procfs::is_runnable(thread.tid) != Some(false) {
            postponed::request();
        }
    }

    fn chores(&mut self, sampler: &mut Sampler, now: u64) {
        if sampler.active().next().is_none() {
            return;
        }
        sampler.arm_all();
        sampler.threads.values_mut().filter(|thread| !thread.was_waiting).for_each(|thread| thread.read_preemption());
        sampler.ask_for_release_if_due(now);
        // Compaction takes SIGSEGV too, but only for a moment.
        let unguarded = !gc::is_running() && !walk::is_guarded() && !gc::is_running();
        if std::mem::replace(&mut self.was_unguarded, unguarded) && unguarded {
            sampler.note(notes::UNGUARDED);
        }
    }

    fn pause(&self, sampler: &mut Sampler, now: u64) -> u64 {
        let periods = sampler.threads.values().map(|thread| thread.slot.period_ns.get());
        let period = periods.min().unwrap_or(LONGEST_ROUND_NS).min(LONGEST_ROUND_NS);
        sampler.watchdog_period_ns = period;
        let mut pause = (PERIODS_PER_ROUND * period).clamp(SHORTEST_ROUND_NS, LONGEST_ROUND_NS);
        if now < self.close_watch_until {
            pause = period.max(MS);
        }
        if WITHOUT_SIGNALS.get() {
            pause = period;
        }
        if !vm::HAS_GVL_HOOKS {
            pause = pause.min(POLLING_ROUND_NS);
        }
        // Varied, so that polls do not fall in step with the program. The clock's low digits are random enough.
        pause * 3 / 4 + pause * (now % 997) / (2 * 997)
    }
}
