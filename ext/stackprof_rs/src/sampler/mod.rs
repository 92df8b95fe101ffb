//! One sampler for the process, and any number of recordings that read from it.
//!
//! ```text
//! ticks, waits, polling -> ring -> state (with raw_stacks) -> subscription or calls -> Recorder
//! ```
//!
//! `docs/architecture.md` explains the design. The locking rules head `ring` and `state`.

mod calls;
mod events;
mod flags;
mod fork;
mod frame_names;
mod handle;
mod kernel;
mod memory;
mod native;
mod notes;
mod parking;
mod polling;
mod raw_labels;
mod raw_stacks;
mod ring;
mod settling;
mod slots;
mod state;
mod subscription;
mod thinners;
mod ticks;
mod timers;
mod tracked;
mod waits;
mod watchdog;
pub mod watching;

pub use frame_names::function_of;
pub use handle::{Handle, StartError, Taken};
pub use kernel::{Feed, KernelSource};
use magnus::{RHash, Ruby};
pub use memory::{Counting, Wanted};
pub use parking::set_parked;
pub use raw_labels::label_set;
pub use raw_stacks::set_own_folder;
pub use slots::own_tid;
pub use subscription::{Options, Threads};

/// Early YJIT drops all its code when a hook is added, and never compiles those methods again. So there the hooks go
/// in when the gem is loaded, before the program's methods are hot. They do nothing until a recording starts.
pub fn on_load(ruby: &Ruby) {
    if crate::vm::has_early_yjit() {
        crate::vm::hooks::install::<events::Events>(ruby);
    }
}

/// The calling fiber's labels have changed.
pub fn labels_changed(ruby: &Ruby) {
    flags::LABELS_USED.set(true);
    events::refresh_labels(ruby);
}

/// The program is about to handle `signal`, so no tick may come by it.
pub fn give_up_signal(ruby: &Ruby, signal: i32) {
    fork::lock_in_this_process(ruby).give_up_signal(signal);
}

/// Whether a span that ended now on this thread could be recorded.
pub fn wants_spans() -> bool {
    slots::any_in_use() && slots::SlotId::own().is_some_and(|slot| flags::TIMELINE.get() || slot.scope.get() != 0)
}

/// A span on the calling thread.
pub fn add_span(ruby: &Ruby, kind: &str, start_ns: u64, end_ns: u64, attributes: RHash) {
    let (attributes, tid) = (label_set(ruby, attributes), own_tid());
    let mut sampler = fork::lock_in_this_process(ruby);
    let scope = slots::SlotId::own().map_or(0, |slot| slot.scope.get());
    sampler.add_span(tid, scope, kind, start_ns..end_ns, &attributes);
}
