//! One round of the worker, and how long it sleeps afterwards.
//!
//! 1. It empties the ring, and raises the rate of requests that are on their way to being slow.
//! 2. It polls for waits that no hook reports, and gathers what slow calls will need to place the blame.
//! 3. Now and then it does chores: the signal, the descriptors, and asking for frames to be named.
//! 4. It unwinds native stacks.
//!
//! Whatever reads `/proc` or a binary happens between turns at the sampler's lock.

use crate::platform::{self, clock};
use crate::sampler::capture::SlotId;
use crate::sampler::capture::flags::{JOB_WANTED_NOW, JOB_WANTED_SOON, OVERHEAD_NS, WITHOUT_SIGNALS};
use crate::sampler::recordings::{POLLING_PAUSE_NS, Recording, notes};
use crate::sampler::state::{self, Locked, Sampler, callbacks, unwinding};
use crate::sampler::threads::polling::{self, Poll, Suspect};
use crate::vm::{self, gc, postponed, walk};

const MS: u64 = 1_000_000;
/// Waking costs as much as two samples, so it is done once in many periods.
const PERIODS_PER_ROUND: u64 = 50;
const SHORTEST_ROUND_NS: u64 = 20 * MS;
const LONGEST_ROUND_NS: u64 = 100 * MS;
/// After a stall, more are likely: for this long, poll at the sampling rate.
const CLOSE_WATCH_NS: u64 = 250 * MS;
/// On a busy machine the GVL's holder always loses time, and asking the kernel why costs several samples. After each
/// false alarm the worker lets twice as many pass, up to this many, unless the thread has not run at all.
const MOST_ALARMS_PASSED: u32 = 16;
const CHORES_NS: u64 = 90 * MS;
const SECOND_NS: u64 = 1000 * MS;

#[derive(Default)]
pub struct Rounds {
    last_at: u64,
    /// When the next whole round is due.
    round_at: u64,
    close_watch_until: u64,
    chores_at: u64,
    callback_at: u64,
    own_cpu_ns: u64,
    was_unguarded: bool,
    false_alarms: u32,
    alarms_to_pass: u32,
}

/// Runs `work` without the lock.
fn unlocked(sampler: Locked, work: impl FnOnce()) -> Locked {
    drop(sampler);
    work();
    state::lock()
}

impl Rounds {
    pub fn new() -> Self {
        Self { last_at: clock::monotonic(), ..Self::default() }
    }

    /// Does one round, and returns how long to sleep. `was_woken` is for a sleep that somebody cut short.
    pub fn next(&mut self, was_woken: bool) -> u64 {
        let (mut sampler, now) = (state::lock(), clock::monotonic());
        // Most requests that the worker wakes for have ended by then.
        if !was_woken && now < self.round_at && sampler.calls().0.next_due_at().is_none_or(|due_at| due_at > now) {
            return until_due_or(self.round_at, &mut sampler, now);
        }
        sampler.drain();
        sampler.drain_feeds(None);
        sampler.raise_due_calls(now);
        sampler.tend_timers();
        if WITHOUT_SIGNALS.get() {
            sampler = self.ask_for_sample(sampler, now);
        }
        // Only the kernel can tell a sleeping thread from one that waits for a CPU.
        if !platform::IS_PORTABLE {
            sampler = self.poll(sampler, now);
        }
        sampler.call_witnesses(now);
        sampler = read_baselines(sampler, now);
        if now >= self.chores_at && sampler.recordings().active().next().is_some() {
            self.chores_at = now + CHORES_NS;
            self.chores(&mut sampler, now);
            if sampler.recordings().take_samples() {
                sampler = read_preemption(sampler);
            }
        }
        let (mut sampler, done_at) = (unwinding::unwind_all(sampler), clock::monotonic());
        self.round_at = done_at + self.pause(&mut sampler, done_at);
        let pause_ns = until_due_or(self.round_at, &mut sampler, done_at);
        drop(sampler);
        if now >= self.callback_at {
            self.callback_at = now + SECOND_NS;
            callbacks::run(&callbacks::ABOUT_EVERY_SECOND);
        }
        let own_cpu_ns = clock::thread_cpu(0).unwrap_or(self.own_cpu_ns);
        OVERHEAD_NS.add(own_cpu_ns - std::mem::replace(&mut self.own_cpu_ns, own_cpu_ns));
        self.last_at = now;
        pause_ns
    }

    fn poll(&mut self, mut sampler: Locked, now: u64) -> Locked {
        let polls: Vec<Poll> = if vm::HAS_GVL_HOOKS {
            let (holder, closely) = (sampler.threads().gvl_holder(), now < self.close_watch_until);
            let poll = holder.map(|thread| polling::for_stall(thread, now, self.last_at, closely));
            poll.filter(|poll| !matches!(poll, Poll::Running)).into_iter().collect()
        } else {
            sampler.threads().iter_mut().map(|thread| polling::for_wait(thread, now)).collect()
        };
        let mut found_wait = polls.iter().any(|poll| matches!(poll, Poll::StillWaiting));
        let mut suspects: Vec<Suspect> = polls.into_iter().filter_map(Poll::suspect).collect();
        if vm::HAS_GVL_HOOKS && now >= self.close_watch_until && self.alarms_to_pass > 0 {
            if let Some(suspect) = suspects.pop_if(|suspect| suspect.may_be_passed_over()) {
                self.alarms_to_pass -= 1;
                suspect.conclude(sampler.threads());
            }
        }
        if !suspects.is_empty() {
            self.false_alarms = (2 * self.false_alarms + 1).min(MOST_ALARMS_PASSED);
            self.alarms_to_pass = self.false_alarms;
            sampler = unlocked(sampler, || suspects.iter_mut().for_each(Suspect::ask_kernel));
        }
        for suspect in suspects {
            found_wait |= suspect.conclude(sampler.threads());
        }
        if found_wait && vm::HAS_GVL_HOOKS {
            (self.close_watch_until, self.false_alarms, self.alarms_to_pass) = (now + CLOSE_WATCH_NS, 0, 0);
        }
        sampler
    }

