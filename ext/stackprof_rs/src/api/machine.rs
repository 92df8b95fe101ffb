//! What this kernel and this Ruby allow, found by trying.

use magnus::{Error, IntoValue, RHash, Ruby};

use super::symbol_hash;
use crate::platform::{CpuTimer, TaskClock, clock};
use crate::{sampler, vm};

pub fn describe(ruby: &Ruby) -> Result<RHash, Error> {
    const A_LONG_TIME_NS: u64 = 10_000_000_000;
    let tid = sampler::own_tid();
    // Neither the timer nor the perf event is started.
    let timer_error = CpuTimer::new(tid, libc::SIGURG, A_LONG_TIME_NS).err().map(|error| error.to_string());
    let perf_error = TaskClock::open(tid, A_LONG_TIME_NS).err().map(|error| error.to_string());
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
