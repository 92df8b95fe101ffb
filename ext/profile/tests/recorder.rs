//! The recorder's promise: whatever the samples say, each thread's totals are its clocks'.

#![cfg(test)]

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use stackprof_profile::model::*;
use stackprof_profile::recorder::{Recorder, Settings, Source, ThreadUsage, Weight};
use stackprof_profile::transform::top;

const MS: u64 = 1_000_000;
const CPU: usize = 1;
const WALL: usize = 2;

/// Stack `n` is `n` frames deep, and its leaf is function `f{n}`.
struct Ladder(Vec<Function>);

impl Ladder {
    fn new() -> Self {
        Self((0..50).map(|depth| Function::synthetic(&format!("f{depth}"))).collect())
    }
}

impl Source for Ladder {
    fn pop(&self, stack: StackId) -> Option<(StackId, Frame)> {
        Some((StackId(stack.0.checked_sub(1)?), Frame::new(stack.0, None)))
    }

    fn function(&self, id: FunctionId) -> &Function {
        &self.0[id as usize]
    }

    fn labels(&self, id: LabelSetId) -> std::borrow::Cow<'_, [(String, String)]> {
        self.endpoint(id).map(|name| ("endpoint".into(), name.into())).into_iter().collect()
    }

    fn endpoint(&self, id: LabelSetId) -> Option<&str> {
        [None, Some("short"), Some("long")][id.0 as usize]
    }
}

fn settings() -> Settings {
    let (max_depth, max_memory) = (100, usize::MAX);
    Settings {
        by_endpoint: false,
        timeline: true,
        cpu_time: true,
        frequency_hz: Some(1e3),
        max_depth,
        max_memory,
        waits_are_measured: true,
    }
}

/// A stack, a state, and whether its weight is measured.
type Observation = (u32, State, bool, u64);

fn record(settings: Settings, observations: &[Observation], usage: ThreadUsage) -> Profile {
    let mut recorder = Recorder::new(settings);
    let thread = recorder.open_thread();
    for (&(stack, state, measured, ns), time) in observations.iter().zip(1..) {
        let (estimated_ns, measured_ns) = if measured && !state.is_on_cpu() { (0, ns as i64) } else { (ns as i64, 0) };
        let key = SampleKey { stack: StackId(stack), thread, labels: LabelSetId::EMPTY, state: Some(state) };
        recorder.add(key, time, Weight { samples: 1, estimated_ns, measured_ns });
        if time % 7 == 0 {
            recorder.settle(&Ladder::new());
        }
    }
    recorder.settle(&Ladder::new());
    recorder.close_thread(Some(thread), usage);
    let profile = recorder.finish(Window::default());
    profile.validate().unwrap();
    profile
}

fn usage(cpu_ms: u64, wall_ms: u64, preempted_ms: u64) -> ThreadUsage {
    ThreadUsage {
        cpu_ns: cpu_ms * MS,
        wall_ns: wall_ms * MS,
        preempted_ns: preempted_ms * MS,
        ..ThreadUsage::default()
    }
}

fn self_ms(profile: &Profile, metric: usize) -> Vec<(&str, i128)> {
    let rows = top(profile, metric, 10).into_iter().filter(|row| row.self_value > 0);
    rows.map(|row| (row.function.name.as_str(), row.self_value / i128::from(MS))).collect()
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn totals_are_the_clocks(
        observations in vec((1..50u32, prop::sample::select(&State::ALL[..]), any::<bool>(), 1..20 * MS), 0..60),
        (cpu, off_cpu, preempted) in (0..500u64, 1..500u64, 0..600u64),
        (timeline, waits_are_measured, max_depth, max_memory) in (any::<bool>(), any::<bool>(), 3..60usize, 1..20_000usize),
    ) {
        let settings = Settings { timeline, waits_are_measured, max_depth, max_memory, ..settings() };
        let profile = record(settings, &observations, usage(cpu, cpu + off_cpu, preempted));
        let totals = [0, CPU, WALL].map(|metric| profile.total(metric) as u64);
        prop_assert_eq!(totals, [observations.len() as u64, cpu * MS, (cpu + off_cpu) * MS]);
        for sample in profile.samples.iter() {
            prop_assert!((0..=sample.values[WALL]).contains(&sample.values[CPU]));
            prop_assert!(profile.stacks.walk(sample.key.stack).count() <= max_depth);
        }
    }
}

