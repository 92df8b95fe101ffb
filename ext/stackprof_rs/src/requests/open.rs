//! The open requests, by number. A fiber knows its request by that number alone, so a stale one finds nothing.
//!
//! Locking: a collection takes this lock, so its holder may not allocate a Ruby object. It comes before the sampler's.
//! Without the GVL it may be taken only inside `sampler::holding_off_forks`.

use std::sync::{Arc, LazyLock, Mutex, MutexGuard, Once, PoisonError};

use foldhash::HashMap;
use magnus::Ruby;

use super::request::{Buffers, Request, Stage};
use super::watched::Watched;
use super::{env, events};
use crate::sampler::{self, callbacks, calls};
use crate::vm;
use crate::vm::gc::{Collector, Marker};

const MOST_SPARE_BUFFERS: usize = 64;

static OPEN: LazyLock<Mutex<Open>> = LazyLock::new(Mutex::default);

#[derive(Default)]
pub struct Open {
    requests: HashMap<u64, Request>,
    /// By scope: the request that last began on that fiber.
    latest: HashMap<u64, u64>,
    last_number: u64,
    spare: Vec<Buffers>,
    /// By scope.
    watched: HashMap<u64, Watched>,
    forks: u64,
}

/// A forked child has none of its parent's requests.
pub fn lock() -> MutexGuard<'static, Open> {
    let mut open = OPEN.lock().unwrap_or_else(PoisonError::into_inner);
    if std::mem::replace(&mut open.forks, sampler::fork_count()) != open.forks {
        open.requests.clear();
    }
    open
}

impl Open {
    pub fn get(&mut self, number: u64) -> Option<&mut Request> {
        self.requests.get_mut(&number)
    }

    pub fn iter(&self) -> impl Iterator<Item = (u64, &Request)> {
        self.requests.iter().map(|(&number, request)| (number, request))
    }

    /// A number and buffers for a new request, and the number of the one before it on that fiber.
    pub fn prepare(&mut self, scope: u64) -> (u64, Buffers, Option<u64>) {
        self.last_number += 1;
        (self.last_number, self.spare.pop().unwrap_or_default(), self.latest.insert(scope, self.last_number))
    }

    /// False once the fiber has been collected.
    pub fn has_scope(&self, scope: u64) -> bool {
        self.latest.contains_key(&scope)
    }

    pub fn watched(&mut self) -> &mut HashMap<u64, Watched> {
        &mut self.watched
    }

    pub fn insert(&mut self, number: u64, request: Request) {
        self.requests.insert(number, request);
    }

    pub fn remove(&mut self, number: u64) {
        let buffers = self.requests.remove(&number).map(|request| request.buffers);
        if let Some(mut buffers) = buffers.filter(|_| self.spare.len() < MOST_SPARE_BUFFERS) {
            buffers.clear();
            self.spare.push(buffers);
        }
    }
}

impl Marker for Open {
    fn mark(collector: &Collector) {
        let open = lock();
        open.requests.values().for_each(|request| request.pin(collector));
        open.watched.values().for_each(|watched| watched.spans.pin(collector));
    }
}

pub fn install(ruby: &Ruby) {
    static INSTALLED: Once = Once::new();
    if !INSTALLED.is_completed() {
        env::prepare(ruby);
        events::prepare(ruby);
        vm::gc::install_marker::<Open>(ruby);
        sampler::follow_forks();
        callbacks::NAME_OPEN_REQUESTS.get_or_init(|| name_all);
        callbacks::ABOUT_EVERY_SECOND.get_or_init(|| super::hanging::stand_in_for_ruby);
        INSTALLED.call_once(|| ());
    }
}

fn name_all(ruby: &Ruby) {
    for (number, request) in lock().iter() {
        calls::name_request(calls::Named { scope: request.scope, number, endpoint: &request.present_endpoint(ruby) });
    }
}

pub fn current_number(ruby: &Ruby) -> u64 {
    vm::thread::request(ruby, vm::thread::current(ruby))
}

/// Runs `work` on the running fiber's request. It may not allocate a Ruby object.
#[inline]
pub fn with_current<T>(ruby: &Ruby, work: impl FnOnce(&mut Request) -> T) -> Option<T> {
    let number = Some(current_number(ruby)).filter(|&number| number != 0)?;
    lock().get(number).map(work)
}

pub fn is_in_request(ruby: &Ruby) -> bool {
    with_current(ruby, |_| ()).is_some()
}

pub fn current_endpoint(ruby: &Ruby) -> Option<Arc<str>> {
    with_current(ruby, |request| request.present_endpoint(ruby))
}

/// For a threshold that is known only once the app has run.
pub fn set_threshold(number: u64, threshold_ns: u64) {
    if let Some(request) = lock().get(number) {
        request.threshold_ns = threshold_ns;
        request.tracker.learn_threshold(threshold_ns);
    }
}

/// Has a request captured however fast it is. Gives the capture's id, or `None` if the request is no longer open.
pub fn keep(number: u64) -> Option<String> {
    lock().get(number).map(|request| {
        request.is_asked_for = true;
        request.capture_id.get_or_insert_with(super::hanging::new_capture_id).clone()
    })
}

pub fn is_unrecorded(number: u64) -> bool {
    lock().get(number).is_some_and(|request| request.stage != Stage::Recorded)
}

/// For a fiber that has been collected. Runs inside that collection, so perhaps while a request is being captured.
pub fn forget_scope(scope: u64) {
    let mut open = lock();
    open.watched.remove(&scope);
    if open.latest.remove(&scope).is_some() {
        open.requests.retain(|_, it| it.scope != scope || it.stage == Stage::Recorded || it.hang.is_being_described);
    }
}
