//! `Native::Tracker`, through which a middleware runs its requests and jobs.

use std::sync::Arc;

use magnus::typed_data::Obj;
use magnus::value::LazyId;
use magnus::{
    Error, Integer, IntoValue, RArray, RHash, RModule, RString, Ruby, TypedData, Value, function, method, prelude::*,
};

use super::endpoints::NativeEndpoints;
use super::slow_request::{OWNER, capture};
use super::{calls, field, in_sampler, response, symbol_hash};
use crate::platform::unseen;
use crate::requests::{self, Outer, Rules, Session, Start, Subject, Tracker, Way};
use crate::vm::around::{self, Around, MayCall, Outcome, Unfinished};
use crate::vm::stack::{self, Room};
use crate::vm::{self, Object, plain};

#[magnus::wrap(class = "StackprofRs::Native::Tracker", free_immediately)]
struct NativeTracker(Arc<Tracker>);

pub fn define(ruby: &Ruby, native: RModule) -> Result<(), Error> {
    let class = native.define_class("Tracker", ruby.class_object())?;
    // Looked up now, because `Native` is about to become a private constant.
    NativeTracker::class(ruby);
    class.define_singleton_method("new", function!(NativeTracker::new, 2))?;
    class.define_singleton_method("labelling", function!(NativeTracker::labelling, 0))?;
    class.define_singleton_method("wrap_in", function!(response::set_wrappers, 2))?;
    class.define_method("start", method!(NativeTracker::start, 1))?;
    class.define_method("stop", method!(|this: &NativeTracker| this.0.set_session(None), 0))?;
    class.define_method("started?", method!(|this: &NativeTracker| this.0.session().is_some(), 0))?;
    class.define_method("abandon", method!(NativeTracker::abandon, 1))?;
    native.define_singleton_method("asks_for_profile?", function!(requests::asks_for_profile, 1))?;
    native.define_singleton_method("set_threshold", function!(requests::set_threshold, 2))?;
    native.define_singleton_method("keep", function!(requests::keep, 1))?;
    native.define_singleton_method("split", function!(split, 1))?;
    native.define_singleton_method("cut_streams", function!(cut_streams, 1))?;
    native.define_singleton_method("capture_hanging", function!(capture_hanging, 0))?;
    native.define_singleton_method("unrecorded?", function!(requests::is_unrecorded, 1))?;
    let singleton = native.singleton_class()?.as_value();
    vm::ractor_safe(ruby, || {
        around::define::<Serving>(class.as_value(), c"serve");
        around::define::<Following>(class.as_value(), c"follow");
        around::define::<Reading>(singleton, c"within_request");
        around::define::<Closing>(singleton, c"ending_request");
        native.define_singleton_method(
            "in_request?",
            function!(|ruby: &Ruby| stack::has(ruby, Room::ForHook) && requests::is_in_request(ruby), 0),
        )?;
        native.define_singleton_method("endpoint", function!(endpoint, 0))
    })
}

fn endpoint(ruby: &Ruby) -> Option<String> {
    stack::has(ruby, Room::ForCall).then(|| requests::current_endpoint(ruby)).flatten().map(|name| name.to_string())
}

/// Nil if the request is no longer open.
fn split(ruby: &Ruby, number: u64) -> Result<Option<RHash>, Error> {
    in_sampler(ruby, || requests::split(ruby, number))?.map(|split| symbol_hash(ruby, split)).transpose()
}

/// Interrupts must be deferred.
fn cut_streams(ruby: &Ruby, longest_ns: u64) -> Result<(), Error> {
    for number in in_sampler(ruby, || requests::overdue(longest_ns))? {
        if let Err(Unfinished::Raised(error)) = requests::cut_short(ruby, number, |slow| capture(ruby, slow, true)) {
            return Err(error);
        }
    }
    Ok(())
}

/// Interrupts must be deferred.
fn capture_hanging(ruby: &Ruby) -> Result<(), Error> {
    in_sampler(ruby, || requests::capture_hanging(ruby, |slow| capture(ruby, slow, false)))?
}

