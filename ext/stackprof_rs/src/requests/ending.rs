//! What happens when the app has answered a request, and when the request ends.

use std::sync::Arc;

use magnus::{Fixnum, RString, Ruby, Symbol, Value};
use stackprof_profile::archive::{Outcome, Used};
use stackprof_profile::findings::FEWEST_REPEATS_IN_A_SMALL_DATABASE;

use super::env;
use super::open::{self, Open};
use super::request::Stage;
use super::slow::{Progress, Slow};
use super::tracker::Tracker;
use crate::platform::{self, clock};
use crate::sampler::calls::{self, Named, Sums};
use crate::vm::around::{MayCall, Unfinished};
use crate::vm::{self, Object, plain};

/// Rack 2 allows a String.
fn status_of(status: Value) -> Option<i64> {
    let parse = |text| vm::with_bytes(text, |bytes| std::str::from_utf8(bytes).ok()?.trim().parse().ok());
    Fixnum::from_value(status).map(Fixnum::to_i64).or_else(|| RString::from_value(status).and_then(parse))
}

/// The app has returned a status, or raised an error, or neither. `text_of` asks Ruby for an odd name as a String.
pub fn answer(
    ruby: &Ruby,
    number: u64,
    (status, error): (Option<Value>, Option<Value>),
    text_of: impl FnOnce(Value) -> Result<Option<Value>, Unfinished>,
) -> Result<bool, Unfinished> {
    let mut open = open::lock();
    let Some(request) = open.get(number) else { return Ok(false) };
    if request.stage != Stage::Running {
        return Ok(true);
    }
    let mut chosen = request.env(ruby).and_then(|env| env::chosen_endpoint(ruby, env));
    if let Some(odd) = chosen.filter(|&it| RString::from_value(it).is_none() && Symbol::from_value(it).is_none()) {
        drop(open);
        chosen = text_of(odd)?;
        open = open::lock();
    }
    let Some(request) = open.get(number) else { return Ok(false) };
    request.status = status.and_then(status_of);
    // Rails turns an exception into an error page, and leaves it in the env.
    let shown = || env::get(ruby, request.env(ruby).filter(|_| request.status >= Some(400))?, &env::RAILS_EXCEPTION);
    if let Some(error) = error.or_else(shown) {
        request.held.error = Object::of(plain::class_of(error));
    }
    if request.endpoint.is_none() {
        request.settle_endpoint(ruby, chosen);
    }
    request.stage = Stage::Answered(clock::monotonic());
    Ok(true)
}

/// From any thread; only the first call counts. `capture` is called for a request that was slow or asked for.
pub fn finish(
    ruby: &Ruby,
    number: u64,
    may_call: MayCall,
    capture: impl FnOnce(Slow) -> Result<(), magnus::Error>,
) -> Result<(), Unfinished> {
    let slow = platform::unseen(|| record(ruby, number, may_call))?;
    let captured = slow.map_or(Ok(()), capture);
    let mut open = open::lock();
    if open.get(number).is_some_and(|request| request.readers == 0) {
        forget(&mut open, number);
    }
    Ok(captured?)
}

fn forget(open: &mut Open, number: u64) {
    // It may have had samples since it was recorded.
    if let Some(request) = open.get(number).filter(|request| request.outlives_record) {
        if let Some(endpoint) = &request.endpoint {
            calls::name_request(Named { scope: request.scope, number, endpoint });
        }
    }
    open.remove(number);
}

