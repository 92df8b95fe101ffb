//! The file format: whole round trips, and bad input.

#![cfg(test)]

mod profiles;

use std::collections::BTreeMap;
use std::io::{Read, Write};

use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use profiles::*;
use proptest::collection::vec;
use proptest::prelude::*;
use stackprof_profile::format::text::Style;
use stackprof_profile::format::{self, ReadError, pprof};
use stackprof_profile::model::*;

/// All that a profile means, without its ids: timed samples in order, the sums of the rest, spans and header.
fn meaning(profile: &Profile) -> impl PartialEq + std::fmt::Debug + use<> {
    let (mut timed, mut sums) = (Vec::new(), BTreeMap::<String, [i64; 2]>::new());
    for sample in profile.samples.iter() {
        let frames = profile.stacks.walk(sample.key.stack).map(|frame| profile.stacks.frame(frame));
        let frames: Vec<_> =
            frames.map(|f| (&profile.stacks.functions()[f.function as usize], f.line, f.address)).collect();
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

proptest! {
    #![proptest_config(config())]

    #[test]
    fn a_profile_comes_back_whole(profile in profiles()) {
        profile.validate().unwrap();
        prop_assert_eq!(meaning(&format::read(&encode(&profile)).unwrap()), meaning(&profile));
    }

    #[test]
    fn every_cut_is_found(profile in profiles(), cut in any::<prop::sample::Index>()) {
        let file = encode(&profile);
        prop_assert_eq!(format::read(&file[..2 + cut.index(file.len() - 2)]).err(), Some(ReadError::Truncated));
    }

    #[test]
    fn damage_is_refused_or_leaves_a_usable_profile(
        profile in profiles(),
        changes in vec((any::<prop::sample::Index>(), any::<u8>()), 1..4),
    ) {
        let mut message = gunzip(&encode(&profile));
        changes.iter().for_each(|(at, byte)| *at.get_mut(&mut message) = *byte);
        if let Ok(read) = format::read(&message) {
            check_every_writer(&read);
            prop_assert!(format::read(&encode(&read)).is_ok());
        }
    }
}

#[test]
fn a_very_deep_stack_needs_no_recursion() {
    let profile =
        profile_of(&[Function::synthetic("f")], vec![(vec![(0, None); 100_000], 0, None, vec![], None, [1, 1])]);
    let read = format::read(&encode(&profile)).unwrap();
    assert_eq!(read.stacks.walk(read.samples.get(0).unwrap().key.stack).count(), 100_000);
    assert!(report(&read, &[], Style::Plain).contains("100.0%  f"));
    check_every_writer(&read);
}

#[test]
fn a_newer_version_is_refused() {
    let mut message = gunzip(&encode(&profile_of(&[], vec![])));
    // Field 1001 again, holding `version: 2`. Protobuf merges the two.
    message.extend([0xca, 0x3e, 2, 0x08, 2]);
    assert_eq!(format::read(&message).err(), Some(ReadError::NewerVersion(2)));
}

#[test]
fn a_small_file_of_endless_records_is_refused() {
    let mut file = GzEncoder::new(Vec::new(), Compression::fast());
    file.write_all(&[0x32, 0].repeat(20_000_001)).unwrap();
    assert!(matches!(format::read(&file.finish().unwrap()), Err(ReadError::TooLarge(_))));
}

#[test]
fn a_long_name_used_without_end_is_refused() {
    // One sample type, the strings "" and a megabyte, and functions that all have the second as their name.
    let mut message = vec![0x0a, 0, 0x32, 0, 0x32, 0x80, 0x80, 0x40];
    message.extend(b"x".repeat(1 << 20));
    message.extend([0x2a, 2, 0x10, 1].repeat(100_000));
    assert!(matches!(format::read(&message), Err(ReadError::TooLarge(_))));
}