impl NativeTracker {
    fn new(ruby: &Ruby, owner: Value, rules: RHash) -> Result<Obj<Self>, Error> {
        requests::install(ruby);
        let bytes = |text: RString| vm::with_bytes(text, <[u8]>::to_vec);
        let ignored = field::<RArray>(ruby, rules, "ignored_paths")?.into_iter().filter_map(RString::from_value);
        let rules = Rules {
            threshold_ns: field(ruby, rules, "threshold_ns")?,
            usual_threshold_ns: field(ruby, rules, "usual_threshold_ns")?,
            needs_ruby: field(ruby, rules, "needs_ruby")?,
            mount_at: field::<Option<RString>>(ruby, rules, "mount_at")?.map(bytes),
            ignored_paths: ignored.map(bytes).collect(),
            spans: field(ruby, rules, "spans")?,
            queue_time: field(ruby, rules, "queue_time")?,
            captures_per_minute: field(ruby, rules, "max_per_minute")?,
            folder: field(ruby, rules, "path")?,
            max_bytes: field(ruby, rules, "max_bytes")?,
        };
        let this = ruby.obj_wrap(Self(Arc::new(Tracker::new(Some(rules)))));
        this.ivar_set(*OWNER, owner).map(|()| this)
    }

    /// A tracker that captures and counts nothing. It gives samples their endpoint, and recordings its clocks.
    fn labelling(ruby: &Ruby) -> Self {
        requests::install(ruby);
        Self(Arc::new(Tracker::new(None)))
    }

    fn start(ruby: &Ruby, this: &Self, session: RHash) -> Result<(), Error> {
        let session = Session {
            watcher: field(ruby, session, "watcher")?,
            endpoints: Arc::clone(&field::<&NativeEndpoints>(ruby, session, "endpoints")?.0),
            is_under_rails: field(ruby, session, "under_rails")?,
            has_active_record: field(ruby, session, "active_record")?,
            is_in_development: field(ruby, session, "development")?,
        };
        requests::restart_silence();
        this.0.set_session(Some(session));
        Ok(())
    }

    fn abandon(ruby: &Ruby, this: &Self, env: Value) {
        if stack::has(ruby, Room::ForCall) {
            unseen(|| requests::abandon_current(ruby, &this.0, env));
        }
    }
}

fn number_of(value: Value) -> Option<u64> {
    Integer::from_value(value)?.to_u64().ok()
}

/// Naming frames needs Ruby, and so room on this stack. Without it the request is not counted.
fn finish(ruby: &Ruby, number: u64, may_call: MayCall) -> Result<(), Unfinished> {
    if !stack::has(ruby, Room::ForCall) {
        stack::on_spare(|| unseen(|| requests::abandon(ruby, number)));
        return Ok(());
    }
    requests::finish(ruby, number, may_call, |slow| capture(ruby, slow, false))
}

/// A request or job whose block is running.
#[derive(Clone, Copy)]
struct Running {
    number: u64,
    outer: Outer,
    /// The `Native::Tracker` and the env, for a request. A job's block gives no response.
    serving: Option<(Value, RHash)>,
}

impl Running {
    fn begin(ruby: &Ruby, start: Start<'_>) -> Option<Self> {
        let serving = if let Subject::Env(env) = start.subject { Some((start.owner, env)) } else { None };
        requests::begin(ruby, start).map(|(number, outer)| Self { number, outer, serving })
    }

    fn end(self, ruby: &Ruby, outcome: &mut Outcome, may_call: MayCall) -> Result<(), Unfinished> {
        static TEXT_OF: LazyId = LazyId::new("text_of");
        self.outer.restore(ruby);
        let (response, error) = match *outcome {
            Outcome::Returned(value) => (RArray::from_value(value).filter(|_| self.serving.is_some()), None),
            Outcome::Left(error) => (None, error),
        };
        let status = response.map(|response| plain::element(response, 0));
        let tracker = self.serving.and_then(|(tracker, _)| magnus::RTypedData::from_value(tracker));
        let text_of = |name| match tracker.filter(|_| may_call == MayCall::Yes) {
            Some(tracker) => Ok(tracker.ivar_get::<_, Value>(*OWNER)?.funcall(*TEXT_OF, (name,))?),
            None => Err(Unfinished::NeedsRuby),
        };
        if stack::has(ruby, Room::ForCall) && !requests::answer(ruby, self.number, (status, error), text_of)? {
            return Ok(());
        }
        match response.zip(self.serving).and_then(|(it, (_, env))| response::follow(ruby, self.number, env, it)) {
            Some(followed) => *outcome = Outcome::Returned(followed.as_value()),
            None => finish(ruby, self.number, may_call)?,
        }
        Ok(())
    }
}

/// `serve(env, gc_ns)` follows a request that needs nothing of Ruby. It yields false for one that does.
#[derive(Clone, Copy)]
struct Serving(Running);

