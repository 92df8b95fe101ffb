//! How long a call was runnable without a CPU.
//!
//! The kernel keeps that sum for each thread, but reading it costs more than a fast call may. So the worker takes the
//! first reading once a call is under way, and the stretch before that is estimated.

use crate::sampler::capture::Sums;
use crate::vm;

/// The kernel's sum at some moment of a call, and what the call had used by then.
#[derive(Clone, Copy)]
pub struct Baseline {
    pub run_delay_ns: u64,
    pub used: Sums,
}

/// What the clocks alone say. It misses C code that has let go of the GVL.
fn by_clocks(used: Sums) -> u64 {
    let unexplained_ns = used.wall_ns.saturating_sub(used.cpu_ns + used.blocked_ns + used.gvl_wait_ns);
    if vm::HAS_GVL_HOOKS { unexplained_ns } else { used.preempted_ns.min(unexplained_ns) }
}

/// `used` is of the whole call, while its thread was running it.
pub fn estimate(baseline: Option<Baseline>, run_delay_ns: Option<u64>, used: Sums) -> u64 {
    let Some((Baseline { run_delay_ns: before_ns, used: first }, after_ns)) = baseline.zip(run_delay_ns) else {
        return by_clocks(used);
    };
    let (later_ns, later_cpu_ns) = (after_ns.saturating_sub(before_ns), used.cpu_ns.saturating_sub(first.cpu_ns));
    let first_ns = if later_cpu_ns > first.cpu_ns {
        let at_same_rate_ns = (later_ns as f64 * first.cpu_ns as f64 / later_cpu_ns as f64) as u64;
        at_same_rate_ns.min(first.wall_ns.saturating_sub(first.cpu_ns))
    } else {
        by_clocks(first)
    };
    (first_ns + later_ns).min(used.wall_ns.saturating_sub(used.cpu_ns))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn used(wall_ns: u64, cpu_ns: u64, blocked_ns: u64) -> Sums {
        Sums { wall_ns, cpu_ns, blocked_ns, ..Sums::default() }
    }

    #[test]
    fn the_first_stretch_is_taken_to_be_like_the_rest_as_far_as_its_clocks_allow() {
        let estimate =
            |first| estimate(Some(Baseline { run_delay_ns: 1000, used: first }), Some(1270), used(400, 100, 300));
        assert_eq!([used(40, 10, 30), used(15, 10, 5)].map(estimate), [300, 275]);
    }
}
