//! Starting, stopping, forks and exit: the one place that wires the rest of the sampler to Ruby.

mod events;
mod fork;
mod handle;
mod parking;

use std::sync::Once;

pub use events::refresh_labels;
pub use fork::{holding_off_forks, lock_in_this_process};
pub use handle::{Handle, StartError, Taken};
use magnus::Ruby;
pub use parking::set_parked;

use super::capture::flags::{ACTIVE, Flag, KERNEL_TICK_NS, TIMELINE, WATCHING};
use super::capture::ring;
use super::state::{self, Locked};
use super::worker;
use crate::platform::clock;
use crate::vm;

static VM_IS_EXITING: Flag = Flag::new();
/// Unless it does, the worker is not checking that the signal is still ours.
static TAKES_SAMPLES: Flag = Flag::new();

/// Early YJIT drops all its code when a hook is added, and never compiles those methods again. So there the hooks go
/// in when the gem is loaded, before the program's methods are hot. They do nothing until a recording starts.
pub fn on_load(ruby: &Ruby) {
    if vm::has_early_yjit() {
        vm::hooks::install::<events::Events>(ruby);
    }
}

/// From here on, `fork_count` is kept.
pub fn follow_forks() {
    static HANDLERS: Once = Once::new();
    HANDLERS.call_once(fork::install);
}

/// Hooks, handlers and the ring, which requiring the gem does not install.
fn install(ruby: &Ruby) {
    let Some(guard) = vm::prepare(ruby) else { return };
    KERNEL_TICK_NS.set(clock::tick_length());
    let (receiver, shares_threads, has_early_yjit) =
        (ring::open(guard), vm::shares_native_threads(), vm::has_early_yjit());
    let mut sampler = state::lock();
    sampler.install(receiver, has_early_yjit);
    if shares_threads {
        sampler.threads().admit_only(std::process::id() as _);
    }
    drop(sampler);
    vm::postponed::install(ruby, events::postponed_job);
    vm::gc::install_root::<events::Events>(ruby);
    vm::hooks::install::<events::Events>(ruby);
}

/// Brings threads, timers and flags in line with what the recordings want. When none runs, nothing is left running.
fn reconfigure(mut sampler: Locked) {
    let (calls, recordings) = sampler.calls();
    ACTIVE.set(!VM_IS_EXITING.get() && recordings.active().next().is_some());
    TIMELINE.set(recordings.active().any(|recording| recording.settings().timeline && !recording.is_watcher()));
    WATCHING.set(recordings.active().any(|recording| recording.is_watcher()) || calls.any_request());
    let was_sampling = TAKES_SAMPLES.get();
    TAKES_SAMPLES.set(recordings.take_samples());
    sampler.untrack_unwanted();
    if ACTIVE.get() {
        worker::slow_down(&mut sampler);
        let worker_checks_signal = worker::is_running(&sampler) && was_sampling;
        if !sampler.recordings().take_samples() {
            sampler.drain();
            sampler.empty_raw();
        }
        return sampler.arm_all(worker_checks_signal);
    }
    sampler.drain();
    sampler.empty_raw();
    worker::stop(sampler);
}

/// Timelines draw the collector's pauses, and calls add them up.
fn time_collections_if_wanted(ruby: &Ruby) {
    let wanted = state::lock().recordings().active().any(|recording| recording.settings().timeline);
    vm::hooks::watch_gc::<events::Events>(ruby, wanted);
}
