//! `Native::StackProf`: the samples that a program takes by hand, and the drop-in's result.

use std::cell::RefCell;

use magnus::{Error, RHash, RModule, RString, Ruby, TypedData, function, method, prelude::*};
use stackprof_profile::format::ReadError;
use stackprof_profile::format::stackprof::{self, Dump};
use stackprof_profile::model::{LabelSetId, Metric, Profile, Sample, SampleKey, Samples, StackId, Thread};
use stackprof_profile::transform::merge;

use super::profile::{NativeProfile, parsed, written};
use super::{error, json};
use crate::platform::clock;
use crate::vm::stack::{self, Room};
use crate::{sampler, vm};

#[magnus::wrap(class = "StackprofRs::Native::StackProf", free_immediately)]
struct ByHand(RefCell<Profile>);

/// The metric, the interval, `raw`, `aggregate` and `ignore_gc`.
type Settings = (String, i64, bool, bool, bool);

pub fn define(ruby: &Ruby, native: RModule) -> Result<(), Error> {
    let class = native.define_class("StackProf", ruby.class_object())?;
    // Looked up now, because `Native` is about to become a private constant.
    ByHand::class(ruby);
    class.define_singleton_method("new", function!(ByHand::new, 0))?;
    class.define_singleton_method("plain_data", function!(plain_data, 1))?;
    class.define_singleton_method("check_size", function!(check_size, 1))?;
    class.define_method("sample", method!(ByHand::sample, 0))?;
    class.define_method("dump", method!(ByHand::dump, 3))
}

/// The Hash in a Marshal file, with Symbol keys.
fn plain_data(ruby: &Ruby, file: RString) -> Result<RHash, Error> {
    let data = parsed(ruby, file, stackprof::plain_data)?;
    json::object_to_ruby(ruby, data.as_object().ok_or_else(|| error(ruby, "FormatError", "it holds no Hash".into()))?)
}

/// Refuses JSON that is past a limit. Ruby's own parser finds any other fault.
fn check_size(ruby: &Ruby, file: RString) -> Result<(), Error> {
    parsed(ruby, file, |file| match stackprof::plain_data(file) {
        Err(past @ ReadError::TooLarge(_)) => Err(past),
        _ => Ok(()),
    })
}

impl ByHand {
    fn new() -> Self {
        let (metrics, threads) = (vec![Metric::new(Metric::SAMPLES, Metric::COUNT)], vec![Thread::default()]);
        let mut profile = Profile { metrics, threads, samples: Samples::new(1), ..Profile::default() };
        profile.window.start_monotonic_ns = clock::monotonic();
        Self(profile.into())
    }

    fn sample(ruby: &Ruby, this: &Self) {
        let (frames, mut stack) = (vm::own_stack(ruby), StackId::EMPTY);
        let profile = &mut *this.0.borrow_mut();
        // The leaf is this method.
        for (frame, line) in frames.into_iter().skip(1).rev() {
            let function = profile.stacks.intern_named(&sampler::function_of(frame));
            stack = profile.stacks.push_call(stack, function, line);
        }
        let key = SampleKey { stack, thread: 0, labels: LabelSetId::EMPTY, state: None };
        profile.samples.push(Sample { key, time_ns: Some(clock::monotonic()), values: &[1] });
    }

    /// Marshal's bytes for what the sampler took, if it ran, and the samples taken by hand, an interval each.
    fn dump(
        ruby: &Ruby,
        this: &Self,
        sampled: Option<&NativeProfile>,
        settings: Settings,
        own_folder: RString,
    ) -> Result<RString, Error> {
        stack::within(ruby, Room::ForReadingOrWriting, || this.write(ruby, sampled, settings, own_folder))?
    }

    fn write(
        &self,
        ruby: &Ruby,
        sampled: Option<&NativeProfile>,
        (metric, interval, raw, aggregate, ignore_gc): Settings,
        own_folder: RString,
    ) -> Result<RString, Error> {
        let (mut by_hand, own_folder) = (self.0.replace(Self::new().0.take()), vm::from_ruby_text(ruby, own_folder));
        let sampled = sampled.and_then(|it| Some((it.profile(), it.profile().metric_index(&metric)?)));
        let bytes = written(ruby, || {
            let (interval, own_folder) = (Some(interval), Some(own_folder.as_str()));
            let write = |profile: &Profile, metric| {
                stackprof::write(&Dump { profile, metric, interval, raw, aggregate, ignore_gc, own_folder })
            };
            let Some((sampled, metric)) = sampled else { return write(&by_hand, 0) };
            if by_hand.samples.is_empty() {
                return write(sampled, metric);
            }
            (by_hand.metrics, by_hand.window) = (vec![sampled.metrics[metric].clone()], sampled.window);
            let each = interval.unwrap_or(1) * by_hand.metrics[0].nanoseconds_each().map_or(1, |_| 1000);
            (0..by_hand.samples.len()).for_each(|index| by_hand.samples.values_mut(index)[0] = each);
            merge(&by_hand, &[sampled]).map_or_else(|_| write(sampled, metric), |both| write(&both, 0))
        })?;
        Ok(ruby.str_from_slice(&bytes))
    }
}
