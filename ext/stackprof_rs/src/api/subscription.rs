//! `Native::Subscription`, which is behind `Recording`, `StackRecorder` and watches.

use magnus::typed_data::Obj;
use magnus::value::LazyId;
use magnus::{Error, IntoValue, RHash, RModule, RString, Ruby, TypedData, Value, function, method, prelude::*};
use stackprof_profile::model::Profile;

#[cfg(feature = "linux")]
use super::kernel::KernelSources;
use super::profile::{NativeProfile, encode};
#[cfg(feature = "linux")]
use super::trace::NativeTrace;
use super::{error, field, in_sampler, json, symbol_hash};
use crate::platform::unseen;
use crate::sampler::{self, Counting, Handle, Options, StartError, Taken, Threads, Wanted};
use crate::vm;
use crate::vm::stack::{self, Room};

#[magnus::wrap(class = "StackprofRs::Native::Subscription", free_immediately)]
struct Subscription(Handle, Option<Threads>);

pub fn define(ruby: &Ruby, native: RModule) -> Result<(), Error> {
    let class = native.define_class("Subscription", ruby.class_object())?;
    // Looked up now, because `Native` is about to become a private constant.
    Subscription::class(ruby);
    class.define_singleton_method("new", function!(Subscription::new, 2))?;
    class.define_singleton_method("watcher", function!(Subscription::watcher, 0))?;
    class.define_singleton_method("roster", function!(Subscription::roster, 0))?;
    class.define_method("id", method!(|this: &Subscription| this.0.id(), 0))?;
    class.define_method("close", method!(Subscription::close, 0))?;
    class.define_method("start", method!(Subscription::start, 3))?;
    class.define_method("stop", method!(Subscription::stop, 0))?;
    class.define_method("running?", method!(Subscription::is_running, 0))?;
    class.define_method("reset", method!(Subscription::reset, 0))?;
    class.define_method("serialize", method!(Subscription::serialize, 1))?;
    class.define_method("take", method!(Subscription::take, 0))?;
    class.define_method("clear", method!(Subscription::clear, 0))?;
    class.define_method("finish", method!(Subscription::finish, 2))?;
    class.define_method("snapshot", method!(Subscription::snapshot, 2))?;
    class.define_method("sampling_ns", method!(Subscription::sampling_ns, 0))?;
    class.define_method("history", method!(Subscription::history, 0))
}

impl Subscription {
    fn new(ruby: &Ruby, timeline: bool, cpu_time: bool) -> Result<Self, Error> {
        Ok(Self(in_sampler(ruby, || Handle::new(ruby, timeline, cpu_time))?, None))
    }

    /// A subscription that follows the threads that make its calls, whatever `start` is told.
    fn watcher(ruby: &Ruby) -> Result<Self, Error> {
        Ok(Self(Self::new(ruby, true, true)?.0, Some(Threads::Callers)))
    }

    /// A subscription that samples nothing, and keeps the threads known.
    fn roster(ruby: &Ruby) -> Result<Self, Error> {
        Ok(Self(Self::new(ruby, false, true)?.0, Some(Threads::Known)))
    }

    fn is_running(ruby: &Ruby, this: &Self) -> Result<bool, Error> {
        in_sampler(ruby, || this.0.is_running(ruby))
    }

    fn stop(ruby: &Ruby, this: &Self) -> Result<(), Error> {
        in_sampler(ruby, || this.0.stop(ruby))?
    }

    fn reset(ruby: &Ruby, this: &Self) -> Result<(), Error> {
        in_sampler(ruby, || this.0.reset(ruby))
    }

    /// Stops for good, and drops what it holds.
    fn close(ruby: &Ruby, this: &Self) -> Result<(), Error> {
        in_sampler(ruby, || this.0.take(ruby, true))?.map(drop)
    }

    /// False if it is already running.
    fn start(ruby: &Ruby, this: &Self, settings: RHash, signal: Option<i32>, kernel: Value) -> Result<bool, Error> {
        stack::ensure(ruby, Room::ToBegin)?;
        let switch = |name| field::<bool>(ruby, settings, name);
        let counting = if switch("exact")? { Counting::Exact } else { Counting::Estimated };
        let threads = if switch("only_this_thread")? { Threads::Only(unseen(sampler::own_tid)) } else { Threads::All };
        let options = Options {
            frequency_hz: field(ruby, settings, "frequency")?,
            threads: this.1.unwrap_or(threads),
            signals: switch("signals")?,
            max_depth: field(ruby, settings, "max_depth")?,
            max_memory: field(ruby, settings, "max_memory")?,
            memory: Wanted {
                allocations: if switch("allocations")? { counting } else { Counting::Off },
                heap: switch("heap")?,
            },
            native: switch("native")?,
            ends_at_fork: switch("ends_at_fork")?,
        };
        let kernel = kernel_sources(kernel)?;
        match unseen(|| this.0.start(ruby, options, kernel, signal)) {
            Ok(()) => Ok(true),
            Err(StartError::AlreadyRunning) => Ok(false),
            Err(StartError::Ruby(raised)) => Err(raised),
            Err(StartError::NoThread(cause)) => {
                let message = format!("cannot start the sampler's thread: {cause}; raise the limit on processes");
                Err(error(ruby, "Error", message))
            }
        }
    }

