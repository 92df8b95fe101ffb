//! What the sampler calls in the code that is built on it, never with its lock held. None of these calls a Ruby method.

use std::sync::OnceLock;

use magnus::Ruby;

/// Tells the sampler the endpoints of the requests that are open.
pub static NAME_OPEN_REQUESTS: OnceLock<fn(&Ruby)> = OnceLock::new();
/// On the worker, without the GVL.
pub static ABOUT_EVERY_SECOND: OnceLock<fn()> = OnceLock::new();
/// From the postponed job, which is the first thing that a forked child runs.
pub static AT_SAFE_POINT: OnceLock<fn()> = OnceLock::new();
/// After the last `at_exit` block. May come twice.
pub static AT_EXIT: OnceLock<fn()> = OnceLock::new();

pub fn run(callback: &OnceLock<fn()>) {
    if let Some(callback) = callback.get() {
        callback();
    }
}
