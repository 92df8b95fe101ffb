//! The event that each moment is.

use std::io;

use foldhash::HashMap;

use super::file::Plan;
use super::formats::{Type, describe};
use super::moments::{Buffer, Moment, SIGNAL_SPAN, What};
use super::samples::{SampleEncoder, pairs};
use super::switches::{self, OTHER_TASK, SCHED_SWITCH};
use crate::model::{EventFormat, FieldValue, Profile, Span};
use crate::transform::GC_SPAN;
use crate::wording::printable;

/// Above any id that the kernel gives to a thread.
const FIRST_SPARE_TID: u32 = 1 << 23;
/// System, name and what is printed. Each has the fields of `SPAN_FIELDS`.
const SPAN_EVENTS: [(&str, &str, &str); 7] = [
    ("ruby", "ruby_span_begin", "{kind} {name} [{details}]"),
    ("ruby", "ruby_span_end", "{kind} {name} duration_ns={duration_ns}"),
    ("ruby", "ruby_gc_begin", "[{details}]"),
    ("ruby", "ruby_gc_end", "duration_ns={duration_ns}"),
    ("syscalls", "syscall_enter", "{name}({details}) at {line}"),
    ("syscalls", "syscall_exit", "{name} = {result} duration_ns={duration_ns}"),
    ("syscalls", "signal", "{name} {details}"),
];
const SPAN_FIELDS: [(&str, Type); 7] = [
    ("duration_ns", Type::Long),
    ("cpu_known", Type::Int),
    ("kind", Type::Text),
    ("name", Type::Text),
    ("result", Type::Text),
    ("line", Type::Text),
    ("details", Type::Text),
];

pub struct Encoder<'a> {
    profile: &'a Profile,
    /// Ids and names.
    threads: Vec<(u32, String)>,
    samples: SampleEncoder<'a>,
    spans: Vec<EventFormat>,
    tracepoints: HashMap<String, EventFormat>,
    switch: EventFormat,
    event: Vec<u8>,
}

impl<'a> Encoder<'a> {
    pub fn new(profile: &'a Profile, plan: &mut Plan) -> io::Result<Self> {
        let threads = profile.threads.iter().zip(FIRST_SPARE_TID..);
        let threads: Vec<_> =
            threads.map(|(thread, spare)| (thread.tid.unwrap_or(spare), printable(&thread.caption()))).collect();
        plan.name_thread(0, OTHER_TASK);
        threads.iter().filter(|(_, name)| !name.trim().is_empty()).for_each(|(tid, name)| plan.name_thread(*tid, name));

        let mut declare = |format: &EventFormat| plan.add_format(format);
        let tracepoints = profile.event_formats.iter().map(|format| Ok((format.full_name(), declare(format)?)));
        let tracepoints: HashMap<_, _> = tracepoints.collect::<io::Result<_>>()?;
        let switch = tracepoints.get(SCHED_SWITCH).cloned().map_or_else(|| declare(&switches::format()?), Ok)?;
        let spans =
            SPAN_EVENTS.iter().map(|(system, name, print)| declare(&describe(system, name, &SPAN_FIELDS, print)?));
        let spans = spans.collect::<io::Result<_>>()?;
        let samples = SampleEncoder::new(profile, plan)?;
        Ok(Self { profile, threads, samples, spans, tracepoints, switch, event: Vec::new() })
    }

    /// `None` if the moment needs no event.
    pub fn encode(&mut self, moment: &Moment) -> Option<&[u8]> {
        let (profile, index) = (self.profile, moment.index as usize);
        if moment.what == What::Sample {
            let sample = profile.samples.get(index)?;
            self.samples.encode(
                sample,
                self.threads[sample.key.thread as usize].0,
                moment.is_cpu_known,
                &mut self.event,
            );
            return Some(&self.event);
        }
        let span = &profile.spans[index];
        let (tid, name) = &self.threads[span.thread as usize];
        match moment.what {
            // The kernel's own event says more.
            What::Preempted | What::FellAsleep if self.tracepoints.contains_key(SCHED_SWITCH) => return None,
            What::Preempted | What::FellAsleep | What::GotCpu => {
                let running = if moment.what == What::GotCpu { 0 } else { *tid };
                self.switch.encode(
                    running,
                    self.switch.values_in(&switches::fields(moment.what, *tid, name)),
                    &mut self.event,
                );
            }
            _ if moment.buffer == Buffer::Top => {
                let format = self.tracepoints.get(profile.caption_of(span))?;
                format.encode(*tid, format.values_in(profile.label_sets.get(span.attributes)), &mut self.event);
            }
            _ => self.encode_span(moment, span, *tid),
        }
        Some(&self.event)
    }

    fn encode_span(&mut self, moment: &Moment, span: &Span, tid: u32) {
        let (profile, has_ended) = (self.profile, moment.what == What::SpanEnded);
        let attribute = |name| printable(profile.attribute_of(span, name).unwrap_or(""));
        let others = || pairs(profile.label_sets.get(span.attributes).iter().filter(|(name, _)| name != "name"));
        let (format, details) = match (moment.buffer, span.kind.as_str()) {
            (Buffer::Syscalls, SIGNAL_SPAN) => (6, attribute("details")),
            (Buffer::Syscalls, _) => (4, attribute("args")),
            (_, GC_SPAN) => (2, others()),
            _ => (0, others()),
        };
        let numbers = [span.signed_duration_ns(), moment.is_cpu_known.into()].map(FieldValue::Number);
        let texts = [printable(&span.kind), attribute("name"), attribute("result"), attribute("line"), details];
        let values = numbers.into_iter().chain(texts.iter().map(|text| text.as_str().into()));
        self.spans[format + usize::from(has_ended)].encode(tid, values, &mut self.event);
    }
}
