//! `Native::Profile`: a finished profile, which never changes.

use std::collections::BTreeMap;
use std::fmt::Display;

use magnus::{DataTypeFunctions, Error, IntoValue, RArray, RHash, RModule, RString, Ruby, Symbol, TypedData};
use magnus::{function, method, prelude::*};
use stackprof_profile::format::text::{self, Groups, Report, Style};
use stackprof_profile::format::{self, ReadError, firefox, folded, html, pprof, stackprof, tef};
use stackprof_profile::model::{Function, ProcessMemory, Profile, Requests};
use stackprof_profile::reading::Idleness;
use stackprof_profile::task::{self, Claiming, Stopped};
use stackprof_profile::transform::{self, By, Filter, Mismatch, top};

use super::{error, field, json, symbol_hash};
use crate::vm;

/// Frame ids, values, labels and Unix time.
type SampleFields = (RArray, RArray, RHash, Option<i64>);

/// Names, each with the values that it may have.
type LabelChoices = Vec<(String, Vec<Option<String>>)>;

#[derive(TypedData)]
#[magnus(class = "StackprofRs::Native::Profile", free_immediately, size)]
pub struct NativeProfile(Profile);

impl DataTypeFunctions for NativeProfile {
    fn size(&self) -> usize {
        size_of::<Self>() + self.0.heap_bytes()
    }
}

/// The collector decides when to run by the memory that it knows of.
impl Drop for NativeProfile {
    fn drop(&mut self) {
        vm::gc::count_memory(-(self.0.heap_bytes() as isize));
    }
}

pub fn define(ruby: &Ruby, native: RModule) -> Result<(), Error> {
    let class = native.define_class("Profile", ruby.class_object())?;
    // Looked up now, because `Native` is about to become a private constant.
    NativeProfile::class(ruby);
    class.const_set("MAX_BYTES", format::MAX_BYTES)?;
    class.define_singleton_method("parse", function!(NativeProfile::parse, 1))?;
    class.define_method("to_pprof", method!(|ruby: &Ruby, this: &NativeProfile| encode(ruby, &this.0), 0))?;
    class.define_method("to_html", method!(NativeProfile::html, 5))?;
    class.define_method("to_folded", method!(NativeProfile::folded, 1))?;
    class.define_method("to_tef", method!(NativeProfile::tef, 1))?;
    class.define_method("to_firefox", method!(NativeProfile::firefox, 2))?;
    class.define_method("to_stackprof", method!(NativeProfile::stackprof, 2))?;
    class.define_method("report", method!(NativeProfile::report, 2))?;
    class.define_method("sides", method!(NativeProfile::sides, 2))?;
    class.define_method("difference?", method!(|this: &NativeProfile| this.0.is_difference(), 0))?;
    class.define_method("filter", method!(NativeProfile::filter, 2))?;
    class.define_method("regroup", method!(NativeProfile::regroup, 3))?;
    class.define_method("without_heap", method!(NativeProfile::without_heap, 0))?;
    class.define_method("merge", method!(NativeProfile::merge, 1))?;
    class.define_method("diff", method!(NativeProfile::diff, 1))?;
    class.define_method("labels", method!(NativeProfile::labels, 0))?;
    class.define_method("threads", method!(NativeProfile::threads, 0))?;
    class.define_method("metrics", method!(NativeProfile::metrics, 0))?;
    class.define_method("default_metric", method!(|this: &NativeProfile| this.0.default_metric, 0))?;
    class.define_method("total", method!(NativeProfile::total, 1))?;
    class.define_method("top", method!(NativeProfile::top, 2))?;
    class.define_method("templates", method!(NativeProfile::templates, 0))?;
    class.define_method("frames", method!(NativeProfile::frames, 0))?;
    class.define_method("sample", method!(NativeProfile::sample, 1))?;
    class.define_method("spans", method!(NativeProfile::spans, 0))?;
    class.define_method("stats", method!(NativeProfile::stats, 0))?;
    class.define_method("pid", method!(|this: &NativeProfile| this.0.pid, 0))?;
    class.define_method("start_ns", method!(|this: &NativeProfile| this.0.window.start_unix_ns, 0))?;
    class.define_method("duration_ns", method!(|this: &NativeProfile| this.0.window.duration_ns, 0))?;
    class.define_method("metadata", method!(NativeProfile::metadata, 0))
}

pub fn encode(ruby: &Ruby, profile: &Profile) -> Result<RString, Error> {
    let mut bytes = Vec::new();
    encoded(ruby, move || pprof::write(profile, Claiming(&mut bytes)).map(|()| bytes))
}

