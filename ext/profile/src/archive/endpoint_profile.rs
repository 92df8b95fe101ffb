//! One endpoint's samples, added up from the newest window back for as long as that stays cheap.

use std::path::PathBuf;

use super::window::WindowFile;
use crate::model::Profile;
use crate::recorder::ENDPOINT_LABEL;
use crate::task;
use crate::transform::Sum;

/// Of the sum. The page that is made of it takes about three times as much again.
const MOST_BYTES: usize = 6 << 20;
/// Of the unpacked windows whose samples are read, which is what takes the time.
const MOST_READ_BYTES: usize = 10 << 20;
const CUT_NOTE: &str = "Older samples are left out, so that this page stays cheap for the app to serve. For all of \
    them, run `stackprof-rs view --label endpoint=NAME` on the folder `endpoints` beside the captures.";

/// `paths` has the newest first. `None` if no window knows the endpoint.
pub fn endpoint_profile(paths: &[PathBuf], endpoint: &str) -> Option<Profile> {
    let (mut sum, mut read_bytes, mut is_cut) = (Sum::default(), 0, false);
    let quoted = serde_json::to_string(endpoint).ok()?;
    let is_its_own = |labels: &[(String, String)]| labels.iter().any(|it| it.0 == ENDPOINT_LABEL && it.1 == endpoint);
    for path in paths {
        let Some(window) = task::releasing(|| WindowFile::open(path)) else { continue };
        // A long request has samples in windows before the one that counts it, and a short one may have none.
        if !window.outline().is_some_and(|it| it.has_text(endpoint) || it.metadata_json.contains(&quoted)) {
            continue;
        }
        is_cut = sum.heap_bytes() > MOST_BYTES || read_bytes > MOST_READ_BYTES;
        if is_cut {
            break;
        }
        read_bytes += window.unpacked_bytes();
        if let Some(profile) = task::releasing(|| window.profile()) {
            sum.add(&profile, is_its_own);
        }
    }
    let mut profile = sum.finish()?;
    profile.stats.notes.extend(is_cut.then(|| CUT_NOTE.into()));
    Some(profile)
}
