//! Requests that may never finish are written as they stand, again and again, so that a kill leaves the evidence.
//!
//! Ruby's background thread does that each second. If it stops coming, some request has the GVL and will not let go,
//! which is when servers kill their workers. The sampler's worker then writes that request's samples by itself.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::{fs, io};

use magnus::Ruby;
use serde_json::{Map, Value, json};
use stackprof_profile::archive::write_capture;
use stackprof_profile::model::Profile;
use stackprof_profile::recorder::{ENDPOINT_LABEL, label_all};

use super::request::{Request, Stage};
use super::slow::{Progress, Slow};
use super::{events, open};
use crate::platform::clock;
use crate::sampler::{self, calls};

const SECOND: u64 = 1_000_000_000;
const TIMES_THE_THRESHOLD: u64 = 10;
const LONGEST_PATIENCE_NS: u64 = 10 * SECOND;
/// Writing costs more as a request goes on, so past a minute the pause grows with its age.
const PAUSES_NS: (u64, u64) = (3 * SECOND, 30 * SECOND);
const PAUSES_IN_AN_AGE: u64 = 20;
const LONGEST_SILENCE_NS: u64 = 2 * SECOND;
const STUCK_NOTE: &str = "This request had the GVL, which the profiler's own thread had not got for seconds. So it was \
    written without its queries, labels and request id.";

/// When Ruby last looked for requests that hang.
static RUBY_CAME_AT: AtomicU64 = AtomicU64::new(0);

#[derive(Clone, Copy)]
pub struct Hang {
    /// The age at which it is next written.
    due_ns: u64,
    was_written: bool,
    /// The request is being captured, so its objects must stay alive although its fiber may be collected.
    pub is_being_described: bool,
}

impl Hang {
    /// A threshold that a callable gives is known only once the app has run.
    pub fn after(threshold_ns: Option<u64>) -> Self {
        let patience = |ns: u64| ns.saturating_mul(TIMES_THE_THRESHOLD).min(LONGEST_PATIENCE_NS).max(ns);
        Self {
            due_ns: threshold_ns.map_or(LONGEST_PATIENCE_NS, patience),
            was_written: false,
            is_being_described: false,
        }
    }

    pub fn was_written(self) -> bool {
        self.was_written
    }
}

/// As `Folder.new_id` makes them.
pub fn new_capture_id() -> String {
    let (now, random) =
        (clock::unix(), fastrand::Rng::with_seed(clock::monotonic() ^ (u64::from(std::process::id()) << 32)).u32(..));
    format!("{}-{:06}-{random:08x}", clock::utc_stamp(now / SECOND as i64), now % SECOND as i64 / 1000)
}

fn age_ns(request: &Request, now: u64) -> u64 {
    now.saturating_sub(request.began.at)
}

fn is_due(request: &Request, now: u64) -> bool {
    let is_open = request.is_in_flight() && request.stage != Stage::Recorded && request.session.is_some();
    is_open && age_ns(request, now) >= request.hang.due_ns.max(request.threshold_ns)
}

/// Returns false past the limit on captures.
fn claim(request: &mut Request, now: u64) -> bool {
    let age_ns = age_ns(request, now);
    request.hang.due_ns = age_ns + (age_ns / PAUSES_IN_AN_AGE).clamp(PAUSES_NS.0, PAUSES_NS.1);
    request.hang.was_written = request.hang.was_written || request.tracker.may_capture(true, now);
    if request.hang.was_written {
        request.capture_id.get_or_insert_with(new_capture_id);
    }
    request.hang.was_written
}

fn due(now: u64) -> Vec<(u64, u64)> {
    open::lock().iter().filter(|(_, request)| is_due(request, now)).map(|(number, it)| (number, it.scope)).collect()
}

/// Begins the wait for Ruby's next visit. A session's first visit is a second after its start.
pub fn restart_silence() {
    RUBY_CAME_AT.store(clock::monotonic(), Relaxed);
}

