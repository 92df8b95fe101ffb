//! pprof, ours or anyone's, to `Profile`.

use std::borrow::Cow;

use foldhash::HashMap;
use prost::Message;

use super::extension::{self, Extension};
use super::fields::{corrupt, fields};
use super::label::Label;
use super::locations::{self, LocationsIn};
use super::messages::{self, SAMPLE_FIELD, Tables};
use super::strings::StringsIn;
use super::tables;
use crate::Interner;
use crate::format::limits::{check_depth, check_records, check_stacks};
use crate::format::{ReadError, json};
use crate::model::{
    EventFormat, LabelSet, Metric, Profile, STATE_LABEL, Sample, SampleKey, Samples, Span, StackId, State, Stats,
    THREAD_ID_LABEL, THREAD_NAME_LABEL, Thread, ThreadId,
};
use crate::task;

/// One byte names a location, which holds a frame for each inlined call: a small file could ask for endless work.
const MAX_FRAMES_A_BYTE: usize = 32;

pub fn read(message: &[u8], was_gzipped: bool) -> Result<Profile, ReadError> {
    let (mut tables, spans) = tables::decode(message, was_gzipped)?;
    let strings = StringsIn::new(std::mem::take(&mut tables.strings), message.len());
    let (profile, threads, keys_by_labels) = Default::default();
    let mut reader =
        Reader { strings, profile, threads, keys_by_labels, frames_left: MAX_FRAMES_A_BYTE * message.len() };
    reader.header(&tables)?;

    let locations = locations::read(&tables, &reader.strings, &mut reader.profile.stacks)?;
    let mut sums = Samples::new(reader.profile.metrics.len());
    let mut sample = messages::Sample::default();
    for field in fields(message).flatten().filter(|field| field.number == SAMPLE_FIELD) {
        decode_record(&mut sample, field.payload)?;
        if sample.values.len() != sums.width() {
            return Err(corrupt("a sample does not have one value per sample type"));
        }
        sums.push(Sample { key: reader.key(&sample, &locations)?, time_ns: None, values: &sample.values });
    }
    match tables.extension {
        Some(extension) => reader.extension(extension, sums, &spans)?,
        None => reader.profile.samples = sums,
    }

    let profile = Profile { threads: reader.threads.into_iter().collect(), ..reader.profile };
    profile.validate().map_err(corrupt)?;
    Ok(profile)
}

/// Replaces `record`, which is a sample or a span. A label of two bytes becomes a `Label`, in a list that doubles.
fn decode_record(record: &mut impl Message, payload: &[u8]) -> Result<(), ReadError> {
    task::claim_briefly(size_of::<Label>() * payload.len());
    record.clear();
    record.merge(payload).map_err(corrupt)
}

struct Reader {
    strings: StringsIn,
    profile: Profile,
    threads: Interner<Thread>,
    /// This cache has a long label read once, however many samples have it.
    keys_by_labels: HashMap<Vec<Label>, SampleKey>,
    frames_left: usize,
}

impl Reader {
    fn header(&mut self, tables: &Tables) -> Result<(), ReadError> {
        let (strings, profile) = (&self.strings, &mut self.profile);
        for sample_type in &tables.sample_types {
            profile
                .metrics
                .push(Metric { name: strings.copy(sample_type.name)?, unit: strings.copy(sample_type.unit)? });
        }
        let named = profile.metric_index(strings.get(tables.default_sample_type)?);
        profile.default_metric = named.unwrap_or(profile.metrics.len() - 1);
        profile.window.start_unix_ns = Some(tables.time_nanos).filter(|&ns| ns != 0);
        profile.window.duration_ns = u64::try_from(tables.duration_nanos).ok().filter(|&ns| ns != 0);
        for &comment in &tables.comments {
            profile.stats.notes.push(strings.copy(comment)?);
        }
        Ok(())
    }

    fn key(&mut self, sample: &messages::Sample, locations: &LocationsIn) -> Result<SampleKey, ReadError> {
        let (mut stack, mut depth) = (StackId::EMPTY, 0);
        for id in sample.location_ids.iter().rev() {
            let frames = locations.get(id).ok_or_else(|| corrupt(format!("location {id} is missing")))?;
            self.frames_left =
                self.frames_left.checked_sub(frames.len()).ok_or(ReadError::TooLarge("32 frames a byte"))?;
            depth += frames.len();
            check_depth(depth)?;
            stack = frames.iter().rev().fold(stack, |caller, &frame| self.profile.stacks.push(caller, frame));
        }
        task::step(depth);
        check_stacks(&self.profile.stacks)?;

        if let Some(&key) = self.keys_by_labels.get(&sample.labels) {
            return Ok(SampleKey { stack, ..key });
        }
        task::claim(2 * size_of::<(Vec<Label>, SampleKey)>() + size_of_val(sample.labels.as_slice()));
        let (mut thread, mut state, mut own) = (Thread::default(), None, LabelSet::new());
        for (name, value) in self.labels(&sample.labels)? {
            match (name.as_str(), value.parse().ok(), State::from_name(&value)) {
                (THREAD_ID_LABEL, Some(tid), _) => thread.tid = Some(tid),
                (THREAD_NAME_LABEL, ..) => thread.name = Some(value),
                (STATE_LABEL, _, Some(named)) => state = Some(named),
                _ => own.push((name, value)),
            }
        }
        let key = SampleKey { stack, thread: self.thread(thread), labels: self.profile.label_sets.intern(&own), state };
        self.keys_by_labels.insert(sample.labels.clone(), key);
        Ok(key)
    }

