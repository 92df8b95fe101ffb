//! A recording's hold on the sampler. Every method needs the GVL.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{MutexGuard, Once};

use magnus::{Error, Ruby};
use stackprof_linux::sys::{CpuTimer, clock};
use stackprof_profile::model::Profile;
use stackprof_profile::transform::estimate_gc_spans;

use super::events::{self, Events};
use super::flags::{KERNEL_TICK_NS, TIMELINE, WATCHING};
use super::fork::{self, lock_in_this_process};
use super::kernel::KernelSource;
use super::ring::{self, Reader};
use super::slots::SlotId;
use super::state::{self, Sampler, reconfigure};
use super::subscription::{Cut, History, Options, Phase, Subscription, Threads};
use super::watchdog::Watchdog;
use super::{memory, notes, settling};
use crate::vm;

pub enum StartError {
    AlreadyRunning,
    NoThread(std::io::Error),
    Ruby(Error),
}

/// A finished window, and the calendar time at which the next one begins.
pub struct Taken {
    pub profile: Profile,
    pub finish_unix_ns: i64,
}

pub struct Handle {
    id: u64,
}

/// Hooks, handlers and the ring, which requiring the gem does not install.
fn install(ruby: &Ruby) {
    static INSTALLED: AtomicBool = AtomicBool::new(false);
    if INSTALLED.swap(true, Relaxed) {
        return;
    }
    KERNEL_TICK_NS.set(clock::tick_length());
    vm::prepare(ruby);
    let (reader, shared, has_early_yjit) = (Reader::open(), vm::shares_native_threads(), vm::has_early_yjit());
    {
        let mut sampler = state::lock();
        sampler.reader = Some(reader);
        sampler.only_sampled_tid = shared.then(|| std::process::id() as _);
        sampler.has_early_yjit = has_early_yjit;
    }
    vm::postponed::install(ruby, events::postponed_job);
    vm::gc::install_root::<Events>(ruby);
    vm::hooks::install::<Events>(ruby);
}

