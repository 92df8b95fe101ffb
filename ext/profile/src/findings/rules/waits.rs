//! Waiting for something outside the process, or sleeping.

use crate::findings::case::Case;
use crate::findings::{Finding, Kind};
use crate::reading::Wait;

const TO_MOVE: &str = "Do less of this in a request, or move it to a background job.";
const TO_BATCH: &str = "Ask for many keys in one round trip, and look for slow commands or large values on the server.";

const WAITS: [(Wait, Kind, &str, &str); 12] = [
    (
        Wait::Http,
        Kind::Http,
        "waiting for an HTTP call",
        "Cache the answer or move the call to a background job, and give it a short timeout.",
    ),
    (Wait::Sleep, Kind::Sleep, "in sleep", "Remove the sleep, or retry later from a background job."),
    (Wait::Redis, Kind::IoWait, "waiting for Redis", TO_BATCH),
    (Wait::Memcached, Kind::IoWait, "waiting for Memcached", TO_BATCH),
    (
        Wait::Database,
        Kind::IoWait,
        "waiting for the database",
        "Make fewer queries here, and run EXPLAIN on the slowest.",
    ),
    (Wait::Subprocess, Kind::IoWait, "waiting for a subprocess", TO_MOVE),
    (Wait::Thread, Kind::IoWait, "waiting for another thread or fiber", "Profile the work that it waits for."),
    (Wait::Dns, Kind::IoWait, "waiting for DNS", "Keep connections open, or use a caching resolver on this machine."),
    (Wait::Socket, Kind::IoWait, "waiting for a socket", TO_MOVE),
    (Wait::File, Kind::IoWait, "waiting for a file", TO_MOVE),
    (Wait::Io, Kind::IoWait, "waiting for a socket, pipe or file", TO_MOVE),
    (Wait::Unknown, Kind::IoWait, "blocked", TO_MOVE),
];

pub fn find(case: &mut Case<'_>) -> Vec<Finding> {
    let mut findings = Vec::new();
    for (wait, kind, what, remedy) in WAITS {
        for group in case.notable_lines(|moment| !moment.is_explained && moment.wait() == Some(wait)) {
            let callee = matches!(wait, Wait::Io | Wait::Unknown).then(|| case.in_main_callee(&group)).flatten();
            let what = callee.map_or(what.into(), |callee| format!("{what} {callee}"));
            findings.push(case.finding_at(kind, &group, &what, remedy));
        }
    }
    findings
}
