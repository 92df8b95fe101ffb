//! A fiber's share of its thread's clocks. While other fibers run, this one counts as blocked.

use crate::sampler::capture::Sums;

/// A fiber's running sums at one moment, or what they grew by.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Reading {
    /// While its thread was running it.
    pub on_thread: Sums,
    pub away_ns: u64,
}

impl Reading {
    pub fn since(self, earlier: Self) -> Self {
        Self {
            on_thread: self.on_thread.since(earlier.on_thread),
            away_ns: self.away_ns.saturating_sub(earlier.away_ns),
        }
    }

    /// As the fiber sees them.
    pub fn sums(self) -> Sums {
        self.on_thread.plus(Sums { wall_ns: self.away_ns, blocked_ns: self.away_ns, ..Sums::default() })
    }
}

/// Each method takes the thread's sums at the present moment.
#[derive(Default)]
pub struct FiberClocks {
    /// The thread's sums when it went on to another fiber.
    left: Option<Sums>,
    /// What the thread used in the absences that are over.
    elsewhere: Sums,
}

impl FiberClocks {
    pub fn leave(&mut self, thread: Sums) {
        self.left = Some(thread);
    }

    /// Returns how long the fiber was away, if it was.
    pub fn come_back(&mut self, thread: Sums) -> Option<u64> {
        let away = thread.since(self.left.take()?);
        self.elsewhere = self.elsewhere.plus(away);
        Some(away.wall_ns)
    }

    pub fn read(&self, thread: Sums) -> Reading {
        let settled = self.read_without_absence(thread);
        Reading { away_ns: thread.wall_ns.saturating_sub(settled.on_thread.wall_ns), ..settled }
    }

    /// Leaves out an absence that is still going on, whose sample has yet to come.
    pub fn read_without_absence(&self, thread: Sums) -> Reading {
        Reading { on_thread: self.left.unwrap_or(thread).since(self.elsewhere), away_ns: self.elsewhere.wall_ns }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn thread(wall_ns: u64, cpu_ns: u64, blocked_ns: u64) -> Sums {
        Sums { wall_ns, cpu_ns, blocked_ns, ..Sums::default() }
    }

    #[test]
    fn other_fibers_work_counts_as_blocking() {
        let mut clocks = FiberClocks::default();
        let start = clocks.read(thread(100, 10, 5));
        clocks.leave(thread(110, 17, 8));
        assert_eq!(clocks.come_back(thread(150, 47, 18)), Some(40));
        let used = clocks.read(thread(155, 52, 18)).since(start);
        assert_eq!((used.sums(), used.on_thread), (thread(55, 12, 43), thread(15, 12, 3)));
    }

    #[test]
    fn a_fiber_can_be_read_while_it_is_away() {
        let mut clocks = FiberClocks::default();
        clocks.leave(thread(10, 10, 0));
        assert_eq!(clocks.read(thread(30, 25, 5)).sums(), thread(30, 10, 20));
        assert_eq!(clocks.read_without_absence(thread(30, 25, 5)).sums(), thread(10, 10, 0));
    }

    #[test]
    fn a_fiber_that_never_left_was_never_away() {
        assert_eq!(FiberClocks::default().come_back(thread(1, 1, 0)), None);
    }
}
