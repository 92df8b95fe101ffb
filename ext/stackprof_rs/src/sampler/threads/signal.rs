//! Which signal the threads' timers use.

use crate::platform::{clock, tick_signal};
use crate::sampler::capture;
use crate::sampler::capture::flags::{WAKEUP, WITHOUT_SIGNALS};

/// Time for the program to install its handler for a signal that was given up to it.
const HANDOVER_NS: u64 = 1_000_000_000;

#[derive(Default)]
pub struct SignalChoice {
    /// The user's choice, if any.
    preferred: Option<i32>,
    in_use: Option<i32>,
    /// A signal that the program is taking over, and until when it is left alone.
    given_up: Option<(i32, u64)>,
}

impl SignalChoice {
    pub fn in_use(&self) -> Option<i32> {
        self.in_use
    }

    pub fn prefer(&mut self, signal: Option<i32>) {
        self.preferred = signal;
    }

    /// Whether `choose` would change nothing, unless the host has taken the signal.
    pub fn is_settled(&self, allowed: bool) -> bool {
        allowed && self.in_use.is_some() && self.preferred.or(self.in_use) == self.in_use
    }

    /// Takes back a signal that the host has reset, or moves to another.
    pub fn choose(&mut self, allowed: bool) {
        let given_up = self.given_up.filter(|&(_, until)| clock::monotonic() < until).map(|(signal, _)| signal);
        let candidates = self.preferred.as_ref().map_or(&tick_signal::DEFAULT_CANDIDATES[..], std::slice::from_ref);
        let mut in_order =
            self.in_use.filter(|it| candidates.contains(it)).into_iter().chain(candidates.iter().copied());
        let claim = |&signal: &i32| Some(signal) != given_up && capture::claim(signal);
        self.in_use = if allowed { in_order.find(claim) } else { None };
        if self.in_use.is_none() != WITHOUT_SIGNALS.get() {
            WITHOUT_SIGNALS.set(self.in_use.is_none());
            WAKEUP.wake();
        }
    }

    /// Returns whether it was in use, so that the timers must move.
    pub fn give_up(&mut self, signal: i32) -> bool {
        let was_in_use = self.in_use.take_if(|in_use| *in_use == signal).is_some();
        if was_in_use {
            self.given_up = Some((signal, clock::monotonic() + HANDOVER_NS));
        }
        was_in_use
    }
}