    fn labels(&self, labels: &[Label]) -> Result<LabelSet, ReadError> {
        task::claim_briefly(4 * (size_of::<String>() + task::BLOCK_BYTES) * labels.len());
        let mut text_bytes = 0;
        let pair = |label: &Label| {
            let value = match label.number.filter(|_| label.text == 0) {
                Some(number) => Cow::Owned(number.to_string()),
                None => self.strings.get(label.text)?.into(),
            };
            let name = self.strings.get(label.key)?;
            text_bytes += name.len() + value.len();
            Ok((name, value))
        };
        let pairs: Vec<_> = labels.iter().map(pair).collect::<Result<_, ReadError>>()?;
        task::claim_briefly(text_bytes);
        Ok(pairs.into_iter().map(|(name, value)| (name.into(), value.into())).collect())
    }

    fn thread(&mut self, thread: Thread) -> ThreadId {
        let bytes = 3 * size_of::<Thread>() + thread.name.as_ref().map_or(0, String::len);
        let (index, is_new) = self.threads.insert_full(thread);
        task::claim(if is_new { bytes } else { 0 });
        index as ThreadId
    }

    fn extension(&mut self, extension: Extension, sums: Samples, spans: &[&[u8]]) -> Result<(), ReadError> {
        let start_monotonic_ns = extension.start_monotonic_ns;
        self.profile.window.start_monotonic_ns = start_monotonic_ns;
        self.profile.window.duration_ns.get_or_insert(0);
        self.profile.pid = extension.pid;
        self.profile.stats = Stats {
            requested_hz: extension.requested_hz,
            reached_hz: extension.reached_hz,
            overhead_ns: extension.overhead_ns,
            preempted_ns: extension.preempted_ns,
            gvl_waits_are_measured: extension.gvl_waits_are_measured,
            lost: extension.lost,
            notes: extension.notes,
            process_memory: extension.process_memory,
            requests: extension.requests.map(|endpoints| endpoints.by_name),
        };
        self.profile.metadata = match json::parse(&extension.metadata_json).map_err(corrupt)? {
            serde_json::Value::Object(metadata) => metadata,
            _ => return Err(corrupt("its metadata is not a JSON object")),
        };
        self.profile.samples = split_by_time(sums, &extension.timeline, start_monotonic_ns)?;
        for format in &extension.event_formats {
            let format = EventFormat::parse(&format.system, &format.text);
            self.profile.event_formats.push(format.ok_or_else(|| corrupt("a tracepoint's format is not understood"))?);
        }
        let mut span = extension::Span::default();
        for payload in spans {
            decode_record(&mut span, payload)?;
            task::claim(size_of::<Span>());
            let name = span.thread_name.map(|name| self.strings.get(name)).transpose()?.map(Into::into);
            let attributes = self.labels(&span.attributes)?;
            let span = Span {
                kind: self.strings.copy(span.kind)?,
                thread: self.thread(Thread { tid: span.thread_id, name }),
                start_ns: start_monotonic_ns.wrapping_add(span.start_ns as u64),
                duration_ns: span.duration_ns,
                attributes: self.profile.label_sets.intern(&attributes),
            };
            self.profile.spans.push(span);
        }
        Ok(())
    }
}

/// The timeline's samples in their order, then whatever they leave of each sum.
fn split_by_time(mut sums: Samples, mut timeline: &[u8], mut time_ns: u64) -> Result<Samples, ReadError> {
    let mut samples = Samples::new(sums.width());
    let mut values = vec![0; sums.width()];
    let mut timed = vec![false; sums.len()];
    while !timeline.is_empty() {
        let index = extension::take_sint(&mut timeline)? as usize;
        let key = sums.get(index).ok_or_else(|| corrupt("the timeline names a missing sample"))?.key;
        time_ns = time_ns.wrapping_add(extension::take_sint(&mut timeline)? as u64);
        for (value, sum) in values.iter_mut().zip(sums.values_mut(index)) {
            *value = extension::take_sint(&mut timeline)?;
            *sum = sum.wrapping_sub(*value);
        }
        timed[index] = true;
        check_records(samples.len())?;
        samples.push(Sample { key, time_ns: Some(time_ns), values: &values });
    }
    let left_over = sums.iter().zip(timed).filter(|(sum, timed)| !timed || sum.values.iter().any(|&value| value != 0));
    left_over.for_each(|(sum, _)| samples.push(sum));
    Ok(samples)
}
