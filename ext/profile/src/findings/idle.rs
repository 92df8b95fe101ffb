//! Leaves out the waits of threads that had nothing to do. A server has many, and their time would drown the work.

use foldhash::HashMap;

use super::moments::Moment;
use crate::model::{Profile, StackId, State, ThreadId};
use crate::reading::Wait;
use crate::recorder::ENDPOINT_LABEL;

/// By thread: whether it was blocked in one place for nearly all of the profile, while some other was not.
fn parked_threads(profile: &Profile, moments: &[Moment]) -> Vec<bool> {
    let (mut lives, mut longest_waits) = (vec![0; profile.threads.len()], vec![0; profile.threads.len()]);
    let mut seen = lives.clone();
    let mut waits = HashMap::<(ThreadId, StackId), u64>::default();
    for moment in moments {
        let thread = moment.key.thread as usize;
        lives[thread] += moment.ns;
        // Waiting for its turn says nothing of whether it had work to do.
        if moment.state == State::GvlWait || (moment.state == State::Blocked && moment.wait().is_none()) {
            continue;
        }
        seen[thread] += moment.ns;
        if moment.state == State::Blocked {
            let wait_ns = waits.entry((moment.key.thread, moment.key.stack)).or_default();
            *wait_ns += moment.ns;
            longest_waits[thread] = longest_waits[thread].max(*wait_ns);
        }
    }
    let longest_life = lives.iter().copied().max().unwrap_or(0);
    let is_parked =
        |thread: usize| lives[thread] >= longest_life / 5 * 4 && longest_waits[thread] >= seen[thread] / 20 * 19;
    let parked: Vec<bool> = (0..lives.len()).map(is_parked).collect();
    let any_works = parked.contains(&false);
    parked.into_iter().map(|is_parked| is_parked && any_works).collect()
}

pub fn leave_out(profile: &Profile, moments: &mut Vec<Moment>) {
    if profile.threads.len() < 2 {
        return;
    }
    let is_parked = parked_threads(profile, moments);
    let has_endpoint = |labels: &[(String, String)]| labels.iter().any(|(name, _)| name == ENDPOINT_LABEL);
    let is_in_request: Vec<bool> = profile.label_sets.iter().map(has_endpoint).collect();
    let is_idle = |moment: &Moment| {
        let reading = &moment.reading;
        let is_a_librarys = reading.line.is_none() || (!reading.is_working && reading.callee.is_some());
        match moment.wait() {
            _ if moment.state != State::Blocked || is_in_request[moment.key.labels.0 as usize] => false,
            // What the other thread does meanwhile is in the profile too.
            Some(Wait::Thread) => true,
            Some(Wait::Sleep | Wait::Socket | Wait::Io | Wait::Unknown) | None => {
                is_a_librarys || is_parked[moment.key.thread as usize]
            }
            Some(_) => reading.line.is_none(),
        }
    };
    moments.retain(|moment| !is_idle(moment));
}
