//! Turning the allocation hook on and off as `pacing` says, and keeping the samples true to Ruby's own count.
//!
//! Each run of windows is scaled to the objects that Ruby counted meanwhile.

use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

use magnus::Ruby;

use super::pacing::{Pacing, Progress, Sightings};
use super::picking::{self, picker};
use super::{sites, windows};
use crate::platform::clock;
use crate::sampler::capture::flags::{FORKED_FROM, Flag, Word};
use crate::sampler::recordings::{Counting, Phase, Threads, Wanted, notes};
use crate::sampler::state::{self, Sampler};
use crate::vm::objects::{self, AllocationWalker, NewObject, Observer};
use crate::vm::{self, postponed};

/// Objects made in other tools' hooks go unreported.
const TOLERATED_UNSEEN: u64 = 1_000;

static ALLOCATION_HOOK: Flag = Flag::new();
/// Some recording wants memory, or did until a moment ago.
static IN_USE: Flag = Flag::new();
static MADE_RACTOR: Flag = Flag::new();
/// The postponed job should look at everything.
static CHECK_WANTED: Flag = Flag::new();
/// Objects that the hook has seen, ever.
static SEEN: Word = Word::new();
/// `SEEN` when a review was asked for that has not come yet.
static SEEN_WHEN_ASKED: Word = Word::new();

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Mode {
    #[default]
    Off,
    StayingOn,
    Windows,
}

#[derive(Clone, Copy, Default)]
struct Reading {
    allocated: u64,
    seen: u64,
    cpu_ns: u64,
    at: u64,
}

impl Reading {
    fn now(ruby: &Ruby) -> Self {
        let (allocated, cpu_ns) = (objects::allocated_so_far(ruby), clock::process_cpu().unwrap_or(0));
        Self { allocated, seen: SEEN.get(), cpu_ns, at: clock::monotonic() }
    }

    fn since(self, earlier: Self) -> Progress {
        Progress {
            allocated: self.allocated.saturating_sub(earlier.allocated),
            cpu_ns: self.cpu_ns.saturating_sub(earlier.cpu_ns),
            elapsed_ns: self.at.saturating_sub(earlier.at),
        }
    }
}

#[derive(Default)]
struct Switch {
    mode: Mode,
    wanted: Wanted,
    may_use_windows: bool,
    pacing: Pacing,
    /// When the books were last closed, and when the credit was last reckoned.
    closed: Reading,
    reckoned: Reading,
    seen_at_collection: u64,
}

static SWITCH: LazyLock<Mutex<Switch>> = LazyLock::new(Mutex::default);

/// Takes the locked sampler, as proof that no fork is under way.
fn switch(_: &Sampler) -> MutexGuard<'static, Switch> {
    SWITCH.lock().unwrap_or_else(PoisonError::into_inner)
}

struct Hooks;

impl Observer for Hooks {
    #[inline]
    fn allocated(ruby: &Ruby, object: NewObject) {
        if admits(ruby, object) && windows::admits(ruby, set_allocation_hook) && picking::offer(ruby, object) {
            ask_for_review();
        }
    }
}

fn set_allocation_hook(ruby: &Ruby, wanted: bool) {
    if ALLOCATION_HOOK.get() != wanted && !(wanted && objects::ractors_forbid_hooks()) {
        ALLOCATION_HOOK.set(wanted);
        objects::watch_allocations::<Hooks>(ruby, wanted);
    }
}

/// From the allocation hook. A Ractor is seen here before it runs, which is in time to take the hook out of its way.
#[inline]
fn admits(ruby: &Ruby, object: NewObject) -> bool {
    if objects::HOOKS_RUN_IN_ALL_RACTORS && !vm::thread::is_in_claimed_ractor(ruby) {
        return false;
    }
    SEEN.set(SEEN.get() + 1);
    if object.is_ractor() {
        vm::stack::on_spare(|| state::lock().recordings().abandon_heaps(notes::HEAP_ENDED_BY_RACTOR));
        if objects::hooks_crash_ractors() {
            set_allocation_hook(ruby, false);
        }
        MADE_RACTOR.set(true);
        ask_for_check();
    }
    true
}

fn ask_for_check() {
    CHECK_WANTED.set(true);
    postponed::request();
}