impl Around for Serving {
    fn begin(ruby: &Ruby, owner: Value, arguments: &[Value]) -> (Value, Option<Self>) {
        let (is_plain, needs_ruby) = (ruby.qtrue().as_value(), ruby.qfalse().as_value());
        let (Ok(NativeTracker(tracker)), &[env, gc_ns]) = (<&NativeTracker>::try_convert(owner), arguments) else {
            return (is_plain, None);
        };
        let Some((env, scope)) = RHash::from_value(env).zip(calls::own_scope(ruby)) else { return (needs_ruby, None) };
        match requests::way_of(ruby, tracker, env) {
            Way::AskRuby => (needs_ruby, None),
            Way::Ignore => (is_plain, None),
            Way::Follow(session) => {
                let (session, subject, gc_ns) = (Some(session), Subject::Env(env), number_of(gc_ns).unwrap_or(0));
                let start = Start {
                    tracker,
                    owner,
                    session,
                    subject,
                    scope,
                    gc_ns,
                    unit: Object::NONE,
                    threshold_ns: None,
                    frequency_hz: None,
                };
                (is_plain, Running::begin(ruby, start).map(Self))
            }
        }
    }

    fn end(self, ruby: &Ruby, outcome: &mut Outcome, may_call: MayCall) -> Result<(), Unfinished> {
        self.0.end(ruby, outcome, may_call)
    }
}

/// `follow(env_or_name, gc_ns, unit, threshold_ns, frequency)` yields the request's number, or nil if it has none.
#[derive(Clone, Copy)]
struct Following(Running);

impl Following {
    fn try_begin(ruby: &Ruby, owner: Value, arguments: &[Value]) -> Option<Running> {
        let (NativeTracker(tracker), &[subject, gc_ns, unit, threshold_ns, frequency]) =
            (<&NativeTracker>::try_convert(owner).ok()?, arguments)
        else {
            return None;
        };
        let start = Start {
            tracker,
            owner,
            scope: calls::own_scope(ruby)?,
            session: if tracker.rules().is_some() { Some(tracker.session()?) } else { None },
            subject: RHash::from_value(subject).map(Subject::Env).or(RString::from_value(subject).map(Subject::Job))?,
            gc_ns: number_of(gc_ns).unwrap_or(0),
            unit: Object::of(unit),
            threshold_ns: number_of(threshold_ns),
            frequency_hz: number_of(frequency).map(|hz| hz as f64),
        };
        Running::begin(ruby, start)
    }
}

impl Around for Following {
    fn begin(ruby: &Ruby, owner: Value, arguments: &[Value]) -> (Value, Option<Self>) {
        let running = Self::try_begin(ruby, owner, arguments);
        (running.map(|running| running.number).into_value_with(ruby), running.map(Self))
    }

    fn end(self, ruby: &Ruby, outcome: &mut Outcome, may_call: MayCall) -> Result<(), Unfinished> {
        self.0.end(ruby, outcome, may_call)
    }
}

fn enter(ruby: &Ruby, arguments: &[Value], is_reading: bool) -> Option<(u64, Outer)> {
    let number = number_of(*arguments.first()?).filter(|_| stack::has(ruby, Room::ForCall))?;
    requests::enter(ruby, number, is_reading).map(|outer| (number, outer))
}

/// `within_request(request)` runs its block as part of a request that has been answered.
#[derive(Clone, Copy)]
struct Reading((u64, Outer));

impl Around for Reading {
    fn begin(ruby: &Ruby, _: Value, arguments: &[Value]) -> (Value, Option<Self>) {
        (ruby.qnil().as_value(), enter(ruby, arguments, true).map(Self))
    }

    fn end(self, ruby: &Ruby, _: &mut Outcome, _: MayCall) -> Result<(), Unfinished> {
        let (number, outer) = self.0;
        outer.restore(ruby);
        requests::leave_stream(number);
        Ok(())
    }
}

/// `ending_request(request)` does too, and then ends the request.
#[derive(Clone, Copy)]
struct Closing((u64, Outer));

impl Around for Closing {
    fn begin(ruby: &Ruby, _: Value, arguments: &[Value]) -> (Value, Option<Self>) {
        (ruby.qnil().as_value(), enter(ruby, arguments, false).map(Self))
    }

    fn end(self, ruby: &Ruby, _: &mut Outcome, may_call: MayCall) -> Result<(), Unfinished> {
        let (number, outer) = self.0;
        outer.restore(ruby);
        finish(ruby, number, may_call)
    }
}
