//! Which samples are of threads that had nothing to do. A server has many, and their wall time would drown the work.
//!
//! Findings, reports and the viewer all go by this rule. A blocked sample outside any request or job is idle if it
//!
//! - waits for another thread, whose work is in the profile too;
//! - is a library's wait, under none of the app's methods; or
//! - is the one wait in which its thread spent the whole profile, unless a method of the app is waiting for I/O there,
//!   or wakes from its `sleep` to work.

use foldhash::HashMap;

use super::{Reading, Wait, readings};
use crate::model::{Function, Metric, Profile, SampleKey, StackId, State, ThreadId};
use crate::recorder::ENDPOINT_LABEL;
use crate::task;

/// A thread that woke 20 times a second, only to sleep again, would use several times this share of a CPU.
const ASLEEP_ONE_IN: u128 = 20_000;
/// What a thread may use to start and to fall asleep.
const STARTING_NS: u128 = 500_000;

#[derive(Clone, Copy, Default)]
struct Life {
    wall: u128,
    cpu: u128,
    /// Without its waits for a turn, which say nothing of whether it had work to do.
    seen: u128,
    longest_wait: u128,
    is_parked: bool,
}

pub struct Idleness {
    readings: Vec<Reading>,
    lives: Vec<Life>,
    is_in_request: Vec<bool>,
}

impl Idleness {
    /// `None` for one thread alone, and without wall time.
    pub fn of(profile: &Profile) -> Option<Self> {
        let wall = profile.metric_index(Metric::WALL).filter(|_| profile.threads.len() > 1)?;
        let readings = readings(profile, Function::origin);
        let has_endpoint = |labels: &[(String, String)]| labels.iter().any(|(name, _)| name == ENDPOINT_LABEL);
        let is_in_request = profile.label_sets.iter().map(has_endpoint).collect();
        Some(Self { lives: lives(profile, wall, &readings), readings, is_in_request })
    }

    /// The same if a view should leave them out: when some samples are idle, but not all.
    pub fn to_leave_out(profile: &Profile) -> Option<Self> {
        let (idleness, wall) = (Self::of(profile)?, profile.metric_index(Metric::WALL)?);
        let has = |idle| profile.samples.iter().any(|it| it.values[wall] != 0 && idleness.is_idle(it.key) == idle);
        (has(true) && has(false)).then_some(idleness)
    }

    pub fn is_idle(&self, key: SampleKey) -> bool {
        if key.state != Some(State::Blocked) || self.is_in_request[key.labels.0 as usize] {
            return false;
        }
        let (reading, life) = (&self.readings[key.stack.0 as usize], &self.lives[key.thread as usize]);
        let is_a_librarys = reading.line.is_none() || (!reading.is_working && reading.callee.is_some());
        match reading.wait() {
            Some(Wait::Thread) => true,
            Some(Wait::Sleep) if reading.is_working => {
                is_a_librarys || (life.is_parked && life.cpu <= STARTING_NS + life.wall / ASLEEP_ONE_IN)
            }
            Some(Wait::Sleep | Wait::Socket | Wait::Io | Wait::Unknown) | None => {
                is_a_librarys || (life.is_parked && !reading.is_working)
            }
            Some(_) => reading.line.is_none(),
        }
    }

    /// A copy in which the idle samples weigh nothing.
    pub fn leave_out(&self, profile: &Profile) -> Profile {
        task::claim(profile.heap_bytes());
        let mut working = profile.clone();
        for (index, _) in profile.samples.iter().enumerate().filter(|(_, sample)| self.is_idle(sample.key)) {
            working.samples.values_mut(index).fill(0);
        }
        working
    }
}

/// A thread is parked if it was blocked in one place for nearly all of the profile, while some other was not.
fn lives(profile: &Profile, wall: usize, readings: &[Reading]) -> Vec<Life> {
    task::claim(size_of::<Life>() * profile.threads.len());
    let (mut lives, cpu) = (vec![Life::default(); profile.threads.len()], profile.metric_index(Metric::CPU));
    let mut waits = HashMap::<(ThreadId, StackId), u128>::default();
    for sample in profile.samples.iter() {
        let (key, size) = (sample.key, |metric: usize| u128::from(sample.values[metric].unsigned_abs()));
        let (life, is_blocked) = (&mut lives[key.thread as usize], key.state == Some(State::Blocked));
        life.wall += size(wall);
        life.cpu += cpu.map_or(0, size);
        if key.state == Some(State::GvlWait) || (is_blocked && readings[key.stack.0 as usize].wait().is_none()) {
            continue;
        }
        life.seen += size(wall);
        if is_blocked {
            task::claim(size_of::<(ThreadId, StackId, u128)>());
            let wait = waits.entry((key.thread, key.stack)).or_default();
            *wait += size(wall);
            life.longest_wait = life.longest_wait.max(*wait);
        }
    }
    let longest = lives.iter().map(|life| life.wall).max().unwrap_or(0);
    let is_parked = |life: &Life| life.wall >= longest / 5 * 4 && life.longest_wait >= life.seen / 20 * 19;
    if !lives.iter().all(is_parked) {
        lives.iter_mut().for_each(|life| life.is_parked = is_parked(life));
    }
    lives
}