pub fn encoded(ruby: &Ruby, work: impl FnOnce() -> std::io::Result<Vec<u8>> + Send) -> Result<RString, Error> {
    Ok(ruby.str_from_slice(&written(ruby, work)?.map_err(|cause| cannot_encode(ruby, &cause))?))
}

pub fn written<T>(ruby: &Ruby, work: impl FnOnce() -> T + Send) -> Result<T, Error> {
    vm::gvl::interruptible(ruby, work)?.map_err(|cause| cannot_encode(ruby, &cause))
}

pub fn cannot_encode(ruby: &Ruby, cause: &dyn Display) -> Error {
    error(ruby, "SerializeError", format!("cannot encode the profile: {cause}"))
}

/// `what` completes "cannot".
pub fn computed<T>(ruby: &Ruby, what: &str, work: impl FnOnce() -> T + Send) -> Result<T, Error> {
    vm::gvl::interruptible(ruby, work)?.map_err(|cause| error(ruby, "Error", format!("cannot {what}: {cause}")))
}

/// Gives `read` a copy of the file, since other threads may change the String meanwhile.
pub fn parsed<T>(
    ruby: &Ruby,
    file: RString,
    read: impl FnOnce(&[u8]) -> Result<T, ReadError> + Send,
) -> Result<T, Error> {
    let refusal = |cause: &dyn Display| error(ruby, "FormatError", cause.to_string());
    let mut copy = Vec::new();
    copy.try_reserve_exact(file.len()).map_err(|_| refusal(&Stopped::OutOfMemory))?;
    vm::with_bytes(file, |bytes| copy.extend_from_slice(bytes));
    let outcome = vm::gvl::interruptible(ruby, move || read(&copy))?;
    outcome.map_err(|cause| refusal(&cause))?.map_err(|cause| refusal(&cause))
}

pub fn style_in(ruby: &Ruby, options: RHash) -> Result<Style, Error> {
    Ok(match field::<Symbol>(ruby, options, "style")?.name()?.as_ref() {
        "color" => Style::Color,
        "markdown" => Style::Markdown,
        _ => Style::Plain,
    })
}

impl NativeProfile {
    pub fn new(profile: Profile) -> Self {
        vm::gc::count_memory(profile.heap_bytes() as isize);
        Self(profile)
    }

    pub fn profile(&self) -> &Profile {
        &self.0
    }

    pub fn parse(ruby: &Ruby, file: RString) -> Result<Self, Error> {
        parsed(ruby, file, format::read).map(Self::new)
    }

    pub fn checked(&self, ruby: &Ruby, metric: usize) -> Result<usize, Error> {
        let known = metric < self.0.metrics.len();
        known.then_some(metric).ok_or_else(|| Error::new(ruby.exception_index_error(), "no such metric"))
    }

    /// A small profile is quicker to go through than the GVL is to get back from a busy thread.
    pub fn query<T>(&self, ruby: &Ruby, what: &str, work: impl FnOnce() -> T + Send) -> Result<T, Error> {
        const SMALL_BYTES: usize = 2 << 20;
        if self.0.heap_bytes() < SMALL_BYTES { Ok(work()) } else { computed(ruby, what, work) }
    }

    fn report(ruby: &Ruby, this: &Self, metric: usize, options: RHash) -> Result<String, Error> {
        let base = field::<Option<RString>>(ruby, options, "base_folder")?.map(|base| vm::from_ruby_text(ruby, base));
        let by = field::<Option<String>>(ruby, options, "by")?;
        let groups = by.as_deref().and_then(By::named).zip(field::<Option<&Self>>(ruby, options, "groups")?);
        let report = Report {
            profile: &this.0,
            metric: this.checked(ruby, metric)?,
            limit: field(ruby, options, "limit")?,
            methods: &field::<Vec<String>>(ruby, options, "methods")?,
            groups: groups.map(|(by, groups)| Groups { by, profile: &groups.0 }),
            style: style_in(ruby, options)?,
            with_idle: field(ruby, options, "idle")?,
            base_folder: base.as_deref(),
        };
        written(ruby, || text::write(&report))
    }

    /// A difference's totals before and after, as its report has them.
    fn sides(ruby: &Ruby, this: &Self, metric: usize, with_idle: bool) -> Result<(i128, i128), Error> {
        let metric = this.checked(ruby, metric)?;
        let sides = this.query(ruby, "add up the profile", || {
            let idleness = Idleness::to_leave_out(&this.0).filter(|_| !with_idle);
            this.0.sides(metric, |key| !idleness.as_ref().is_some_and(|idleness| idleness.is_idle(key)))
        })?;
        Ok((sides.before, sides.after))
    }

    fn folded(ruby: &Ruby, this: &Self, metric: usize) -> Result<String, Error> {
        this.checked(ruby, metric).and_then(|metric| written(ruby, || folded::write(&this.0, metric)))
    }

