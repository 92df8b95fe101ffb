//! What continuous export does to a window, all without the GVL.

use magnus::{Error, RArray, RHash, RModule, RString, Ruby, function, prelude::*};
use stackprof_profile::model::Profile;
use stackprof_profile::recorder::label_all;
use stackprof_profile::transform::{Filter, filter, split_into_series};

use super::profile::{NativeProfile, encode, written};
use crate::platform::clock;
use crate::sampler;

const OWN_THREADS: &str = "stackprof_rs ";

pub fn define(native: RModule) -> Result<(), Error> {
    native.define_singleton_method("labelled_window", function!(labelled_window, 2))?;
    native.define_singleton_method("window_as_series", function!(window_as_series, 2))
}

/// Takes gzipped pprof, and gives the same.
fn labelled_window(ruby: &Ruby, pprof: RString, labels: RHash) -> Result<RString, Error> {
    let (window, labels) = (NativeProfile::parse(ruby, pprof)?, sampler::label_set(ruby, labels));
    let labelled = written(ruby, || {
        let mut profile = without_own_threads(window.profile());
        label_all(&mut profile, &labels);
        profile
    })?;
    encode(ruby, &labelled)
}

fn window_as_series(ruby: &Ruby, pprof: RString, taken: Vec<String>) -> Result<RArray, Error> {
    let window = NativeProfile::parse(ruby, pprof)?;
    let seed = clock::monotonic() ^ u64::from(std::process::id()) << 40;
    let parts = written(ruby, || split_into_series(&without_own_threads(window.profile()), &taken, seed))?;
    ruby.ary_try_from_iter(parts.iter().map(|part| encode(ruby, part)))
}

/// The gem's threads sleep nearly always, and would each weigh as much in wall time as one of the app's.
fn without_own_threads(profile: &Profile) -> Profile {
    let is_own = |thread: u32| profile.threads[thread as usize].caption().starts_with(OWN_THREADS);
    let threads = (0..profile.threads.len() as u32).filter(|&thread| !is_own(thread));
    let kept = filter(profile, &Filter { threads: Some(threads.collect()), ..Filter::default() });
    Profile { stats: profile.stats.clone(), ..kept }
}
