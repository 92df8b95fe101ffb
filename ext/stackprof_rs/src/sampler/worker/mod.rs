//! The sampler's one thread. It never takes the GVL, and lives only while something is recorded.
//!
//! Each function here takes the locked sampler, as proof that no fork is under way.

mod round;

use std::io;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::JoinHandle;

use round::Rounds;

use super::capture::flags::WAKEUP;
use super::memory;
use super::state::{Locked, Sampler};
use crate::platform;
use crate::vm::walk;

struct Worker {
    thread: JoinHandle<()>,
    stopping: Arc<AtomicBool>,
    /// The recordings' shortest period, when it was last told.
    period_ns: u64,
}

static WORKER: Mutex<Option<Worker>> = Mutex::new(None);

fn worker(_: &Sampler) -> MutexGuard<'static, Option<Worker>> {
    WORKER.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn is_running(sampler: &Sampler) -> bool {
    worker(sampler).is_some()
}

/// Watchers have no period of their own, but want it sooner than rosters do.
fn wanted_period_ns(sampler: &mut Sampler) -> u64 {
    let recordings = sampler.recordings();
    recordings.shortest_base_period_ns().unwrap_or(u64::MAX - u64::from(recordings.take_samples()))
}

/// Starts it, or wakes it if the recordings may now want it sooner.
pub fn start(sampler: &mut Sampler) -> io::Result<()> {
    let period_ns = wanted_period_ns(sampler);
    let mut worker = worker(sampler);
    if let Some(running) = worker.as_mut() {
        if period_ns < std::mem::replace(&mut running.period_ns, period_ns) {
            WAKEUP.wake();
        }
        return Ok(());
    }
    sampler.begin_holding();
    let stopping = Arc::new(AtomicBool::new(false));
    let told_to_stop = Arc::clone(&stopping);
    let thread = platform::spawn_unsignalled("stackprof_rs", move || run(&told_to_stop))?;
    *worker = Some(Worker { thread, stopping, period_ns });
    Ok(())
}

/// Some recording has stopped, so the next to start may be quicker than those that are left.
pub fn slow_down(sampler: &mut Sampler) {
    if let Some(running) = worker(sampler).as_mut() {
        running.period_ns = running.period_ns.max(wanted_period_ns(sampler));
    }
}

pub fn stop(sampler: Locked) {
    let running = worker(&sampler).take();
    drop(sampler);
    if let Some(Worker { thread, stopping, .. }) = running {
        stopping.store(true, Relaxed);
        WAKEUP.wake();
        drop(thread.join());
    }
}

/// In a forked child its thread does not exist, so it can be neither joined nor detached.
pub fn forget(sampler: &Sampler) {
    std::mem::forget(worker(sampler).take());
}

fn run(stopping: &AtomicBool) {
    walk::prepare_thread();
    let mut rounds = Rounds::new();
    let mut ticket = WAKEUP.ticket();
    loop {
        let was_woken = std::mem::replace(&mut ticket, WAKEUP.ticket()) != ticket;
        if stopping.load(Relaxed) {
            return;
        }
        memory::sleep(ticket, rounds.next(was_woken));
    }
}
