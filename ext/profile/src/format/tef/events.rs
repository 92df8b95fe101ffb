//! A JSON array of Chrome trace events, written one event at a time. It knows nothing of profiles.

use std::fmt::{self, Display, Formatter, Write};

use serde_json::{Value, json};

use crate::footprint::escaped_bytes;
use crate::task;

/// The row on which a viewer draws an event.
#[derive(Clone, Copy, Debug)]
pub struct Track {
    pub pid: u32,
    pub tid: u32,
}

#[derive(Clone, Copy, Debug)]
pub struct Event<'a> {
    pub name: &'a str,
    pub category: &'a str,
    pub track: Track,
    pub start_ns: i64,
    /// A JSON object, or null for none.
    pub args: &'a Value,
}

#[derive(Debug, Default)]
pub struct EventWriter {
    json: String,
}

impl EventWriter {
    /// An interval. On one track, intervals must nest or be apart.
    pub fn complete(&mut self, event: Event<'_>, duration_ns: u64) {
        self.push(event, format_args!(r#""ph":"X","dur":{}"#, Microseconds(duration_ns.into())));
    }

    /// A moment, marked across all tracks.
    pub fn instant(&mut self, event: Event<'_>) {
        self.push(event, format_args!(r#""ph":"i","s":"g""#));
    }

    pub fn name_process(&mut self, pid: u32, name: &str) {
        self.describe(Track { pid, tid: pid }, "process_name", &json!({ "name": name }));
    }

    pub fn name_track(&mut self, track: Track, name: &str) {
        self.describe(track, "thread_name", &json!({ "name": name }));
    }

    /// Lower ranks are drawn higher up.
    pub fn rank_track(&mut self, track: Track, rank: usize) {
        self.describe(track, "thread_sort_index", &json!({ "sort_index": rank }));
    }

    pub fn finish(self) -> String {
        if self.json.is_empty() { "[]\n".into() } else { self.json + "\n]\n" }
    }

    fn describe(&mut self, track: Track, name: &str, args: &Value) {
        self.push(Event { name, category: "__metadata", track, start_ns: 0, args }, format_args!(r#""ph":"M""#));
    }

    fn push(&mut self, event: Event<'_>, phase: fmt::Arguments<'_>) {
        let Event { track: Track { pid, tid }, args, .. } = event;
        task::claim_briefly(escaped_bytes(event.name) + escaped_bytes(event.category));
        let (name, category) = (Value::from(event.name), Value::from(event.category));
        let (json, start) = (&mut self.json, Microseconds(event.start_ns.into()));
        let bytes_before = json.len();
        json.push_str(if json.is_empty() { "[\n" } else { ",\n" });
        _ = write!(json, r#"{{"name":{name},"cat":{category},{phase},"ts":{start},"pid":{pid},"tid":{tid}"#);
        _ = if args.is_null() { write!(json, "}}") } else { write!(json, r#","args":{args}}}"#) };
        task::claim(json.len() - bytes_before);
    }
}

/// Nanoseconds, shown in the format's unit without the rounding of a float.
struct Microseconds(i128);

impl Display for Microseconds {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let (sign, ns) = (if self.0 < 0 { "-" } else { "" }, self.0.unsigned_abs());
        write!(out, "{sign}{}.{:03}", ns / 1000, ns % 1000)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn writes_an_array_with_times_in_microseconds() {
        assert_eq!(EventWriter::default().finish(), "[]\n");
        let (mut writer, args) = (EventWriter::default(), json!({ "retval": 3 }));
        let event =
            Event { name: "a\"b", category: "c", track: Track { pid: 1, tid: 2 }, start_ns: -1500, args: &args };
        writer.complete(event, 2_000_001);
        writer.instant(Event { args: &Value::Null, ..event });
        let expected = json!([
            { "name": "a\"b", "cat": "c", "ph": "X", "dur": 2000.001, "ts": -1.5, "pid": 1, "tid": 2, "args": args },
            { "name": "a\"b", "cat": "c", "ph": "i", "s": "g", "ts": -1.5, "pid": 1, "tid": 2 },
        ]);
        assert_eq!(serde_json::from_str::<Value>(&writer.finish()).unwrap(), expected);
    }
}
