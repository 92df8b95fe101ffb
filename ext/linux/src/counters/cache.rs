//! Open events, kept for their thread's next measurement: opening them costs twenty times as much as reading them.
//!
//! The lock is only ever tried, because a forked child may inherit it held.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use super::Meter;
use crate::sys::{Scope, own_work};

/// Each holds some of the host's descriptors.
const MOST_KEPT: usize = 16;

/// Least recently used first.
static KEPT: Mutex<Vec<Arc<Meter>>> = Mutex::new(Vec::new());

/// A native thread. Unlike its id, this is never reused.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Owner {
    pid: u32,
    serial: u64,
}

struct Serial(u64);

impl Drop for Serial {
    fn drop(&mut self) {
        own_work::unseen(|| forget(|meter| meter.owner.serial == self.0));
    }
}

impl Owner {
    pub(super) fn current() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(1);
        thread_local!(static SERIAL: Serial = Serial(NEXT.fetch_add(1, Relaxed)));
        Self { pid: std::process::id(), serial: SERIAL.try_with(|serial| serial.0).unwrap_or(0) }
    }
}

pub(super) fn forget(unwanted: impl Fn(&Meter) -> bool) {
    if let Ok(mut kept) = KEPT.try_lock() {
        kept.retain(|meter| !unwanted(meter));
    }
}

pub(super) fn meter(extra: &[String]) -> Arc<Meter> {
    let owner = Owner::current();
    let open = || Arc::new(Meter::open(extra, Scope::Thread));
    let Ok(mut kept) = KEPT.try_lock() else { return open() };
    kept.retain(|meter| meter.owner.pid == owner.pid);
    let found = kept.iter().rposition(|meter| meter.owner == owner && meter.extra == extra);
    let meter = found.map(|index| kept.remove(index)).unwrap_or_else(|| {
        // Idle events would still take turns on the PMU with the new ones.
        kept.retain(|meter| meter.owner != owner || Arc::strong_count(meter) > 1);
        open()
    });
    if kept.len() == MOST_KEPT {
        kept.remove(0);
    }
    if meter.is_worth_keeping() {
        kept.push(Arc::clone(&meter));
    }
    meter
}