    fn tef(ruby: &Ruby, this: &Self, metric: usize) -> Result<String, Error> {
        this.checked(ruby, metric).and_then(|metric| written(ruby, || tef::write(&this.0, metric)))
    }

    fn firefox(ruby: &Ruby, this: &Self, metric: usize, is_gzipped: bool) -> Result<RString, Error> {
        this.checked(ruby, metric).and_then(|metric| encoded(ruby, || firefox::write(&this.0, metric, is_gzipped)))
    }

    fn stackprof(ruby: &Ruby, this: &Self, metric: usize, raw: bool) -> Result<RString, Error> {
        let (profile, metric) = (&this.0, this.checked(ruby, metric)?);
        let dump = stackprof::Dump {
            profile,
            metric,
            interval: None,
            raw,
            aggregate: true,
            ignore_gc: false,
            own_folder: None,
        };
        encoded(ruby, || {
            task::limit_by_input(profile.heap_bytes());
            Ok(stackprof::write(&dump))
        })
    }

    fn html(
        ruby: &Ruby,
        this: &Self,
        metric: Option<usize>,
        title: Option<RString>,
        with_source: bool,
        base: Option<RString>,
        dashboard: Option<RString>,
    ) -> Result<String, Error> {
        let texts = [title, base, dashboard].map(|text| text.map(|text| vm::from_ruby_text(ruby, text)));
        let [title, base_folder, dashboard] = texts.each_ref().map(Option::as_deref);
        let metric = metric.map(|metric| this.checked(ruby, metric)).transpose()?;
        let page = html::Page { profile: &this.0, title, metric, with_source, base_folder, dashboard };
        written(ruby, || html::write(&page))
    }

    fn filter(ruby: &Ruby, this: &Self, labels: LabelChoices, threads: Option<Vec<u32>>) -> Result<Self, Error> {
        let labels = labels.into_iter().map(|(name, values)| (name, values.into_iter().collect())).collect();
        let filter = Filter { labels, threads: threads.map(|threads| threads.into_iter().collect()) };
        computed(ruby, "filter the profile", || transform::filter(&this.0, &filter)).map(Self::new)
    }

    /// The metrics stay, so that it merges with profiles that have them.
    fn without_heap(&self) -> Self {
        let mut profile = self.0.clone();
        profile.stats.process_memory = Some(ProcessMemory { rss: Some(0), heap: 0 });
        for (column, _) in self.0.metrics.iter().enumerate().filter(|(_, metric)| metric.is_level()) {
            (0..profile.samples.len()).for_each(|index| profile.samples.values_mut(index)[column] = 0);
        }
        Self::new(profile)
    }

    /// The caller holds on to the profiles in `others`.
    fn merge(ruby: &Ruby, this: &Self, others: RArray) -> Result<Self, Error> {
        let others = others.into_iter().map(|other| <&Self>::try_convert(other).map(Self::profile));
        let others: Vec<&Profile> = others.collect::<Result<_, _>>()?;
        Self::combined(ruby, "merge these profiles", || transform::merge(&this.0, &others))
    }

    fn diff(ruby: &Ruby, this: &Self, baseline: &Self) -> Result<Self, Error> {
        Self::combined(ruby, "compare these profiles", || transform::diff(&this.0, &baseline.0))
    }

    fn combined(
        ruby: &Ruby,
        what: &str,
        work: impl FnOnce() -> Result<Profile, Mismatch> + Send,
    ) -> Result<Self, Error> {
        let refusal = |cause| Error::new(ruby.exception_arg_error(), format!("cannot {what}: {cause}"));
        computed(ruby, what, work)?.map(Self::new).map_err(refusal)
    }

    fn labels(ruby: &Ruby, this: &Self) -> Result<RHash, Error> {
        let labels = this.query(ruby, "list the labels", || this.0.label_values())?.into_iter();
        symbol_hash(
            ruby,
            labels.map(|(name, values)| (name, ruby.ary_from_iter(values.iter().map(AsRef::<str>::as_ref)))),
        )
    }

    /// Id and name, by index.
    fn threads(ruby: &Ruby, this: &Self) -> RArray {
        ruby.ary_from_iter(this.0.threads.iter().map(|thread| (thread.tid, thread.name.as_deref())))
    }

    fn metrics(ruby: &Ruby, this: &Self) -> RArray {
        ruby.ary_from_iter(this.0.metrics.iter().map(|metric| vm::dynamic_symbol(ruby, &metric.name)))
    }

    fn total(ruby: &Ruby, this: &Self, metric: usize) -> Result<i128, Error> {
        Ok(this.0.total(this.checked(ruby, metric)?))
    }