    /// Ends the window. Returns its Unix start and finish, and its pprof. The window is freed at once, not by the GC.
    fn serialize(ruby: &Ruby, this: &Self, metadata: RHash) -> Result<Option<(Option<i64>, i64, RString)>, Error> {
        let Some(taken) = with_metadata(ruby, metadata, || this.0.take(ruby, false))? else { return Ok(None) };
        Ok(Some((taken.profile.window.start_unix_ns, taken.finish_unix_ns, encode(ruby, &taken.profile)?)))
    }

    /// Ends the window, and returns it.
    fn take(ruby: &Ruby, this: &Self) -> Result<Option<NativeProfile>, Error> {
        Ok(in_sampler(ruby, || this.0.take(ruby, false))??.map(|taken| NativeProfile::new(taken.profile)))
    }

    /// Drops the window, and returns its Unix finish.
    fn clear(ruby: &Ruby, this: &Self) -> Result<Option<i64>, Error> {
        Ok(in_sampler(ruby, || this.0.take(ruby, false))??.map(|taken| taken.finish_unix_ns))
    }

    /// Stops for good. Every call returns the one profile, also when threads or traps race to make it.
    fn finish(ruby: &Ruby, this: Obj<Self>, metadata: RHash, syscalls: Value) -> Result<Value, Error> {
        static PROFILE: LazyId = LazyId::new("profile");
        if let Some(taken) = with_metadata(ruby, metadata, || this.0.take(ruby, true))? {
            this.ivar_set(*PROFILE, with_syscalls(ruby, taken, syscalls))?;
        }
        this.ivar_get(*PROFILE)
    }

    /// Nil once it is finished.
    fn snapshot(ruby: &Ruby, this: &Self, metadata: RHash, syscalls: Value) -> Result<Option<NativeProfile>, Error> {
        Ok(with_metadata(ruby, metadata, || this.0.snapshot(ruby))?.map(|taken| with_syscalls(ruby, taken, syscalls)))
    }

    fn sampling_ns(ruby: &Ruby, this: &Self) -> Result<u64, Error> {
        in_sampler(ruby, || this.0.history(ruby).0.sampling_ns)
    }

    fn history(ruby: &Ruby, this: &Self) -> Result<RHash, Error> {
        let (history, memory) = in_sampler(ruby, || this.0.history(ruby))?;
        let stats = [
            ("samples", history.samples.into_value_with(ruby)),
            ("frequency", history.reached_hz.into_value_with(ruby)),
            ("lost", symbol_hash(ruby, history.lost)?.as_value()),
            ("overhead_ns", history.overhead_ns.into_value_with(ruby)),
            ("windows", history.windows.into_value_with(ruby)),
            ("memory", memory.into_value_with(ruby)),
        ];
        symbol_hash(ruby, stats)
    }
}

#[cfg(feature = "linux")]
fn kernel_sources(given: Value) -> Result<Vec<sampler::KernelSource>, Error> {
    Ok(Option::<&KernelSources>::try_convert(given)?.map_or_else(Vec::new, |sources| sources.0.clone()))
}

#[cfg(not(feature = "linux"))]
fn kernel_sources(_: Value) -> Result<Vec<sampler::KernelSource>, Error> {
    Ok(Vec::new())
}

/// `syscalls` is a trace, a note on why there is none, or nil if none was wanted.
fn with_syscalls(ruby: &Ruby, Taken { mut profile, .. }: Taken, syscalls: Value) -> NativeProfile {
    if let Some(note) = RString::from_value(syscalls) {
        profile.stats.notes.push(vm::from_ruby_text(ruby, note));
    }
    #[cfg(feature = "linux")]
    if let Some(Ok(native)) = (!syscalls.is_nil()).then(|| <&NativeTrace>::try_convert(syscalls)) {
        native.trace.add_spans(&mut profile);
    }
    NativeProfile::new(profile)
}

/// Converts the metadata first, so that a failure there loses no samples.
fn with_metadata(
    ruby: &Ruby,
    metadata: RHash,
    take: impl FnOnce() -> Result<Option<Taken>, Error>,
) -> Result<Option<Taken>, Error> {
    let metadata = json::object_from_ruby(ruby, metadata)?;
    Ok(in_sampler(ruby, take)??.map(|taken| Taken { profile: Profile { metadata, ..taken.profile }, ..taken }))
}