/// From the hook, while it stays on.
fn ask_for_review() {
    if SEEN_WHEN_ASKED.get() == 0 {
        SEEN_WHEN_ASKED.set(SEEN.get());
    }
    postponed::request();
}

/// Other Ractors have been found running.
pub fn expect_ractors() {
    if !MADE_RACTOR.get() && IN_USE.get() {
        ask_for_check();
    }
    MADE_RACTOR.set(true);
}

fn wanted_now(sampler: &mut Sampler) -> Wanted {
    let recordings = sampler.recordings();
    let running = recordings.active().filter(|recording| recording.phase() == Phase::Running);
    let allocations = running.map(|recording| recording.options().memory.allocations).max().unwrap_or_default();
    Wanted { allocations, heap: recordings.live_objects().next().is_some() }
}

/// The memory that the map of sites may take, and whether a recording wants one thread's heap alone.
fn terms_for_sites(sampler: &mut Sampler) -> (usize, bool) {
    let heaps = sampler.recordings().active().map(|recording| recording.options()).filter(|it| it.memory.heap);
    heaps.fold((0, false), |(bytes, by_thread), options| {
        (bytes.max(options.max_memory / 4), by_thread || options.threads != Threads::All)
    })
}

impl Switch {
    /// Accounts for every object since the last call. Returns false if the hook has missed some.
    fn close_books(&mut self, sampler: &mut Sampler, now: Reading) -> bool {
        let since = std::mem::replace(&mut self.closed, now);
        let allocated = now.allocated.saturating_sub(since.allocated);
        let unseen = allocated.saturating_sub(now.seen - since.seen);
        let sampled = std::mem::take(picker(sampler).provisional());
        let is_whole = self.mode != Mode::StayingOn || unseen <= TOLERATED_UNSEEN;
        self.pacing.begin_run();
        if !is_whole {
            sampler.recordings().abandon_heaps(notes::HEAP_ENDED_BY_SILENCE);
        }
        let is_forbidden = objects::ractors_forbid_hooks();
        let unsampled = match self.mode {
            Mode::Windows if sampled == 0 => allocated,
            Mode::StayingOn if !is_whole => unseen,
            _ => 0,
        };
        for recording in sampler.recordings().active_mut().filter(|it| it.options().memory.allocations != Counting::Off)
        {
            let (counts_all, recorder) = (recording.counts_all_allocations(), recording.recorder());
            if !is_whole || is_forbidden {
                recorder.note(if is_forbidden { notes::ALLOCATIONS_ENDED } else { notes::ALLOCATIONS_UNSEEN });
            }
            recorder.allocations().confirm(allocated as f64 / sampled.max(1) as f64);
            recorder.allocations().unsampled += if counts_all { unsampled } else { 0 };
        }
        is_whole
    }

    /// Returns the mode that the credit allows.
    fn reckon(&mut self, now: Reading, rate_by_object: f64) -> Mode {
        let gap = now.since(std::mem::replace(&mut self.reckoned, now));
        let until_check = Some(SEEN_WHEN_ASKED.replace(0)).filter(|&seen| seen != 0).map_or(0, |seen| now.seen - seen);
        let (in_window, was_held_up) = (windows::take_object_count(), windows::take_held_up());
        self.pacing.reckon(gap, Sightings { in_window, until_check, was_held_up, rate_by_object });
        let needs_windows = self.pacing.needs_windows(self.mode == Mode::Windows);
        if self.may_use_windows && needs_windows { Mode::Windows } else { Mode::StayingOn }
    }
}

/// Call before a recording starts, stops or ends a window.
pub fn close_books(ruby: &Ruby) {
    if !IN_USE.get() {
        return;
    }
    let now = Reading::now(ruby);
    let mut sampler = state::lock();
    picker(&sampler).skip_none();
    let is_whole = switch(&sampler).close_books(&mut sampler, now);
    drop(sampler);
    if !is_whole {
        // Ruby turns all such hooks off when it collects a Ractor. Adding one again turns them on.
        set_allocation_hook(ruby, false);
        set_allocation_hook(ruby, true);
    }
}

/// Call after a recording starts or stops.
pub fn reconfigure(ruby: &Ruby) {
    let mut sampler = state::lock();
    // A recording of time alone, which may come with every request, changes nothing here.
    if wanted_now(&mut sampler) != switch(&sampler).wanted {
        drop(sampler);
        start_over(ruby);
    }
}

