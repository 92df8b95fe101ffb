//! The container, against what trace-cmd prints of it.
#![allow(clippy::unwrap_used)]

use std::fs::File;
use std::io::{self, Cursor, Seek, SeekFrom, Write};
use std::path::PathBuf;
use std::process::Command;

use stackprof_profile::format::trace_dat::Layout;
use stackprof_profile::format::trace_dat::file::Plan;
use stackprof_profile::model::{EventFormat, FieldValue, MAX_EVENT_BYTES};

const LAYOUTS: [Layout; 3] = [Layout::Version6, Layout::Version7, Layout::Version7Zstd];
const BUFFERS: [&str; 3] = ["", "first", "second"];
const FORMAT: &str = "name: note\nID: 7\nformat:
\tfield:unsigned short common_type;\toffset:0;\tsize:2;\tsigned:0;
\tfield:unsigned char common_flags;\toffset:2;\tsize:1;\tsigned:0;
\tfield:unsigned char common_preempt_count;\toffset:3;\tsize:1;\tsigned:0;
\tfield:int common_pid;\toffset:4;\tsize:4;\tsigned:1;

\tfield:int number;\toffset:8;\tsize:4;\tsigned:1;
\tfield:__data_loc char[] text;\toffset:12;\tsize:4;\tsigned:1;

print fmt: \"%d <%s>\", REC->number, __get_str(text)
";
const LONGEST_TEXT: usize = MAX_EVENT_BYTES - 17;
const HOUR_NS: u64 = 3_600_000_000_000;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Note {
    buffer: usize,
    cpu: u32,
    time_ns: u64,
    tid: u32,
    number: i32,
    text: String,
}

impl Note {
    /// As trace-cmd prints it, but for its spacing.
    fn line(&self) -> String {
        let Self { buffer, cpu, time_ns, tid, number, text } = self;
        let buffer = if *buffer == 0 { String::new() } else { format!("{}: ", BUFFERS[*buffer]) };
        let (seconds, ns) = (time_ns / 1_000_000_000, time_ns % 1_000_000_000);
        format!("{buffer}thread {tid}-{tid} [{cpu:03}] {seconds}.{ns:09}: note: {number} <{text}>")
    }
}

fn write(notes: &[Note], cpus: u32, layout: Layout, out: impl Write + Seek) -> io::Result<()> {
    let mut plan = Plan::new(cpus);
    let format = plan.add_format(&EventFormat::parse("test", FORMAT).unwrap())?;
    BUFFERS[1..].iter().try_for_each(|name| plan.add_buffer(name))?;
    (1..=3).for_each(|tid| plan.name_thread(tid, &format!("thread {tid}")));
    let mut event = Vec::new();
    plan.write(layout, out, |stream| {
        let place = stream.place();
        notes.iter().filter(|note| (note.buffer, note.cpu) == place).try_for_each(|note| {
            format.encode(note.tid, [FieldValue::Number(note.number.into()), note.text.as_str().into()], &mut event);
            stream.push(note.time_ns, &event)
        })
    })
}

struct Scratch(PathBuf);

impl Scratch {
    /// `None`, and the test is skipped, without trace-cmd.
    fn new(name: &str) -> Option<Self> {
        let found =
            Command::new("trace-cmd").output().inspect_err(|_| eprintln!("skipped: trace-cmd is not installed"));
        found.ok().map(|_| {
            Self(PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join(format!("{name}.{}.dat", std::process::id())))
        })
    }

