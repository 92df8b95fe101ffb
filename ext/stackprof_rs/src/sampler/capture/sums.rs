//! A thread's running sums of time. They come from clocks, so they are exact at any sampling rate.

use super::absence::SHORTEST_WAIT_NS;
use super::slots::SlotId;

/// The sums at one moment, or what they grew by.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Sums {
    pub wall_ns: u64,
    pub cpu_ns: u64,
    pub gc_ns: u64,
    pub blocked_ns: u64,
    pub gvl_wait_ns: u64,
    pub preempted_ns: u64,
}

impl Sums {
    /// Under the sampler's lock. The CPU clock is a system call, and a thread whose clock was read too lately for it
    /// to have slept since has been running.
    pub fn read(slot: SlotId, now: u64) -> Self {
        if now.saturating_sub(slot.cpu_read_at.get()) >= SHORTEST_WAIT_NS {
            slot.cpu_read_ns.set(slot.cpu_ns().unwrap_or(slot.cpu_at_end_ns.get()));
            slot.cpu_read_at.set(now);
        }
        Self {
            wall_ns: now,
            cpu_ns: slot.cpu_read_ns.get() + now.saturating_sub(slot.cpu_read_at.get()),
            gc_ns: slot.gc_ns.get(),
            blocked_ns: slot.blocked_ns.get(),
            gvl_wait_ns: slot.gvl_wait_ns.get(),
            preempted_ns: slot.preempted_ns.get(),
        }
    }

    fn combine(self, other: Self, combine: impl Fn(u64, u64) -> u64) -> Self {
        Self {
            wall_ns: combine(self.wall_ns, other.wall_ns),
            cpu_ns: combine(self.cpu_ns, other.cpu_ns),
            gc_ns: combine(self.gc_ns, other.gc_ns),
            blocked_ns: combine(self.blocked_ns, other.blocked_ns),
            gvl_wait_ns: combine(self.gvl_wait_ns, other.gvl_wait_ns),
            preempted_ns: combine(self.preempted_ns, other.preempted_ns),
        }
    }

    pub fn since(self, earlier: Self) -> Self {
        self.combine(earlier, u64::saturating_sub)
    }

    pub fn plus(self, more: Self) -> Self {
        self.combine(more, u64::saturating_add)
    }
}