/// Hands each that is due to `capture`, which may call Ruby.
pub fn capture_hanging<E>(ruby: &Ruby, capture: impl Fn(Slow) -> Result<(), E>) -> Result<(), E> {
    restart_silence();
    for (number, scope) in due(clock::monotonic()) {
        let captured = describe(ruby, number, scope).map_or(Ok(()), &capture);
        let mut open = open::lock();
        if let Some(request) = open.get(number) {
            request.hang.is_being_described = false;
            if !open.has_scope(scope) {
                open.remove(number);
            }
        }
        captured?;
    }
    Ok(())
}

fn describe(ruby: &Ruby, number: u64, scope: u64) -> Option<Slow> {
    let now = clock::monotonic();
    let (endpoint, counts) = {
        let mut open = open::lock();
        let request = open.get(number).filter(|request| is_due(request, now))?;
        claim(request, now).then_some(())?;
        request.hang.is_being_described = true;
        (request.present_endpoint(ruby), request.counts.growth(ruby))
    };
    let (used, call) = calls::request_so_far(ruby, scope, number, now)?;
    let mut open = open::lock();
    let request = open.get(number)?;
    let (wall_ns, cpu_ns) = (age_ns(request, now), Some(used.cpu_ns));
    let mut slow =
        Slow::of(ruby, request, Progress { call: Some(call), endpoint, wall_ns, cpu_ns, counts, is_slow: true });
    slow.spans.extend(request.buffers.spans.unended().iter().filter_map(|&it| events::unended_query(ruby, it, now)));
    Some(Slow { unfinished: Some(number), ..slow })
}

/// On the sampler's worker.
pub fn stand_in_for_ruby() {
    let now = clock::monotonic();
    if now.saturating_sub(RUBY_CAME_AT.load(Relaxed)) < LONGEST_SILENCE_NS {
        return;
    }
    for (number, scope) in sampler::holding_off_forks(|| due(now)) {
        if let Some(profile) = calls::gvl_holders_request_so_far(scope, number) {
            // Nothing can be logged without Ruby. If the request ever ends, its next write will say what is wrong.
            _ = write_alone(number, profile, now);
        }
    }
}

fn write_alone(number: u64, mut profile: Profile, now: u64) -> io::Result<()> {
    let claimed = sampler::holding_off_forks(|| {
        let mut open = open::lock();
        let request = open.get(number).filter(|request| is_due(request, now))?;
        claim(request, now).then_some(())?;
        profile.metadata = metadata_of(request);
        label_all(&mut profile, &vec![(ENDPOINT_LABEL.into(), request.known_endpoint())]);
        request.tracker.rules().map(|rules| (rules.folder.clone(), rules.max_bytes)).zip(request.capture_id.clone())
    });
    let Some(((folder, max_bytes), id)) = claimed else { return Ok(()) };
    profile.stats.notes.push(STUCK_NOTE.into());
    let bytes = write_capture(&profile, std::env::current_dir().ok().as_deref().and_then(|folder| folder.to_str()))?;
    if bytes.len() > max_bytes {
        return Ok(());
    }
    let draft = folder.join(format!(".stackprof_rs.{id}.tmp"));
    fs::create_dir_all(&folder)?;
    // The lock keeps this from replacing the capture of the whole request.
    let replace = || match open::lock().get(number) {
        Some(request) if request.stage != Stage::Recorded => fs::rename(&draft, folder.join(format!("{id}.pb.gz"))),
        _ => Ok(()),
    };
    let written = fs::write(&draft, bytes).and_then(|()| sampler::holding_off_forks(replace));
    _ = fs::remove_file(&draft);
    written
}

fn metadata_of(request: &Request) -> Map<String, Value> {
    let ([verb, path], name) = (request.address(), request.known_endpoint());
    let entries = [("name", json!(name)), ("method", json!(verb)), ("path", json!(path)), ("unfinished", json!(true))];
    let entries = entries.into_iter().chain([("queued_ns", json!(request.queued_ns))]);
    entries.filter(|(_, value)| !value.is_null()).map(|(key, value)| (key.into(), value)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_hangs_after_ten_thresholds_or_ten_seconds_but_never_before_its_threshold() {
        let thresholds = [Some(SECOND / 2), Some(2 * SECOND), Some(30 * SECOND), Some(u64::MAX), None];
        assert_eq!(thresholds.map(|ns| Hang::after(ns).due_ns / SECOND), [5, 10, 30, u64::MAX / SECOND, 10]);
    }
}
