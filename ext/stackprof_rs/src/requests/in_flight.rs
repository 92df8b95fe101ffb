//! The requests and jobs that are being worked on. Needs no GVL.

use std::path::PathBuf;

use super::open;
use crate::platform::clock;
use crate::sampler;

pub struct InFlight {
    pub number: u64,
    pub name: String,
    /// The request's HTTP method and path.
    pub address: [Option<String>; 2],
    pub age_ns: u64,
    /// Where its middleware keeps captures, and the id of the one that it has there already.
    pub folder: Option<PathBuf>,
    pub capture_id: Option<String>,
}

pub fn in_flight() -> Vec<InFlight> {
    sampler::holding_off_forks(|| {
        let (open, now) = (open::lock(), clock::monotonic());
        let each = open.iter().filter(|(_, request)| request.is_in_flight()).map(|(number, request)| InFlight {
            number,
            name: request.known_endpoint(),
            address: request.address(),
            age_ns: now.saturating_sub(request.began.at),
            folder: request.tracker.rules().map(|rules| rules.folder.clone()),
            capture_id: request.capture_id.clone().filter(|_| request.hang.was_written()),
        });
        each.collect()
    })
}
