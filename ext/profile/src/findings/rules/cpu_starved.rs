//! Time that a thread could have run, but had no CPU.

use crate::findings::case::{Case, Starvation};
use crate::findings::{Finding, Kind};

const REMEDY: &str = "Run fewer processes on this machine, or give it more CPUs or a higher CPU limit.";

pub fn find(case: &mut Case<'_>) -> Vec<Finding> {
    let finding = |Starvation { ns, is_measured }| {
        let what = match is_measured {
            true => "ready to run but without a CPU: the machine or container is overloaded",
            false => "in running code but without a CPU: probably the machine or container is overloaded",
        };
        case.finding(Kind::CpuStarved, ns, what, REMEDY)
    };
    case.starvation.map(finding).into_iter().collect()
}