    /// Without signals: has the thread that holds the GVL sample itself, if it is working.
    fn ask_for_sample(&self, mut sampler: Locked, now: u64) -> Locked {
        let Some((slot, tid)) = sampler.threads().gvl_holder().map(|it| (it.slot(), it.tid())) else { return sampler };
        if gc::is_running() {
            // The sample must come as soon as the collection ends, while the stack is still the one that caused it.
            slot.defer_gc(now - self.last_at);
        }
        unlocked(sampler, || {
            if platform::is_runnable(tid) != Some(false) {
                postponed::request();
            }
        })
    }

    fn chores(&mut self, sampler: &mut Sampler, now: u64) {
        if sampler.recordings().take_samples() {
            sampler.keep_signal();
        } else if !vm::HAS_GVL_HOOKS {
            // Only these readings tell for how long a thread has been waiting.
            sampler.threads().iter_mut().for_each(|thread| _ = thread.clocks(now));
        }
        for thread in sampler.threads().iter_mut() {
            // The program may close descriptors that it did not open.
            thread.timers().close_task_clocks(|task_clock| !task_clock.is_open());
        }
        sampler.ask_for_release_if_due(now);
        // Only a running thread may ask for the job that wakes the parked: see `lifecycle::parking`.
        if sampler.threads().iter().any(|thread| thread.is_parked()) {
            JOB_WANTED_SOON.set(true);
            JOB_WANTED_NOW.set(true);
        }
        // Compaction takes SIGSEGV too, but only for a moment.
        let unguarded = !platform::IS_PORTABLE && !gc::is_running() && !walk::is_guarded() && !gc::is_running();
        if std::mem::replace(&mut self.was_unguarded, unguarded) && unguarded {
            sampler.recordings().note(notes::UNGUARDED);
        }
    }

    fn pause(&self, sampler: &mut Sampler, now: u64) -> u64 {
        if !sampler.recordings().take_samples() {
            return SECOND_NS;
        }
        let base_ns = sampler.recordings().shortest_base_period_ns();
        let in_detail = sampler.threads().iter().any(|thread| thread.slot().is_in_detail());
        let (calls, recordings) = sampler.calls();
        // A short call may begin at any moment, and is not sampled without signals unless the worker is awake.
        let counts =
            |recording: &&Recording| !recording.is_watcher() || in_detail || WITHOUT_SIGNALS.get() || base_ns.is_none();
        let period = recordings.active().filter(counts).map(Recording::period_ns).fold(LONGEST_ROUND_NS, u64::min);
        let mut pause = (PERIODS_PER_ROUND * period).clamp(SHORTEST_ROUND_NS, LONGEST_ROUND_NS);
        if now < self.close_watch_until {
            pause = period.max(MS);
        }
        if WITHOUT_SIGNALS.get() {
            pause = period;
        }
        if let Some(base_ns) = base_ns.filter(|_| !vm::HAS_GVL_HOOKS) {
            pause = pause.min(polling_pause(base_ns));
        }
        varied(calls.longest_pause_ns(now).map_or(pause, |ns| pause.min(ns)), now)
    }
}

/// How long to sleep: until `round_at`, or sooner if a call's rate is due to be raised.
fn until_due_or(round_at: u64, sampler: &mut Sampler, now: u64) -> u64 {
    sampler.calls().0.next_due_at().map_or(round_at, |due_at| due_at.min(round_at)).saturating_sub(now)
}

/// On Ruby 3.1. A recording of 50 Hz or more gets the same polls whatever its rate.
fn polling_pause(period_ns: u64) -> u64 {
    if period_ns <= 20 * MS { POLLING_PAUSE_NS } else { period_ns / 2 }
}

/// Varies a pause, so that polls do not fall in step with the program. The clock's low digits are random enough.
fn varied(pause_ns: u64, now: u64) -> u64 {
    let pause_ns = pause_ns.min(LONGEST_ROUND_NS);
    pause_ns * 3 / 4 + pause_ns * (now % 997) / (2 * 997)
}

fn read_baselines(mut sampler: Locked, now: u64) -> Locked {
    let calls = sampler.calls().0.without_baseline(now);
    if calls.is_empty() {
        return sampler;
    }
    let mut delays = Vec::new();
    sampler = unlocked(sampler, || delays.extend(calls.iter().map(|(.., slot)| platform::run_delay_ns(slot.tid()))));
    for ((scope, owner, _), delay) in calls.into_iter().zip(delays) {
        if let Some((fiber, ns)) = sampler.calls().0.scope(scope).zip(delay) {
            fiber.set_baseline(owner, ns, clock::monotonic());
        }
    }
    sampler
}

fn read_preemption(mut sampler: Locked) -> Locked {
    let busy = sampler.threads().iter().filter(|thread| thread.may_have_been_preempted());
    let threads: Vec<(SlotId, u64, _)> = busy.map(|it| (it.slot(), it.slot().serial(), it.tid())).collect();
    if threads.is_empty() {
        return sampler;
    }
    let mut delays = Vec::new();
    sampler = unlocked(sampler, || delays.extend(threads.iter().map(|&(.., tid)| platform::run_delay_ns(tid))));
    for ((slot, serial, _), delay) in threads.into_iter().zip(delays) {
        if let Some((thread, ns)) = sampler.threads().tenant(slot, serial).zip(delay) {
            thread.set_preemption(ns);
        }
    }
    sampler
}
