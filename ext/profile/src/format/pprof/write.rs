//! `Profile` to gzipped pprof.

use std::io::{self, BufWriter, Write};

use prost::Message;

use super::extension::{self, Extension};
use super::label::Label;
use super::locations::LocationsOut;
use super::messages::{self, SAMPLE_FIELD, Tables, ValueType};
use super::strings::StringsOut;
use crate::Interner;
use crate::footprint::header_bytes;
use crate::format::gzip;
use crate::model::{Metric, Profile, SampleKey};
use crate::recorder::ALLOC_OBJECTS;
use crate::task;

pub fn write(profile: &Profile, out: impl Write) -> io::Result<()> {
    let mut out = BufWriter::with_capacity(1 << 15, gzip::packer(out));
    let (mut strings, mut locations) = (StringsOut::new(), LocationsOut::new(&profile.stacks));
    let Aggregate { keys, sums, timeline } = Aggregate::of(profile);

    let (mut sample, mut bytes) = (messages::Sample::default(), Vec::new());
    for (&key, values) in keys.iter().zip(sums.chunks(profile.metrics.len().max(1))) {
        sample.clear();
        locations.list(key.stack, &mut sample.location_ids);
        sample.values.extend_from_slice(values);
        sample.labels.extend(profile.labels_of(key).iter().map(|(name, value)| label(&mut strings, name, value)));
        bytes.clear();
        prost::encoding::message::encode(SAMPLE_FIELD, &sample, &mut bytes);
        out.write_all(&bytes)?;
    }

    let extension = Some(extension(profile, timeline, &mut strings));
    let tables = Tables { extension, ..tables(profile, locations, &mut strings) };
    out.write_all(&Tables { strings: strings.into_table(), ..tables }.encode_to_vec())?;
    out.into_inner()?.finish().map(drop)
}

/// pprof gets one sample per key. The timeline says how timed samples make up those sums.
struct Aggregate {
    keys: Interner<SampleKey>,
    sums: Vec<i64>,
    timeline: Vec<u8>,
}

impl Aggregate {
    fn of(profile: &Profile) -> Self {
        let width = profile.metrics.len();
        let mut all = Self { keys: Interner::default(), sums: Vec::new(), timeline: Vec::new() };
        let mut previous_ns = profile.window.start_monotonic_ns;
        for sample in profile.samples.iter() {
            let (index, is_new) = all.keys.insert_full(sample.key);
            let timeline_bytes = all.timeline.len();
            all.sums.resize(all.keys.len() * width, 0);
            for (sum, value) in all.sums[index * width..].iter_mut().zip(sample.values) {
                *sum = sum.saturating_add(*value);
            }
            if let Some(time_ns) = sample.time_ns {
                let head = [index as i64, time_ns.wrapping_sub(previous_ns) as i64];
                head.iter().chain(sample.values).for_each(|&value| extension::push_sint(&mut all.timeline, value));
                previous_ns = time_ns;
            }
            let key_bytes = if is_new { 2 * size_of::<SampleKey>() + size_of_val(sample.values) } else { 0 };
            task::claim(key_bytes + 2 * (all.timeline.len() - timeline_bytes));
        }
        all
    }
}

/// An empty value would be string 0, which pprof takes for a numeric label: `read` tells them apart by `number`.
fn label(strings: &mut StringsOut, name: &str, value: &str) -> Label {
    Label { key: strings.index(name), text: strings.index(value), number: None }
}

fn tables(profile: &Profile, locations: LocationsOut<'_>, strings: &mut StringsOut) -> Tables {
    let mut value_type = |name, unit| ValueType { name: strings.index(name), unit: strings.index(unit) };
    let sample_types: Vec<_> = profile.metrics.iter().map(|metric| value_type(&metric.name, &metric.unit)).collect();
    let stats = &profile.stats;
    // Grafana knows a memory profile by its period's type, and takes any other for a rate.
    let is_memory =
        !profile.metrics.is_empty() && profile.metrics.iter().all(|it| it.is_level() || it.name == ALLOC_OBJECTS);
    let (period_name, period_unit) =
        if is_memory { ("space", Metric::BYTES) } else { (Metric::CPU, Metric::NANOSECONDS) };
    let period_type = stats.requested_hz.map(|_| value_type(period_name, period_unit));
    let losses = stats.lost.iter().map(|(reason, count)| format!("Lost: {count} {reason}"));

    let (mappings, locations) = locations.into_tables(strings);
    let functions = profile.stacks.functions().iter().zip(1..).map(|(function, id)| messages::Function {
        id,
        name: strings.index(&function.name),
        system_name: 0,
        filename: strings.index(function.file.as_deref().unwrap_or("")),
        start_line: function.line.unwrap_or(0).into(),
    });
    Tables {
        mappings,
        locations,
        functions: functions.collect(),
        time_nanos: profile.window.start_unix_ns.unwrap_or(0),
        duration_nanos: profile.window.duration_ns.unwrap_or(0) as i64,
        period_type,
        period: stats.requested_hz.map_or(0, |hz| if is_memory { 1 } else { (1e9 / hz) as i64 }),
        comments: losses.chain(stats.notes.iter().cloned()).map(|comment| strings.index(&comment)).collect(),
        default_sample_type: sample_types.get(profile.default_metric).map_or(0, |metric| metric.name),
        sample_types,
        ..Tables::default()
    }
}

fn extension(profile: &Profile, timeline: Vec<u8>, strings: &mut StringsOut) -> Extension {
    let spans = profile.spans.iter().map(|span| {
        let (thread, attributes) = (&profile.threads[span.thread as usize], profile.label_sets.get(span.attributes));
        task::claim(2 * size_of::<extension::Span>() + size_of_val(attributes));
        extension::Span {
            kind: strings.index(&span.kind),
            start_ns: span.start_ns.wrapping_sub(profile.window.start_monotonic_ns) as i64,
            duration_ns: span.duration_ns,
            thread_id: thread.tid,
            thread_name: thread.name.as_deref().map(|name| strings.index(name)),
            attributes: attributes.iter().map(|(name, value)| label(strings, name, value)).collect(),
        }
    });
    task::claim(header_bytes(profile));
    Extension {
        version: extension::VERSION,
        start_monotonic_ns: profile.window.start_monotonic_ns,
        pid: profile.pid,
        requested_hz: profile.stats.requested_hz,
        reached_hz: profile.stats.reached_hz,
        overhead_ns: profile.stats.overhead_ns,
        preempted_ns: profile.stats.preempted_ns,
        gvl_waits_are_measured: profile.stats.gvl_waits_are_measured,
        process_memory: profile.stats.process_memory,
        requests: profile.stats.requests.clone().map(|by_name| extension::Endpoints { by_name }),
        lost: profile.stats.lost.clone(),
        notes: profile.stats.notes.clone(),
        metadata_json: serde_json::Value::from(profile.metadata.clone()).to_string(),
        timeline,
        spans: spans.collect(),
        event_formats: (profile.event_formats.iter())
            .map(|format| extension::EventFormat { system: format.system().into(), text: format.text().into() })
            .collect(),
    }
}
