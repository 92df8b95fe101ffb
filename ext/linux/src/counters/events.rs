//! What can be counted, by name.

use perf_event_open_sys::bindings::*;

use crate::sys::{PerfEvent, Usage};

#[derive(Clone, Copy, Debug)]
pub(super) enum Source {
    Perf(PerfEvent),
    /// How long perf's events were counting.
    TimeEnabled,
    Usage(fn(&Usage) -> u64),
    Wall,
}

pub(super) const TASK_CLOCK: PerfEvent = event(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_TASK_CLOCK as u64, false);

const fn event(kind: u32, config: u64, in_kernel: bool) -> PerfEvent {
    PerfEvent { kind, config, in_kernel }
}

const fn hardware(config: u32) -> Source {
    Source::Perf(event(PERF_TYPE_HARDWARE, config as u64, false))
}

const fn cache(which: u32, operation: u32, result: u32) -> Source {
    Source::Perf(event(PERF_TYPE_HW_CACHE, (which | operation << 8 | result << 16) as u64, false))
}

const READ: u32 = PERF_COUNT_HW_CACHE_OP_READ;
const WRITE: u32 = PERF_COUNT_HW_CACHE_OP_WRITE;
const ACCESS: u32 = PERF_COUNT_HW_CACHE_RESULT_ACCESS;
const MISS: u32 = PERF_COUNT_HW_CACHE_RESULT_MISS;

/// Always counted. Without privilege, perf would miss faults in the kernel and every context switch.
pub(super) const STANDARD: [(&str, Source); 9] = [
    ("time_enabled_ns", Source::TimeEnabled),
    ("instruction_count", hardware(PERF_COUNT_HW_INSTRUCTIONS)),
    ("branch_misses", hardware(PERF_COUNT_HW_BRANCH_MISSES)),
    ("page_faults", Source::Usage(|usage| usage.minor_faults + usage.major_faults)),
    ("cycles", hardware(PERF_COUNT_HW_CPU_CYCLES)),
    ("cache_misses", hardware(PERF_COUNT_HW_CACHE_MISSES)),
    ("cpu_time_ns", Source::Usage(|usage| usage.cpu_ns)),
    ("wall_time_ns", Source::Wall),
    ("context_switches", Source::Usage(|usage| usage.voluntary_switches + usage.involuntary_switches)),
];

/// perf's names, in lower case with underscores.
pub(super) const OPTIONAL: [(&str, Source); 26] = [
    ("instructions", hardware(PERF_COUNT_HW_INSTRUCTIONS)),
    ("cpu_cycles", hardware(PERF_COUNT_HW_CPU_CYCLES)),
    ("branches", hardware(PERF_COUNT_HW_BRANCH_INSTRUCTIONS)),
    ("branch_instructions", hardware(PERF_COUNT_HW_BRANCH_INSTRUCTIONS)),
    ("cache_references", hardware(PERF_COUNT_HW_CACHE_REFERENCES)),
    ("bus_cycles", hardware(PERF_COUNT_HW_BUS_CYCLES)),
    ("ref_cycles", hardware(PERF_COUNT_HW_REF_CPU_CYCLES)),
    ("stalled_cycles_frontend", hardware(PERF_COUNT_HW_STALLED_CYCLES_FRONTEND)),
    ("stalled_cycles_backend", hardware(PERF_COUNT_HW_STALLED_CYCLES_BACKEND)),
    ("l1_dcache_loads", cache(PERF_COUNT_HW_CACHE_L1D, READ, ACCESS)),
    ("l1_dcache_load_misses", cache(PERF_COUNT_HW_CACHE_L1D, READ, MISS)),
    ("l1_dcache_stores", cache(PERF_COUNT_HW_CACHE_L1D, WRITE, ACCESS)),
    ("l1_icache_load_misses", cache(PERF_COUNT_HW_CACHE_L1I, READ, MISS)),
    ("llc_loads", cache(PERF_COUNT_HW_CACHE_LL, READ, ACCESS)),
    ("llc_load_misses", cache(PERF_COUNT_HW_CACHE_LL, READ, MISS)),
    ("llc_stores", cache(PERF_COUNT_HW_CACHE_LL, WRITE, ACCESS)),
    ("llc_store_misses", cache(PERF_COUNT_HW_CACHE_LL, WRITE, MISS)),
    ("dtlb_loads", cache(PERF_COUNT_HW_CACHE_DTLB, READ, ACCESS)),
    ("dtlb_load_misses", cache(PERF_COUNT_HW_CACHE_DTLB, READ, MISS)),
    ("itlb_load_misses", cache(PERF_COUNT_HW_CACHE_ITLB, READ, MISS)),
    ("task_clock", Source::Perf(TASK_CLOCK)),
    ("cpu_migrations", Source::Perf(event(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CPU_MIGRATIONS as u64, true))),
    ("minor_faults", Source::Usage(|usage| usage.minor_faults)),
    ("major_faults", Source::Usage(|usage| usage.major_faults)),
    ("voluntary_switches", Source::Usage(|usage| usage.voluntary_switches)),
    ("involuntary_switches", Source::Usage(|usage| usage.involuntary_switches)),
];

/// One of `OPTIONAL`, or a raw event of the CPU's, such as `r01c2`.
pub(super) fn find(name: &str) -> Option<Source> {
    let known = OPTIONAL.iter().find(|(known, _)| *known == name).map(|&(_, source)| source);
    known.or_else(|| raw(name).map(Source::Perf))
}

/// The CPU's events under perf's names for them, in lower case with underscores.
pub(crate) fn of_the_cpu() -> impl Iterator<Item = (&'static str, PerfEvent)> {
    STANDARD.into_iter().chain(OPTIONAL).filter_map(|(name, source)| match source {
        Source::Perf(event) if event.kind != PERF_TYPE_SOFTWARE && name != "instruction_count" => Some((name, event)),
        _ => None,
    })
}

/// Such as `r01c2`.
pub(crate) fn raw(name: &str) -> Option<PerfEvent> {
    Some(event(PERF_TYPE_RAW, u64::from_str_radix(name.strip_prefix('r')?, 16).ok()?, false))
}
