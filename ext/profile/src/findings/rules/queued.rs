//! Time before the server took the request. It is no part of the profile's own.

use crate::findings::case::Case;
use crate::findings::{Finding, Kind, queued_ns};

const REMEDY: &str = "Every thread was busy, so speed up the endpoints that take the most time, or add workers.";

pub fn find(case: &mut Case<'_>) -> Vec<Finding> {
    let finding = |ns: u64| Finding {
        share: ns as f64 / (ns as f64 + case.total_ns as f64),
        ..case.finding(Kind::Queued, ns, "in the queue before the server took the request", REMEDY)
    };
    queued_ns(case.profile).filter(|&ns| case.is_notable(ns)).map(finding).into_iter().collect()
}
