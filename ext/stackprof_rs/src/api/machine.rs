//! What this kernel and this Ruby allow, found by trying.

use magnus::{Error, IntoValue, RHash, Ruby};

use super::symbol_hash;
use crate::platform::{CpuTimer, clock};
use crate::vm;

pub fn describe(ruby: &Ruby) -> Result<RHash, Error> {
    let (timer_error, perf_error) = try_timers();
    let facts = [
        ("tick_hz", (1_000_000_000 / clock::tick_length()).into_value_with(ruby)),
        ("timer_error", timer_error.into_value_with(ruby)),
        ("perf_error", perf_error.into_value_with(ruby)),
        ("kernel_time", CpuTimer::sees_kernel_time().into_value_with(ruby)),
        ("gvl_hooks", vm::HAS_GVL_HOOKS.into_value_with(ruby)),
        ("gc_hooks", vm::HAS_HARMLESS_GC_HOOKS.into_value_with(ruby)),
        ("has_early_yjit", vm::has_early_yjit().into_value_with(ruby)),
        ("shares_native_threads", vm::shares_native_threads().into_value_with(ruby)),
    ];
    symbol_hash(ruby, facts)
}

/// Why a CPU timer and a perf event cannot be made. Neither is started.
#[cfg(feature = "linux")]
fn try_timers() -> (Option<String>, Option<String>) {
    const A_LONG_TIME_NS: u64 = 10_000_000_000;
    let tid = crate::sampler::own_tid();
    let timer_error = CpuTimer::new(tid, libc::SIGURG, A_LONG_TIME_NS).err().map(|error| error.to_string());
    (timer_error, crate::platform::TaskClock::open(tid, A_LONG_TIME_NS).err().map(|error| error.to_string()))
}

/// The portable build needs neither.
#[cfg(not(feature = "linux"))]
fn try_timers() -> (Option<String>, Option<String>) {
    (None, None)
}
