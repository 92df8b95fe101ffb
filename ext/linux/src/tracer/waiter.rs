//! Waits for the next stop. Runs in the helper.
//!
//! Waking a CPU that has gone idle costs more than all the rest of a stop, so the helper first polls for a moment.
//! That is wasted when calls are slow or far apart, and harmful when the thread needs this very CPU, so after each
//! miss the helper sleeps through more stops before it polls again.

use std::time::Duration;

use crate::sys::clock;
use crate::sys::ptrace::{self, Waited};

const POLL_NS: u64 = 100_000;
const MOST_SKIPPED: u32 = 256;
const NAP: Duration = Duration::from_micros(200);
const LONGEST_DELAY_NS: u64 = 2_000_000_000;

/// Holds up the stop in hand until `is_ready`, and returns whether that came. It gives up when another thread stops,
/// because that may be the one that is waited for.
pub fn delay_until(is_ready: impl Fn() -> bool) -> bool {
    let deadline = clock::monotonic() + LONGEST_DELAY_NS;
    while !is_ready() {
        if ptrace::has_stop() || clock::monotonic() > deadline {
            return false;
        }
        std::thread::sleep(NAP);
    }
    true
}

#[derive(Default)]
pub struct Waiter {
    penalty: u32,
    to_skip: u32,
}

impl Waiter {
    pub fn wait(&mut self) -> Waited {
        if self.to_skip > 0 {
            self.to_skip -= 1;
            return ptrace::wait(true);
        }
        let (deadline, mut polls) = (clock::monotonic() + POLL_NS, 0);
        while clock::monotonic() < deadline {
            match ptrace::wait(false) {
                Waited::Nothing => polls += 1,
                found => {
                    // A stop that was there at once says nothing about polling.
                    self.penalty = if polls > 0 { self.penalty / 2 } else { self.penalty };
                    return found;
                }
            }
        }
        self.penalty = (4 * self.penalty + 1).min(MOST_SKIPPED);
        self.to_skip = self.penalty;
        // The doorbell may have rung meanwhile.
        Waited::Nothing
    }
}