/// Turns the hook on if it is wanted, with fresh credit: a recording that begins now may be a short one.
pub fn start_over(ruby: &Ruby) {
    let (wanted, needs_walker, has_early_yjit) = {
        let mut sampler = state::lock();
        (wanted_now(&mut sampler), picker(&sampler).needs_walker(), sampler.has_early_yjit())
    };
    close_books(ruby);
    // The first reading makes Ruby's symbols for `GC.stat`, which the hook must not see.
    objects::allocated_so_far(ruby);
    // Ruby's count takes in other Ractors, and early YJIT may drop its code whenever a hook changes.
    let may_use_windows =
        wanted == Wanted { allocations: Counting::Estimated, heap: false } && !MADE_RACTOR.get() && !has_early_yjit;
    windows::close(ruby, set_allocation_hook);
    if may_use_windows {
        set_allocation_hook(ruby, false);
        windows::calibrate(ruby, set_allocation_hook);
    }
    let walker = (needs_walker && wanted.anything()).then(AllocationWalker::new);
    let (max_memory, is_by_thread) = terms_for_sites(&mut state::lock());
    if wanted.heap {
        sites::start(ruby, max_memory, is_by_thread);
    } else {
        sites::stop(ruby);
    }
    set_allocation_hook(ruby, wanted.anything());
    windows::set_period(0);
    IN_USE.set(wanted.anything());

    let (now, mode) = (Reading::now(ruby), if wanted.anything() { Mode::StayingOn } else { Mode::Off });
    let sampler = state::lock();
    picker(&sampler).configure(wanted, walker, may_use_windows);
    *switch(&sampler) = Switch { mode, wanted, may_use_windows, closed: now, reckoned: now, ..Switch::default() };
}

/// From the postponed job.
pub fn at_safe_point(ruby: &Ruby) {
    if !IN_USE.get() || !vm::thread::is_in_claimed_ractor(ruby) {
        return;
    }
    let began = clock::monotonic();
    let asked_at = windows::at_check(ruby, set_allocation_hook, began);
    if CHECK_WANTED.take() {
        return start_over(ruby);
    }
    if asked_at.is_none() && windows::are_in_use() {
        return;
    }
    let (own_cpu_ns, now) = (clock::thread_cpu(0).unwrap_or(0), Reading::now(ruby));
    let mut sampler = state::lock();
    let mut state = switch(&sampler);
    let rate_by_object = picker(&sampler).rate_by_object();
    let (before, mode) = (state.mode, state.reckon(now, rate_by_object));
    let run_is_over = state.pacing.is_run_over() && *picker(&sampler).provisional() > 0;
    if mode != before || run_is_over {
        state.close_books(&mut sampler, now);
    }
    if mode != before {
        picker(&sampler).change_pace(mode == Mode::Windows);
    }
    state.mode = mode;
    windows::set_period(if mode == Mode::Windows { state.pacing.period_ns() } else { 0 });
    drop((state, sampler));

    if mode != before {
        windows::close(ruby, set_allocation_hook);
        set_allocation_hook(ruby, mode == Mode::StayingOn);
    } else if mode == Mode::Windows
        && asked_at.is_some_and(|at| windows::open(ruby, set_allocation_hook, began.saturating_sub(at), own_cpu_ns))
    {
        switch(&state::lock()).pacing.count_window();
    }
}

/// From marking. Notices a hook that has gone silent, or that no recording wants any more.
pub fn on_collection(sampler: &mut Sampler, was_asked_for: bool) {
    if !IN_USE.get() || FORKED_FROM.get() != 0 {
        return;
    }
    let mut state = switch(sampler);
    let is_silent = std::mem::replace(&mut state.seen_at_collection, SEEN.get()) == SEEN.get();
    let should_hear = state.mode == Mode::StayingOn && ALLOCATION_HOOK.get() && !was_asked_for;
    if (is_silent && should_hear) || wanted_now(sampler) != state.wanted {
        ask_for_check();
    }
}

/// The child's recordings are empty, and its count begins now.
pub fn after_fork(sampler: &mut Sampler) {
    (switch(sampler).mode, *picker(sampler).provisional()) = (Mode::Off, 0);
    if IN_USE.get() {
        ask_for_check();
    }
}
