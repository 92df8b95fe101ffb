//! A recording's hold on the sampler. Every method needs the GVL.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use magnus::{Error, Ruby};
use stackprof_profile::model::Profile;

use super::fork::lock_in_this_process;
use super::{events, reconfigure};
use crate::platform::CpuTimer;
use crate::sampler::capture::SlotId;
use crate::sampler::capture::flags::FORKED_FROM;
use crate::sampler::recordings::{Cut, History, Options, Phase, Recording, Threads, notes};
use crate::sampler::state::{self, Locked, naming};
use crate::sampler::threads::KernelSource;
use crate::sampler::{memory, worker};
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

impl Handle {
    pub fn new(ruby: &Ruby, timeline: bool, cpu_time: bool) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        super::follow_forks();
        let id = NEXT_ID.fetch_add(1, Relaxed);
        lock_in_this_process(ruby).recordings().insert(id, Recording::new(timeline, cpu_time));
        Self { id }
    }

    pub fn id(&self) -> u64 {
        self.id
    }

    fn read<T>(&self, ruby: &Ruby, read: impl FnOnce(&mut Recording) -> T) -> Option<T> {
        lock_in_this_process(ruby).recordings().get_mut(self.id).map(read)
    }

    pub fn is_running(&self, ruby: &Ruby) -> bool {
        self.read(ruby, |recording| recording.phase() != Phase::Stopped) == Some(true)
    }

    pub fn start(
        &self,
        ruby: &Ruby,
        options: Options,
        kernel: Vec<KernelSource>,
        signal: Option<i32>,
    ) -> Result<(), StartError> {
        super::install(ruby);
        let mut sampler = lock_in_this_process(ruby);
        let follows_all = |it: &Recording| it.phase() == Phase::Running && it.options().threads == Threads::All;
        let knows_all_threads = sampler.recordings().active().any(follows_all);
        let stopped = sampler.recordings().get_mut(self.id).filter(|recording| recording.phase() == Phase::Stopped);
        stopped.ok_or(StartError::AlreadyRunning)?.prepare(options, kernel);
        sampler.prefer_signal(signal);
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
            if let Some(living) = vm::thread::describe(ruby, thread)? {
                state::lock().track(ruby, &living, None);
            }
            Ok(())
        };
        let tracked = match options.threads {
            _ if knows_all_threads => Ok(()),
            Threads::All | Threads::Callers | Threads::Known => {
                vm::thread::list(ruby).and_then(|threads| threads.into_iter().try_for_each(track))
            }
            _ => track(vm::thread::current(ruby).value(ruby)),
        };
        tracked.and_then(|()| self.note_ractors(ruby)).map_err(StartError::Ruby)
    }

    fn begin(&self, ruby: &Ruby) -> Result<(), StartError> {
        super::time_collections_if_wanted(ruby);
        let mut sampler = self.lock_at_boundary(ruby);
        worker::start(&mut sampler).map_err(StartError::NoThread)?;
        if let Some(slot) = SlotId::own() {
            sampler.give_task_clock(slot);
        }
        let notes = [
            sampler.threads().only_tid().and(Some(notes::MAIN_THREAD_ONLY)),
            (!CpuTimer::sees_kernel_time()).then_some(notes::NO_KERNEL_TIME),
        ];
        let by_endpoint = sampler.with_clocks(self.id, |recording, threads, now| {
            recording.begin(threads, now, notes.into_iter().flatten().collect());
            recording.settings().by_endpoint
        });
        if by_endpoint == Some(true) {
            drop(naming::settle_billed(ruby, sampler));
        }
        Ok(())
    }

    /// The lock, once each allocation and request so far is ready to fall on this side of a start, a stop or a cut.
    fn lock_at_boundary(&self, ruby: &Ruby) -> Locked {
        naming::name_open_requests(ruby);
        if self.read(ruby, |recording| recording.options().memory.anything()) == Some(true) {
            memory::close_books(ruby);
        }
        lock_in_this_process(ruby)
    }

    /// The same, with the names of this recording's threads up to date.
    fn lock_with_names(&self, ruby: &Ruby) -> Result<Locked, Error> {
        let threads = self.read(ruby, |it| (it.phase() != Phase::Stopped).then_some(it.options().threads)).flatten();
        events::name_threads(ruby, |slot| [Some(Threads::All), Some(Threads::Only(slot.tid()))].contains(&threads))?;
        self.note_ractors(ruby)?;
        Ok(self.lock_at_boundary(ruby))
    }

    fn note_ractors(&self, ruby: &Ruby) -> Result<(), Error> {
        if vm::thread::has_other_ractors(ruby)? {
            memory::expect_ractors();
            self.read(ruby, |recording| recording.recorder().note(notes::RACTORS));
        }
        Ok(())
    }

    /// Stops, and keeps the window open for a later `take`.
    pub fn stop(&self, ruby: &Ruby) -> Result<(), Error> {
        let mut sampler = self.lock_with_names(ruby)?;
        sampler.with_clocks(self.id, |recording, threads, _| recording.pause(threads));
        self.halt(ruby, naming::settle_billed(ruby, sampler));
        // Only now, so that the profile does not show the collection.
        let outcome = self.take_census(ruby, true);
        memory::let_go(ruby, self.id);
        outcome
    }

    /// Measures the live objects, if it follows any. Without `collect_first`, they are those that the last collection
    /// left.
    fn take_census(&self, ruby: &Ruby, collect_first: bool) -> Result<(), Error> {
        if !self.follows_heap(ruby) {
            return Ok(());
        }
        if collect_first {
            vm::objects::collect(ruby)?;
        }
        memory::take_census(ruby, self.id);
        Ok(())
    }

    fn follows_heap(&self, ruby: &Ruby) -> bool {
        self.read(ruby, |recording| recording.ledger().live().is_some()) == Some(true)
    }

    /// Settles the recording and releases what only it needed.
    fn halt(&self, ruby: &Ruby, sampler: Locked) {
        let mut sampler = naming::name_all(ruby, sampler);
        let (raw, recordings) = sampler.raw();
        if let Some(recording) = recordings.get_mut(self.id) {
            recording.halt(raw);
        }
        reconfigure(sampler);
        super::time_collections_if_wanted(ruby);
        memory::reconfigure(ruby);
    }

    /// Ends the window and begins the next. After the `last` there is no next, and nothing more to take.
    pub fn take(&self, ruby: &Ruby, last: bool) -> Result<Option<Taken>, Error> {
        if self.follows_heap(ruby) {
            if last { self.stop(ruby) } else { self.take_census(ruby, false) }?;
        }
        let mut sampler = self.lock_with_names(ruby)?;
        let cut = sampler.with_clocks(self.id, |recording, threads, now| {
            if last {
                recording.pause(threads);
            }
            recording.cut(threads, now)
        });
        if last {
            sampler.recordings().remove(self.id);
        }
        let Some(taken) = finish(ruby, sampler, cut) else { return Ok(None) };
        if last {
            self.halt(ruby, state::lock());
        } else {
            self.read(ruby, |recording| recording.remember(&taken.profile.stats));
            naming::release_if_wanted(ruby);
        }
        Ok(Some(taken))
    }

    /// The window so far, which stays open.
    pub fn snapshot(&self, ruby: &Ruby) -> Result<Option<Taken>, Error> {
        self.take_census(ruby, true)?;
        let mut sampler = self.lock_with_names(ruby)?;
        let cut = sampler.with_clocks(self.id, |recording, threads, now| recording.clone().cut(threads, now));
        Ok(finish(ruby, sampler, cut))
    }

    pub fn reset(&self, ruby: &Ruby) {
        let mut sampler = self.lock_at_boundary(ruby);
        sampler.with_clocks(self.id, Recording::start_afresh);
        drop(naming::settle_billed(ruby, sampler));
        if self.follows_heap(ruby) {
            memory::start_over(ruby);
        }
    }

    /// With the bytes that the open window holds.
    pub fn history(&self, ruby: &Ruby) -> (History, usize) {
        lock_in_this_process(ruby).drain();
        self.read(ruby, |recording| (recording.history(), recording.heap_bytes())).unwrap_or_default()
    }
}

fn finish(ruby: &Ruby, sampler: Locked, cut: Option<Cut>) -> Option<Taken> {
    cut.map(|cut| Taken { finish_unix_ns: cut.finish_unix_ns, profile: naming::finish(ruby, sampler, cut) })
}

/// Runs inside a collection, for a recording that nobody can stop or read any more.
impl Drop for Handle {
    fn drop(&mut self) {
        vm::stack::on_spare(|| {
            let mut sampler = state::lock();
            let was_running = sampler.recordings().remove(self.id).is_some_and(|it| it.phase() != Phase::Stopped);
            if was_running && FORKED_FROM.get() == 0 {
                reconfigure(sampler);
            }
        });
    }
}