#[test]
fn a_measured_wait_keeps_its_length_and_preemption_stretches_the_work() {
    let observations =
        [(1, State::Running, false, 4 * MS), (2, State::Running, false, 12 * MS), (3, State::Blocked, true, 100 * MS)];
    let profile = record(settings(), &observations, usage(20, 140, 0));
    assert_eq!(self_ms(&profile, CPU), [("f2", 15), ("f1", 5)]);
    assert_eq!(self_ms(&profile, WALL), [("f3", 100), ("f2", 30), ("f1", 10)]);
}

#[test]
fn preemption_of_native_code_is_not_counted_twice() {
    let observations =
        [(1, State::Running, false, 10 * MS), (2, State::Native, false, 10 * MS), (2, State::Blocked, true, 5 * MS)];
    let profile = record(settings(), &observations, usage(20, 32, 0));
    assert_eq!(self_ms(&profile, WALL), [("f1", 17), ("f2", 15)]);
}

#[test]
fn polled_waits_fill_what_preemption_does_not_explain() {
    let observations = [(1, State::Running, false, 20 * MS), (3, State::Blocked, false, 80 * MS)];
    let profile = record(Settings { waits_are_measured: false, ..settings() }, &observations, usage(20, 140, 10));
    assert_eq!(self_ms(&profile, WALL), [("f3", 110), ("f1", 30)]);
}

#[test]
fn one_sample_is_not_billed_for_a_whole_thread() {
    let profile = record(settings(), &[(1, State::Running, false, MS)], usage(1000, 1000, 0));
    assert_eq!(self_ms(&profile, CPU), [(Function::UNSAMPLED, 978), ("f1", 22)]);
}

fn tick(recorder: &mut Recorder, thread: ThreadId, stack: u32, labels: u32, ms: u64) {
    let key = SampleKey { stack: StackId(stack), thread, labels: LabelSetId(labels), state: Some(State::Running) };
    recorder.add(key, 1, Weight { samples: 1, estimated_ns: (ms * MS) as i64, measured_ns: 0 });
}

fn cpu_ms_by_depth(recorder: Recorder) -> Vec<(usize, i64)> {
    let profile = recorder.finish(Window::default());
    profile.validate().unwrap();
    let depth = |stack| profile.stacks.walk(stack).count();
    profile.samples.iter().map(|sample| (depth(sample.key.stack), sample.values[CPU] / MS as i64)).collect()
}

#[test]
fn each_endpoint_is_scaled_to_its_own_clocks_and_the_thread_to_the_rest() {
    let mut recorder = Recorder::new(Settings { timeline: false, by_endpoint: true, ..settings() });
    let thread = recorder.open_thread();
    for (stack, labels, ms) in [(2, 1, 145), (3, 2, 69), (4, 0, 10)] {
        tick(&mut recorder, thread, stack, labels, ms);
    }
    ["short", "long"].into_iter().for_each(|name| recorder.bill_endpoint(thread, name, &usage(100, 100, 0), None));
    recorder.settle(&Ladder::new());
    recorder.close_thread(Some(thread), usage(215, 215, 0));
    assert_eq!(cpu_ms_by_depth(recorder), [(2, 100), (3, 100), (4, 15)]);
}

#[test]
fn a_heavy_sample_of_the_first_phase_stands_for_that_phase_alone() {
    let mut recorder = Recorder::new(settings());
    let thread = recorder.open_thread();
    tick(&mut recorder, thread, 2, 0, 200);
    recorder.close_first_phase(thread, &usage(10, 10, 0));
    tick(&mut recorder, thread, 3, 0, 90);
    recorder.settle(&Ladder::new());
    recorder.close_thread(Some(thread), usage(100, 100, 0));
    assert_eq!(cpu_ms_by_depth(recorder), [(2, 10), (3, 90)]);
}
