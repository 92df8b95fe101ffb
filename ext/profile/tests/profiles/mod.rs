//! Random profiles, and every way of writing one.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use stackprof_profile::format::text::{self, Report, Style};
use stackprof_profile::format::{firefox, folded, html, tef};
use stackprof_profile::model::*;

pub fn config() -> ProptestConfig {
    ProptestConfig { cases: 200, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() }
}

type SampleParts = (Vec<(usize, Option<u32>)>, u32, Option<usize>, LabelSet, Option<u64>, [i64; 2]);

pub fn profiles() -> impl Strategy<Value = Profile> {
    let line = || prop::option::of(1..1000u32);
    let binary = ("[a-b]", prop::option::of("[0-1]{2}")).prop_map(|(path, build_id)| Binary { path, build_id }.into());
    let function = ("(?s).{0,8}", prop::option::of(".{1,8}"), line(), prop::option::of(binary));
    let labels = || vec(("[a-c]", ".{0,2}"), 0..2);
    let values = [-5..1i64 << 40, 0..1i64 << 40];
    let sample = (vec((0..4usize, line()), 0..6), 0..3u32, prop::option::of(0..5usize), labels());
    let sample = (sample, prop::option::of(1..1u64 << 50), values).prop_map(|((a, b, c, d), e, f)| (a, b, c, d, e, f));
    let span = (".{0,5}", 0..3u32, 0..1u64 << 50, 0..1u64 << 40, labels());
    (vec(function, 4), vec(sample, 0..30), vec(span, 0..4), any::<u32>()).prop_map(
        |(functions, samples, spans, pid)| {
            let functions: Vec<_> =
                functions.into_iter().map(|(name, file, line, binary)| Function { name, file, line, binary }).collect();
            let mut profile = profile_of(&functions, samples);
            for (kind, thread, start_ns, duration_ns, attributes) in spans {
                let attributes = profile.label_sets.intern(&attributes);
                profile.spans.push(Span { kind, thread, start_ns, duration_ns, attributes });
            }
            Profile { pid: Some(pid), ..profile }
        },
    )
}

pub fn profile_of(functions: &[Function], samples: Vec<SampleParts>) -> Profile {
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
            let address = address_in(&profile.stacks, caller, &functions[function], line);
            let function = profile.stacks.intern_named(&functions[function]);
            let frame = profile.stacks.intern_frame(Frame { function, line, address });
            profile.stacks.push(caller, frame)
        });
        let (labels, state) = (profile.label_sets.intern(&labels), state.map(|state| State::ALL[state]));
        profile.samples.push(Sample { key: SampleKey { stack, thread, labels, state }, time_ns, values: &values });
    }
    profile
}

/// A native call on an odd line is inlined, if its caller is in the same binary.
fn address_in(stacks: &Stacks<Function>, caller: StackId, function: &Function, line: Option<u32>) -> Option<Address> {
    let (caller, line) = (stacks.pop(caller).map(|(_, frame)| stacks.frame(frame)), line.unwrap_or(0));
    let host = caller.filter(|it| line % 2 == 1 && stacks.functions()[it.function as usize].binary == function.binary);
    let inlined = host.and_then(|host| host.address).map(|address| Address { is_inlined: true, ..address });
    function.binary.as_ref().map(|_| inlined.unwrap_or(Address { value: u64::from(line) + 1, is_inlined: false }))
}

pub fn report(profile: &Profile, methods: &[String], style: Style) -> String {
    text::write(&Report {
        profile,
        metric: profile.default_metric,
        limit: 5,
        methods,
        groups: None,
        style,
        with_idle: false,
        base_folder: None,
    })
}

/// Fails unless each writer gives what parses, with nothing from a name acting as markup or on a terminal.
pub fn check_every_writer(profile: &Profile) {
    let (metric, parse) =
        (profile.default_metric, |json: &[u8]| serde_json::from_slice::<serde_json::Value>(json).unwrap());
    let names: Vec<String> = profile.stacks.functions().iter().map(|function| function.name.clone()).collect();
    let texts =
        [report(profile, &[], Style::Plain), report(profile, &names, Style::Markdown), folded::write(profile, metric)];
    assert!(!texts.concat().contains(|c: char| c.is_control() && c != '\n'));
    assert!(parse(tef::write(profile, metric).as_bytes()).is_array());
    assert!(parse(&firefox::write(profile, metric, false).unwrap())["threads"][0].is_object());
    let page = html::write(&html::Page {
        profile,
        title: None,
        metric: Some(metric),
        with_source: false,
        base_folder: None,
        dashboard: None,
    });
    let data = page.split_once(r#"id="profile">"#).and_then(|(_, rest)| rest.split('<').next()).unwrap();
    assert_eq!(parse(data.as_bytes())["functions"].as_array().unwrap().len(), names.len());
}