impl Handle {
    pub fn new(ruby: &Ruby, timeline: bool, cpu_time: bool) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        static FORK_HANDLERS: Once = Once::new();
        FORK_HANDLERS.call_once(fork::install);
        let id = NEXT_ID.fetch_add(1, Relaxed);
        lock_in_this_process(ruby).subscriptions.insert(id, Subscription::new(timeline, cpu_time));
        Self { id }
    }

    pub fn id(&self) -> u64 {
        self.id
    }

    fn read<T>(&self, ruby: &Ruby, read: impl FnOnce(&Subscription) -> T) -> Option<T> {
        lock_in_this_process(ruby).subscriptions.get(&self.id).map(read)
    }

    pub fn is_running(&self, ruby: &Ruby) -> bool {
        self.read(ruby, |subscription| subscription.phase != Phase::Stopped) == Some(true)
    }

    pub fn start(
        &self,
        ruby: &Ruby,
        options: Options,
        kernel: Vec<KernelSource>,
        signal: Option<i32>,
    ) -> Result<(), StartError> {
        install(ruby);
        let mut sampler = lock_in_this_process(ruby);
        let knows_all_threads = sampler.follows_all_threads();
        let stopped = sampler.subscriptions.get_mut(&self.id).filter(|s| s.phase == Phase::Stopped);
        stopped.ok_or(StartError::AlreadyRunning)?.prepare(options, kernel);
        sampler.timers.chosen_signal = signal;
        reconfigure(sampler);

        let outcome = self.find_threads(ruby, options, knows_all_threads).and_then(|()| self.begin(ruby));
        if outcome.is_ok() && options.memory.anything() {
            memory::start_over(ruby);
        }
        if outcome.is_err() {
            self.halt(ruby, state::lock());
            memory::let_go(ruby, self.id);
        }
        outcome
    }

    fn find_threads(&self, ruby: &Ruby, options: Options, knows_all_threads: bool) -> Result<(), StartError> {
        let track = |thread| {
            let living = vm::thread::describe(ruby, thread)?;
            living.into_iter().for_each(|living| state::lock().track(ruby, &living));
            Ok(())
        };
        let tracked = match options.threads {
            _ if knows_all_threads => Ok(()),
            Threads::All => vm::thread::list(ruby).and_then(|threads| threads.into_iter().try_for_each(track)),
            _ => track(vm::thread::current(ruby).value(ruby)),
        };
        tracked.and_then(|()| self.note_ractors(ruby)).map_err(StartError::Ruby)
    }

    fn begin(&self, ruby: &Ruby) -> Result<(), StartError> {
        vm::hooks::watch_gc::<Events>(ruby, TIMELINE.get() || WATCHING.get());
        self.close_books(ruby);
        let mut sampler = state::lock();
        if sampler.watchdog.is_none() {
            sampler.raw_since = clock::monotonic();
            sampler.watchdog = Some(Watchdog::start().map_err(StartError::NoThread)?);
        } else if sampler.shortest_period_ns() < sampler.watchdog_period_ns {
            ring::WAKEUP.wake();
        }
        SlotId::own().into_iter().for_each(|slot| sampler.give_task_clock(slot));
        let standing_notes = [
            sampler.only_sampled_tid.and(Some(notes::MAIN_THREAD_ONLY)),
            (!CpuTimer::sees_kernel_time()).then_some(notes::NO_KERNEL_TIME),
        ];
        sampler.with_clocks(self.id, |subscription, threads, now| {
            if subscription.keeps_timeline() {
                subscription.open_window(now, clock::unix());
            }
            subscription.standing_notes = standing_notes;
            // A trap may have stopped it while we were calling Ruby.
            if subscription.phase == Phase::Starting {
                subscription.resume(threads);
            }
        });
        Ok(())
    }

    /// The lock, with the names of this recording's threads up to date.
    fn lock_with_names(&self, ruby: &Ruby) -> Result<MutexGuard<'static, Sampler>, Error> {
        let threads = self.read(ruby, |s| if s.phase == Phase::Stopped { Threads::None } else { s.options.threads });
        events::name_threads(ruby, |slot| [Some(Threads::All), Some(Threads::Only(slot.tid()))].contains(&threads))?;
        self.note_ractors(ruby)?;
        self.close_books(ruby);
        Ok(lock_in_this_process(ruby))
    }

    /// So that each allocation so far falls on this side of a start, a stop or a cut.
    fn close_books(&self, ruby: &Ruby) {
        if self.read(ruby, |subscription| subscription.options.memory.anything()) == Some(true) {
            memory::close_books(ruby);
        }
    }

    fn note_ractors(&self, ruby: &Ruby) -> Result<(), Error> {
        if vm::thread::has_other_ractors(ruby)? {
            memory::expect_ractors();
            let mut sampler = state::lock();
            sampler.subscriptions.get_mut(&self.id).into_iter().for_each(|s| s.recorder.note(notes::RACTORS));
        }
        Ok(())
    }

    /// Stops, and keeps the window open for a later `take`.
    pub fn stop(&self, ruby: &Ruby) -> Result<(), Error> {
        let mut sampler = self.lock_with_names(ruby)?;
        sampler.with_clocks(self.id, |subscription, threads, _| subscription.pause(threads));
        self.halt(ruby, sampler);
        // Only now, so that the profile does not show the collection.
        let outcome = memory::take_census(ruby, self.id, true);
        memory::let_go(ruby, self.id);
        outcome
    }

    /// Settles the recording and releases what only it needed.
    fn halt(&self, ruby: &Ruby, sampler: MutexGuard<'static, Sampler>) {
        let mut sampler = settling::name_all(ruby, sampler);
        let Sampler { subscriptions, raw, .. } = &mut *sampler;
        if let Some(subscription) = subscriptions.get_mut(&self.id) {
            subscription.phase = Phase::Stopped;
            subscription.settle(raw);
        }
        reconfigure(sampler);
        vm::hooks::watch_gc::<Events>(ruby, TIMELINE.get() || WATCHING.get());
        memory::reconfigure(ruby);
    }

    /// Ends the window and begins the next. After the `last` there is no next, and nothing more to take.
    pub fn take(&self, ruby: &Ruby, last: bool) -> Result<Option<Taken>, Error> {
        if self.read(ruby, |s| s.ledger.live.is_some()) == Some(true) {
            if last { self.stop(ruby) } else { memory::take_census(ruby, self.id, false) }?;
        }
        let mut sampler = self.lock_with_names(ruby)?;
        let cut = sampler.with_clocks(self.id, |subscription, threads, now| {
            if last {
                subscription.pause(threads);
            }
            subscription.cut(threads, now, clock::unix())
        });
        if last {
            sampler.subscriptions.swap_remove(&self.id);
        }
        let (mut sampler, taken) = finish(ruby, sampler, cut);
        if let Some((subscription, taken)) = sampler.subscriptions.get_mut(&self.id).zip(taken.as_ref()) {
            subscription.history.add(&taken.profile.stats);
        }
        if last {
            self.halt(ruby, sampler);
        } else if sampler.release_wanted {
            settling::release(ruby, sampler);
        }
        Ok(taken)
    }

    /// The window so far, which stays open.
    pub fn snapshot(&self, ruby: &Ruby) -> Result<Option<Taken>, Error> {
        memory::take_census(ruby, self.id, true)?;
        let mut sampler = self.lock_with_names(ruby)?;
        let cut = sampler.with_clocks(self.id, |s, threads, now| s.clone().cut(threads, now, clock::unix()));
        Ok(finish(ruby, sampler, cut).1)
    }

    pub fn reset(&self, ruby: &Ruby) {
        self.close_books(ruby);
        let mut sampler = lock_in_this_process(ruby);
        sampler.with_clocks(self.id, |subscription, threads, _| {
            subscription.start_afresh();
            if subscription.phase == Phase::Running {
                subscription.resume(threads);
            }
        });
    }

    /// With the bytes that the open window holds.
    pub fn history(&self, ruby: &Ruby) -> (History, usize) {
        lock_in_this_process(ruby).drain();
        self.read(ruby, |s| (s.history_so_far(), s.recorder.heap_bytes() + s.ledger.heap_bytes())).unwrap_or_default()
    }
}

pub(super) fn finish(
    ruby: &Ruby,
    sampler: MutexGuard<'static, Sampler>,
    cut: Option<Cut>,
) -> (MutexGuard<'static, Sampler>, Option<Taken>) {
    let sampler = settling::name_all(ruby, sampler);
    let taken = cut.map(|Cut { mut recorder, window, finish_unix_ns, event_formats }| {
        recorder.settle(&sampler.raw);
        let mut profile = recorder.finish(window);
        (profile.pid, profile.event_formats) = (Some(sampler.pid), event_formats);
        if !vm::HAS_HARMLESS_GC_HOOKS {
            estimate_gc_spans(&mut profile);
        }
        Taken { profile, finish_unix_ns }
    });
    (sampler, taken)
}

/// Runs inside a collection, for a recording that nobody can stop or read any more.
impl Drop for Handle {
    fn drop(&mut self) {
        vm::stack::on_spare(|| {
            let mut sampler = state::lock();
            let was_running = sampler.subscriptions.swap_remove(&self.id).is_some_and(|s| s.phase != Phase::Stopped);
            if was_running && sampler.forked_from.is_none() {
                reconfigure(sampler);
            }
        });
    }
}