    /// Functions stay as they are without `by`. The idle samples, which only whole stacks tell, may weigh nothing.
    fn regroup(ruby: &Ruby, this: &Self, by: Option<String>, idle: bool, base: Option<RString>) -> Result<Self, Error> {
        let base = base.map(|base| vm::from_ruby_text(ruby, base));
        let regrouped = this.query(ruby, "group the samples", || {
            let working = Idleness::to_leave_out(&this.0).filter(|_| !idle).map(|it| it.leave_out(&this.0));
            match by.as_deref().and_then(By::named) {
                Some(by) => transform::regroup(working.as_ref().unwrap_or(&this.0), by, base.as_deref()),
                None => working.unwrap_or_else(|| Profile::clone(&this.0)),
            }
        });
        regrouped.map(Self::new)
    }

    fn top(ruby: &Ruby, this: &Self, metric: usize, limit: usize) -> Result<RArray, Error> {
        let metric = this.checked(ruby, metric)?;
        let rows = this.query(ruby, "rank the functions", || top(&this.0, metric, limit))?;
        Ok(ruby.ary_from_iter(rows.into_iter().map(|row| {
            let Function { name, file, line, .. } = row.function;
            (name.as_str(), file.as_deref(), *line, row.self_value, row.total_value)
        })))
    }

    /// What each template is shown as, with its method's name.
    fn templates(ruby: &Ruby, this: &Self) -> RArray {
        ruby.ary_from_iter(this.0.stacks.functions().iter().filter_map(|it| Some((it.template()?, it.name.as_str()))))
    }

    /// Each function's name and file, then each frame's function and line. A name is made once for all its frames.
    fn frames(ruby: &Ruby, this: &Self) -> (RArray, RArray) {
        let (frames, functions) = (this.0.stacks.frames(), this.0.stacks.functions());
        (
            ruby.ary_from_iter(functions.iter().map(|function| (function.name.as_str(), function.file.as_deref()))),
            ruby.ary_from_iter(frames.iter().map(|frame| (frame.function, frame.line))),
        )
    }

    /// Nil past the last.
    fn sample(ruby: &Ruby, this: &Self, index: usize) -> Result<Option<SampleFields>, Error> {
        let profile = &this.0;
        let Some(sample) = profile.samples.get(index) else { return Ok(None) };
        let labels = profile.labels_of(sample.key);
        Ok(Some((
            ruby.ary_from_iter(profile.stacks.walk(sample.key.stack)),
            ruby.ary_from_iter(sample.values.iter().copied()),
            symbol_hash(ruby, labels.iter().map(|(name, value)| (name, value.as_ref())))?,
            sample.time_ns.and_then(|time_ns| profile.window.unix_ns(time_ns)),
        )))
    }

    /// Kind, Unix start, duration, thread id, thread name and attributes.
    fn spans(ruby: &Ruby, this: &Self) -> Result<RArray, Error> {
        let profile = &this.0;
        ruby.ary_try_from_iter(profile.spans.iter().map(|span| {
            let (thread, start_ns) = (&profile.threads[span.thread as usize], profile.window.unix_ns(span.start_ns));
            let attributes = profile.label_sets.get(span.attributes).iter().map(|(name, value)| (name, value.as_str()));
            let attributes = symbol_hash(ruby, attributes)?;
            Ok((span.kind.as_str(), start_ns, span.duration_ns, thread.tid, thread.name.as_deref(), attributes))
        }))
    }

    fn stats(ruby: &Ruby, this: &Self) -> Result<RHash, Error> {
        let stats = &this.0.stats;
        let counts = |all: &BTreeMap<String, Requests>| {
            ruby.hash_from_iter(all.iter().map(|(endpoint, requests)| (endpoint.as_str(), requests.count)))
        };
        let stats = [
            ("frequency", stats.reached_hz.into_value_with(ruby)),
            ("requested_frequency", stats.requested_hz.into_value_with(ruby)),
            ("lost", symbol_hash(ruby, stats.lost.iter().map(|(reason, &count)| (reason, count)))?.as_value()),
            ("overhead_ns", stats.overhead_ns.into_value_with(ruby)),
            ("rss", stats.process_memory.and_then(|memory| memory.rss).into_value_with(ruby)),
            ("heap", stats.process_memory.map(|memory| memory.heap).into_value_with(ruby)),
            ("requests", stats.requests.as_ref().map(counts).into_value_with(ruby)),
            ("notes", ruby.ary_from_iter(stats.notes.iter().map(String::as_str)).as_value()),
        ];
        symbol_hash(ruby, stats)
    }

    fn metadata(ruby: &Ruby, this: &Self) -> Result<RHash, Error> {
        json::object_to_ruby(ruby, &this.0.metadata)
    }
}
