//! One sampler for the process, and any number of recordings that read from it.
//!
//! Each folder is a context, and imports only those after it:
//!
//! ```text
//! calls, looking > lifecycle > worker > memory > state > recordings > unwinder, store > threads > capture
//! ```
//!
//! Locks are taken in this order: the gate of forks, the unwinder's, the sampler's, the ring's.
//! `docs/architecture.md` explains the design.

pub mod calls;
mod capture;
mod lifecycle;
#[cfg(feature = "linux")]
pub mod looking;
mod memory;
mod recordings;
mod state;
mod store;
mod threads;
mod unwinder;
mod worker;

pub use capture::flags::unobserved;
use capture::{SlotId, flags};
pub use capture::{fork_count, own_tid};
pub use lifecycle::{Handle, StartError, Taken, follow_forks, holding_off_forks, on_load, set_parked};
use magnus::{RHash, Ruby};
pub use recordings::{Counting, Options, Threads, Wanted};
pub use state::callbacks;
pub use store::{function_of, label_set, set_own_folder};
#[cfg(feature = "linux")]
pub use threads::Feed;
pub use threads::KernelSource;

/// The calling fiber's labels, or its request, have changed.
pub fn labels_changed(ruby: &Ruby) {
    flags::LABELS_USED.set(true);
    lifecycle::refresh_labels(ruby);
}

/// The program is about to handle `signal`, so no tick may come by it.
pub fn give_up_signal(ruby: &Ruby, signal: i32) {
    lifecycle::lock_in_this_process(ruby).give_up_signal(signal);
}

/// Whether a span that ended now on this thread could be recorded.
pub fn wants_spans() -> bool {
    capture::any_in_use() && SlotId::own().is_some_and(|slot| flags::TIMELINE.get() || slot.scope() != 0)
}

/// A span on the calling thread.
pub fn add_span(ruby: &Ruby, kind: &str, start_ns: u64, end_ns: u64, attributes: RHash) {
    let (attributes, tid) = (label_set(ruby, attributes), own_tid());
    let mut sampler = lifecycle::lock_in_this_process(ruby);
    let scope = SlotId::own().map_or(0, |slot| slot.scope());
    sampler.add_span(tid, scope, kind, start_ns..end_ns, &attributes);
}
