//! `Native::Measurement`, which is behind `Collector`, and the exact count of allocations for tests.

use std::cell::{Cell, OnceCell};

use magnus::{Error, RArray, RModule, Ruby, TypedData, Value, function, method, prelude::*};

use crate::platform::counters::{self, Count, Measurement, Missing};
use crate::platform::{Scope, unseen};
use crate::vm::stack::{self, Room};
use crate::vm::{self, gc::Totals};

const RUBY_FIELDS: [&str; 3] = ["allocations", "gc_count", "gc_time_ns"];
const GC_NOT_TIMED: &str = "GC.measure_total_time is false";
const OTHER_PROCESS: &str = "Ruby counts it only inside a process; use StackprofRs.collector there";

#[magnus::wrap(class = "StackprofRs::Native::Measurement", free_immediately)]
struct NativeMeasurement {
    scope: Scope,
    doubt: Option<Missing>,
    extra: Vec<String>,
    running: Cell<Option<(Totals, Measurement)>>,
    counts: OnceCell<Vec<Result<Count, Reason>>>,
}

#[derive(Clone, Copy)]
enum Reason {
    Kernel(Missing),
    Ruby(&'static str),
}

pub fn define(ruby: &Ruby, native: RModule) -> Result<(), Error> {
    let class = native.define_class("Measurement", ruby.class_object())?;
    // Looked up now, because `Native` is about to become a private constant.
    NativeMeasurement::class(ruby);
    let standard = counters::standard_names().chain(RUBY_FIELDS);
    class.const_set("STANDARD", ruby.ary_from_iter(standard.map(|name| ruby.to_symbol(name))))?;
    class.const_set("OPTIONAL", ruby.ary_from_iter(counters::optional_names().map(|name| ruby.to_symbol(name))))?;
    native.define_singleton_method("allocations", function!(allocations, 0))?;
    class.define_singleton_method("new", function!(NativeMeasurement::new, 2))?;
    class.define_method("start", method!(NativeMeasurement::start, 0))?;
    class.define_method("stop", method!(NativeMeasurement::stop, 1))?;
    class.define_method("reasons", method!(NativeMeasurement::reasons, 0))?;
    class.define_method("scaled", method!(NativeMeasurement::scaled, 0))
}

/// The file, line and count of each place where the block allocates.
fn allocations(ruby: &Ruby) -> Result<RArray, Error> {
    let sites = vm::count_allocations(ruby, || ruby.yield_value::<_, Value>(ruby.qnil()).map(drop))?;
    let places = sites.iter().flat_map(|(file, lines)| lines.iter().map(move |(&line, &count)| (file, line, count)));
    Ok(ruby.ary_from_iter(places.map(|(file, line, count)| (String::from_utf8_lossy(file).into_owned(), line, count))))
}

impl NativeMeasurement {
    fn new(ruby: &Ruby, extra: Vec<String>, of_commands: bool) -> Self {
        let is_main = vm::thread::current(ruby) == vm::thread::main(ruby);
        let doubt = (!is_main && vm::shares_native_threads()).then_some(Missing::SharedThread);
        let scope = if of_commands { Scope::Commands } else { Scope::Thread };
        Self { scope, doubt, extra, running: Cell::new(None), counts: OnceCell::new() }
    }

    /// Apart from `new`, so that this object is not among the allocations.
    fn start(ruby: &Ruby, this: &Self) -> Result<(), Error> {
        stack::ensure(ruby, Room::ToBegin)?;
        let totals = Totals::before(ruby)?;
        this.running.set(Some((totals, unseen(|| Measurement::start(&this.extra, this.scope)))));
        Ok(())
    }

    /// The standard values, then the extra ones, less their `overhead`. Every call returns the same.
    fn stop(ruby: &Ruby, this: &Self, overhead: Value) -> Result<RArray, Error> {
        stack::ensure(ruby, Room::ForCall)?;
        let after = Totals::after(ruby)?;
        if let Some((before, measurement)) = this.running.take() {
            let counts = unseen(move || measurement.counts(this.doubt));
            let mut counts: Vec<_> = counts.into_iter().map(|count| count.map_err(Reason::Kernel)).collect();
            let standard = counters::standard_names().count();
            counts.splice(standard..standard, this.ruby_counts(before, after));
            this.counts.get_or_init(|| counts);
        }
        // Converted only now, so that the counts are the same with and without it.
        let mut overhead = Option::<Vec<u64>>::try_convert(overhead)?.unwrap_or_default().into_iter();
        let net = this.counts().map(|count| (count.ok(), overhead.next().unwrap_or(0)));
        Ok(ruby.ary_from_iter(net.map(|(count, overhead)| Some(count?.value.saturating_sub(overhead)))))
    }

    fn ruby_counts(&self, before: Totals, after: Totals) -> [Result<Count, Reason>; RUBY_FIELDS.len()] {
        if self.scope == Scope::Commands {
            return [Err(Reason::Ruby(OTHER_PROCESS)); RUBY_FIELDS.len()];
        }
        let count = |from: u64, to: u64| Count { value: to.saturating_sub(from), scaled: false };
        let gc_time = before.gc_ns.zip(after.gc_ns).map(|(from, to)| count(from, to));
        [
            Ok(count(before.allocations, after.allocations)),
            Ok(count(before.collections, after.collections)),
            gc_time.ok_or(Reason::Ruby(GC_NOT_TIMED)),
        ]
    }

    fn counts(&self) -> impl Iterator<Item = Result<Count, Reason>> {
        self.counts.get().into_iter().flatten().copied()
    }

    fn reasons(ruby: &Ruby, this: &Self) -> RArray {
        ruby.ary_from_iter(this.counts().map(|count| match count.err()? {
            Reason::Kernel(missing) => Some(missing.to_string()),
            Reason::Ruby(reason) => Some(reason.into()),
        }))
    }

    fn scaled(ruby: &Ruby, this: &Self) -> RArray {
        ruby.ary_from_iter(this.counts().map(|count| count.is_ok_and(|count| count.scaled)))
    }
}