    fn report(&self) -> Vec<String> {
        let output = Command::new("trace-cmd").args(["report", "-t"]).arg(&self.0).output().unwrap();
        assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
        let text = String::from_utf8(output.stdout).unwrap();
        let events = text.lines().filter(|line| line.contains("note:"));
        sorted(events.map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")))
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        _ = std::fs::remove_file(&self.0);
    }
}

fn sorted(lines: impl Iterator<Item = String>) -> Vec<String> {
    let mut lines: Vec<_> = lines.collect();
    lines.sort();
    lines
}

/// Sizes and gaps lie around those at which the encoding changes. Some CPUs and buffers stay empty.
fn random_notes(random: &mut fastrand::Rng, cpus: u32) -> Vec<Note> {
    let mut notes = Vec::new();
    for (buffer, cpu) in (0..BUFFERS.len()).flat_map(|buffer| (0..cpus).map(move |cpu| (buffer, cpu))) {
        let mut time_ns = random.u64(1..HOUR_NS);
        for _ in 0..[0, 0, 1, 20, 400][random.usize(..5)] {
            let gaps = [0, random.u64(..5000), (1 << 27) - 2 + random.u64(..4), random.u64(..9 * HOUR_NS)];
            let lengths = [random.usize(..8), random.usize(88..104), random.usize(..LONGEST_TEXT), LONGEST_TEXT];
            time_ns += gaps[random.usize(..4)];
            let text = (0..lengths[random.usize(..4)]).map(|_| random.alphanumeric()).collect();
            notes.push(Note { buffer, cpu, time_ns, tid: random.u32(1..=3), number: random.i32(..), text });
        }
    }
    notes
}

#[test]
fn trace_cmd_prints_and_converts_random_streams() {
    let (Some(file), Some(converted)) = (Scratch::new("random"), Scratch::new("converted")) else { return };
    for (seed, layout) in (0..8).flat_map(|seed| LAYOUTS.map(|layout| (seed, layout))) {
        let mut random = fastrand::Rng::with_seed(seed);
        let cpus = random.u32(1..5);
        let notes = if seed == 0 { Vec::new() } else { random_notes(&mut random, cpus) };
        write(&notes, cpus, layout, File::create(&file.0).unwrap()).unwrap();
        let expected = sorted(notes.iter().map(Note::line));
        assert!(file.report() == expected, "seed {seed}, {layout:?}");

        let mut convert = Command::new("trace-cmd");
        convert.args(["convert", "--file-version", "7", "-i"]).arg(&file.0).arg("-o").arg(&converted.0);
        assert!(convert.output().unwrap().status.success(), "seed {seed}, {layout:?}");
        assert!(converted.report() == expected, "converted: seed {seed}, {layout:?}");
    }
}

/// Leaves a hole in place of each whole chunk of pages.
struct Sparse(File);

impl Write for Sparse {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if bytes.len() < 100_000 {
            self.0.write(bytes)
        } else {
            self.0.seek_relative(bytes.len() as i64).map(|()| bytes.len())
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

impl Seek for Sparse {
    fn seek(&mut self, position: SeekFrom) -> io::Result<u64> {
        self.0.seek(position)
    }
}

#[test]
#[ignore = "slow: `rake spec:exhaustive` runs it"]
fn events_past_4_gib_are_found() {
    let Some(file) = Scratch::new("large") else { return };
    let last = Note { buffer: 1, cpu: 1, time_ns: HOUR_NS, tid: 1, number: 1, text: "last".into() };
    for layout in [Layout::Version6, Layout::Version7] {
        let mut plan = Plan::new(2);
        let (format, mut event) = (plan.add_format(&EventFormat::parse("test", FORMAT).unwrap()).unwrap(), Vec::new());
        plan.add_buffer(BUFFERS[1]).unwrap();
        plan.name_thread(1, "thread 1");
        format.encode(1, [FieldValue::Number(1), "last".into()], &mut event);
        let written = plan.write(layout, Sparse(File::create(&file.0).unwrap()), |stream| match stream.place() {
            (0, 0) => (0..(1 << 20) + 32).try_for_each(|_| stream.push(1, &[0; MAX_EVENT_BYTES])),
            (1, 1) => stream.push(last.time_ns, &event),
            _ => Ok(()),
        });
        written.unwrap();
        assert!(file.0.metadata().unwrap().len() > 1 << 32);
        assert_eq!(file.report(), [last.line()]);
    }
}

#[test]
fn a_full_output_is_an_error_wherever_it_ends() {
    let notes = random_notes(&mut fastrand::Rng::with_seed(3), 2);
    for layout in LAYOUTS {
        let mut whole = Cursor::new(Vec::new());
        write(&notes, 2, layout, &mut whole).unwrap();
        let length = whole.get_ref().len();
        for room in [0, 20, 2000, length / 2, length - 1] {
            assert!(
                write(&notes, 2, layout, Cursor::new(&mut vec![0; room][..])).is_err(),
                "{layout:?} in {room} bytes"
            );
        }
    }
}

#[test]
fn events_out_of_order_or_too_large_are_refused() {
    let pushing = |events: &[(u64, usize)]| {
        Plan::new(1).write(Layout::Version7, Cursor::new(Vec::new()), |stream| {
            events.iter().try_for_each(|&(time_ns, length)| stream.push(time_ns, &vec![0; length]))
        })
    };
    assert!(pushing(&[(2, 8), (2, MAX_EVENT_BYTES), (u64::MAX, 8)]).is_ok());
    assert!(pushing(&[(2, 8), (1, 8)]).unwrap_err().to_string().contains("order of time"));
    assert!(pushing(&[(2, MAX_EVENT_BYTES + 1)]).unwrap_err().to_string().contains("4,072"));
    assert!(Plan::new(1).add_buffer("").is_err());
}