fn record(ruby: &Ruby, number: u64, may_call: MayCall) -> Result<Option<Slow>, Unfinished> {
    let (mut open, now) = (open::lock(), clock::monotonic());
    let Some(request) = open.get(number).filter(|request| request.stage != Stage::Recorded) else { return Ok(None) };
    let wall_ns = now.saturating_sub(request.began.at);
    let is_slow = wall_ns + request.queued_ns.unwrap_or(0) > request.threshold_ns;
    let may_hold_n_plus_one = request.session.as_ref().is_some_and(|session| session.is_in_development)
        && request.buffers.spans.has_site_with(FEWEST_REPEATS_IN_A_SMALL_DATABASE as usize);
    let was_written = request.hang.was_written();
    let is_wanted = is_slow || request.is_asked_for || may_hold_n_plus_one || was_written;
    if is_wanted && may_call == MayCall::No {
        return Err(Unfinished::NeedsRuby);
    }
    (request.stage, request.outlives_record) = (Stage::Recorded, request.readers > 0);
    let with_profile = request.is_asked_for
        || (is_slow && was_written)
        || if is_slow { request.tracker.may_capture(wall_ns > request.threshold_ns, now) } else { may_hold_n_plus_one };
    let (endpoint, scope, began) = (request.present_endpoint(ruby), request.scope, request.began);
    // The middleware may have been stopped and started again meanwhile.
    let session = request.session.take().map(|own| request.tracker.session().unwrap_or(own));
    let counts_now = is_wanted.then(|| request.counts.growth(ruby));
    let (queries, queued_ns) = (request.queries(session.as_ref()), request.queued_ns);
    drop(open);

    let named = Named { scope, number, endpoint: &endpoint };
    let Some((used, call)) = calls::leave_request(ruby, named, began, now, with_profile) else {
        return Ok(None);
    };
    if let Some(session) = session {
        session.endpoints.count(&endpoint, Outcome { wall_ns, used: used.map(used_of), queries, queued_ns, is_slow });
    }
    let Some(counts) = counts_now else { return Ok(None) };
    let progress = Progress { call, endpoint, wall_ns, cpu_ns: used.map(|used| used.cpu_ns), counts, is_slow };
    Ok(open::lock().get(number).map(|request| Slow::of(ruby, request, progress)))
}

pub(super) fn used_of(sums: Sums) -> Used {
    Used { cpu_ns: sums.cpu_ns, gc_ns: sums.gc_ns, gvl_wait_ns: vm::HAS_GVL_HOOKS.then_some(sums.gvl_wait_ns) }
}

/// Someone has stopped reading its body.
pub fn leave_stream(number: u64) {
    let mut open = open::lock();
    let Some(request) = open.get(number) else { return };
    request.readers = request.readers.saturating_sub(1);
    if request.readers == 0 && request.stage == Stage::Recorded {
        forget(&mut open, number);
    }
}

/// Forgets a request, which is then neither counted nor captured.
pub fn abandon(ruby: &Ruby, number: u64) {
    abandon_in(ruby, &mut open::lock(), number);
}

pub(super) fn abandon_in(ruby: &Ruby, open: &mut Open, number: u64) {
    if let Some(request) = open.get(number) {
        calls::abandon_request(ruby, request.scope, number);
        open.remove(number);
    }
}

/// Only if this tracker began it for this env: otherwise it is a request around that one.
pub fn abandon_current(ruby: &Ruby, tracker: &Arc<Tracker>, env: Value) {
    if open::with_current(ruby, |it| Arc::ptr_eq(&it.tracker, tracker) && it.held.env == Object::of(env)) == Some(true)
    {
        abandon(ruby, open::current_number(ruby));
    }
}

/// The requests whose bodies have been open for so long.
pub fn overdue(longest_ns: u64) -> Vec<u64> {
    let (open, now) = (open::lock(), clock::monotonic());
    let is_overdue = |stage| matches!(stage, Stage::Answered(at) if now.saturating_sub(at) > longest_ns);
    open.iter().filter(|(_, request)| is_overdue(request.stage)).map(|(number, _)| number).collect()
}

/// For a body that is still open. If it was never read, the server has dropped it.
pub fn cut_short(
    ruby: &Ruby,
    number: u64,
    capture: impl FnOnce(Slow) -> Result<(), magnus::Error>,
) -> Result<(), Unfinished> {
    if open::lock().get(number).is_some_and(|request| request.was_read) {
        return finish(ruby, number, MayCall::Yes, capture);
    }
    abandon(ruby, number);
    Ok(())
}
