//! The file format: whole round trips, and bad input.

#![cfg(test)]

use std::collections::BTreeMap;
use std::io::{Read, Write};

use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use stackprof_profile::format::text::Report;
use stackprof_profile::format::{ReadError, pprof};
use stackprof_profile::model::*;

fn config() -> ProptestConfig {
    ProptestConfig { cases: 200, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() }
}

type SampleParts = (Vec<(usize, Option<u32>)>, u32, Option<usize>, LabelSet, Option<u64>, [i64; 2]);

fn profiles() -> impl Strategy<Value = Profile> {
    let line = || prop::option::of(1..1000u32);
    let function = ("(?s).{0,8}", prop::option::of(".{1,8}"), line());
    let labels = || vec(("[a-c]", ".{0,2}"), 0..2);
    let values = [-5..1i64 << 40, 0..1i64 << 40];
    let sample = (vec((0..4usize, line()), 0..6), 0..3u32, prop::option::of(0..5usize), labels());
    let sample = (sample, prop::option::of(1..1u64 << 50), values).prop_map(|((a, b, c, d), e, f)| (a, b, c, d, e, f));
    let span = (".{0,5}", 0..3u32, 0..1u64 << 50, 0..1u64 << 40, labels());
    (vec(function, 4), vec(sample, 0..30), vec(span, 0..4), any::<u32>()).prop_map(
        |(functions, samples, spans, pid)| {
            let functions: Vec<_> =
                functions.into_iter().map(|(name, file, line)| Function { name, file, line }).collect();
            let mut profile = profile_of(&functions, samples);
            for (kind, thread, start_ns, duration_ns, attributes) in spans {
                let attributes = profile.label_sets.intern(&attributes);
                profile.spans.push(Span { kind, thread, start_ns, duration_ns, attributes });
            }
            Profile { pid: Some(pid), ..profile }
        },
    )
}

fn profile_of(functions: &[Function], samples: Vec<SampleParts>) -> Profile {
    let thread = |tid, name: Option<&str>| Thread { tid, name: name.map(Into::into) };
    let mut profile = Profile {
        metrics: vec![Metric::new("cpu", "nanoseconds"), Metric::new("things", "count")],
        threads: vec![thread(Some(7), Some("main")), thread(Some(8), None), thread(None, Some("(group)"))],
        samples: Samples::new(2),
        window: Window { start_monotonic_ns: 1 << 30, start_unix_ns: Some(1 << 60), duration_ns: Some(5) },
        stats: Stats { reached_hz: Some(0.1), lost: [("walk_fault".into(), 2)].into(), ..Stats::default() },
        metadata: serde_json::Map::from_iter([("ratio".into(), (0.1 + 0.2).into())]),
        ..Profile::default()
    };
    for (calls, thread, state, labels, time_ns, values) in samples {
        let stack = calls.iter().fold(StackId::EMPTY, |caller, &(function, line)| {
            let function = profile.stacks.intern_named(&functions[function]);
            profile.stacks.push_call(caller, function, line)
        });
        let (labels, state) = (profile.label_sets.intern(&labels), state.map(|state| State::ALL[state]));
        profile.samples.push(Sample { key: SampleKey { stack, thread, labels, state }, time_ns, values: &values });
    }
    profile
}

/// All that a profile means, without its ids: timed samples in order, the sums of the rest, spans and header.
fn meaning(profile: &Profile) -> impl PartialEq + std::fmt::Debug + use<> {
    let (mut timed, mut sums) = (Vec::new(), BTreeMap::<String, [i64; 2]>::new());
    for sample in profile.samples.iter() {
        let frames = profile.stacks.walk(sample.key.stack).map(|frame| profile.stacks.frame(frame));
        let frames: Vec<_> = frames.map(|f| (&profile.stacks.functions()[f.function as usize], f.line)).collect();
        let key = format!("{frames:?} {:?}", profile.labels_of(sample.key));
        timed.extend(sample.time_ns.map(|time| (key.clone(), time, sample.values.to_vec())));
        sums.entry(key).or_default().iter_mut().zip(sample.values).for_each(|(sum, value)| *sum += value);
    }
    let span = |s: &Span| {
        let thread = &profile.threads[s.thread as usize];
        format!("{:?}", (&s.kind, thread, s.start_ns, s.duration_ns, profile.label_sets.get(s.attributes)))
    };
    let header = (profile.metrics.clone(), profile.default_metric, profile.window, profile.stats.clone(), profile.pid);
    (timed, sums, profile.spans.iter().map(span).collect::<Vec<_>>(), header, profile.metadata.clone())
}

fn encode(profile: &Profile) -> Vec<u8> {
    let mut file = Vec::new();
    pprof::write(profile, &mut file).unwrap();
    file
}

fn gunzip(file: &[u8]) -> Vec<u8> {
    let mut message = Vec::new();
    GzDecoder::new(file).read_to_end(&mut message).unwrap();
    message
}

fn report(profile: &Profile) -> String {
    Report { profile, metric: profile.default_metric, limit: 5, base_folder: None }.to_string()
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn a_profile_comes_back_whole(profile in profiles()) {
        profile.validate().unwrap();
        prop_assert_eq!(meaning(&pprof::read(&encode(&profile)).unwrap()), meaning(&profile));
    }

    #[test]
    fn every_cut_is_found(profile in profiles(), cut in any::<prop::sample::Index>()) {
        let file = encode(&profile);
        prop_assert_eq!(pprof::read(&file[..2 + cut.index(file.len() - 2)]).err(), Some(ReadError::Truncated));
    }

    #[test]
    fn damage_is_refused_or_leaves_a_usable_profile(
        profile in profiles(),
        changes in vec((any::<prop::sample::Index>(), any::<u8>()), 1..4),
    ) {
        let mut message = gunzip(&encode(&profile));
        changes.iter().for_each(|(at, byte)| *at.get_mut(&mut message) = *byte);
        if let Ok(read) = pprof::read(&message) {
            prop_assert!(report(&read).starts_with("Profile"));
            prop_assert!(pprof::read(&encode(&read)).is_ok());
        }
    }
}

#[test]
fn a_very_deep_stack_needs_no_recursion() {
    let profile =
        profile_of(&[Function::synthetic("f")], vec![(vec![(0, None); 300_000], 0, None, vec![], None, [1, 1])]);
    let read = pprof::read(&encode(&profile)).unwrap();
    assert_eq!(read.stacks.walk(read.samples.get(0).unwrap().key.stack).count(), 300_000);
    assert!(report(&read).contains("100.0%  f"));
}

#[test]
fn a_newer_version_is_refused() {
    let mut message = gunzip(&encode(&profile_of(&[], vec![])));
    // Field 1001 again, holding `version: 2`. Protobuf merges the two.
    message.extend([0xca, 0x3e, 2, 0x08, 2]);
    assert_eq!(pprof::read(&message).err(), Some(ReadError::NewerVersion(2)));
}

#[test]
fn a_small_file_of_endless_records_is_refused() {
    let mut file = GzEncoder::new(Vec::new(), Compression::fast());
    file.write_all(&[0x32, 0].repeat(20_000_001)).unwrap();
    assert!(matches!(pprof::read(&file.finish().unwrap()), Err(ReadError::TooLarge(_))));
}
