//! One connection, from its question to the end of its answer. Nothing here blocks.

use std::io::{ErrorKind, Read, Write};
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::net::UnixStream;

use serde_json::Value;

use super::dump::Question;
use crate::platform::local_socket::Held;
use crate::platform::readiness::Interest;
use crate::platform::{Doorbell, clock};

const PROTOCOL: u64 = 1;
const LONGEST_QUESTION: usize = 16 << 10;
/// For each of its stages.
const PATIENCE_NS: u64 = 5_000_000_000;

const NOT_UNDERSTOOD: &str = "it does not understand this command; use the stackprof-rs of the gem that it has loaded";
const NO_DOORBELL: &str = "the program has taken the signal that starts a recording, so only `dump` can look into it";
const NO_RUBY: &str = "it ran no Ruby for 5 s: a C call holds the GVL, or the main thread is in one that cannot be \
    interrupted. `stackprof-rs dump` shows which";

enum Stage {
    Asking(Vec<u8>),
    BeingAnswered,
    /// For Ruby to fetch.
    Ordering(Value),
    /// With how much has been sent.
    Sending(Vec<u8>, usize),
}

pub struct Client {
    stream: Held<UnixStream>,
    stage: Stage,
    deadline: u64,
}

pub enum Progress {
    Waiting,
    Asks(Question),
    Done,
}

impl Client {
    pub fn new(stream: Held<UnixStream>) -> Self {
        Self { stream, stage: Stage::Asking(Vec::new()), deadline: clock::monotonic() + PATIENCE_NS }
    }

    fn enter(&mut self, stage: Stage) {
        (self.stage, self.deadline) = (stage, clock::monotonic() + PATIENCE_NS);
    }

    pub fn send(&mut self, kind: &str, content: &str) {
        self.enter(Stage::Sending(format!("{kind} {}\n{content}", content.len()).into_bytes(), 0));
    }

    pub fn interest(&self) -> Option<Interest> {
        let fd = self.stream.get()?.as_raw_fd();
        match self.stage {
            Stage::Asking(_) => Some(Interest::Reading(fd)),
            Stage::Sending(..) => Some(Interest::Writing(fd)),
            Stage::BeingAnswered | Stage::Ordering(_) => None,
        }
    }

    pub fn is_asking(&self) -> bool {
        matches!(self.stage, Stage::Asking(_))
    }

    pub fn is_ordering(&self) -> bool {
        matches!(self.stage, Stage::Ordering(_))
    }

    pub fn into_order(self) -> Option<(RawFd, Value)> {
        let Stage::Ordering(order) = self.stage else { return None };
        Some((self.stream.hand_over()?, order))
    }

    pub fn advance(&mut self, doorbell: Option<Doorbell>) -> Progress {
        let is_late = clock::monotonic() > self.deadline;
        if is_late && self.is_ordering() {
            self.send("error", NO_RUBY);
            return Progress::Waiting;
        }
        let Some(mut stream) = self.stream.get().filter(|_| !is_late) else { return Progress::Done };
        let moved = match &mut self.stage {
            Stage::Asking(line) => {
                let mut piece = [0; 4096];
                stream.read(&mut piece).inspect(|&length| line.extend(&piece[..length]))
            }
            Stage::Sending(bytes, sent) => stream.write(&bytes[*sent..]).inspect(|length| *sent += length),
            Stage::BeingAnswered | Stage::Ordering(_) => return Progress::Waiting,
        };
        match (moved, &self.stage) {
            (Err(error), _) if error.kind() == ErrorKind::WouldBlock => Progress::Waiting,
            (Err(_) | Ok(0), _) => Progress::Done,
            (_, Stage::Sending(bytes, sent)) if *sent == bytes.len() => Progress::Done,
            (_, Stage::Asking(line)) if line.contains(&b'\n') || line.len() > LONGEST_QUESTION => {
                self.hear(serde_json::from_slice(line).unwrap_or_default(), doorbell)
            }
            _ => Progress::Waiting,
        }
    }

    fn hear(&mut self, message: Value, doorbell: Option<Doorbell>) -> Progress {
        let question = match message["command"].as_str().filter(|_| message["version"] == PROTOCOL) {
            Some("requests") => Question::Requests,
            Some("threads") => Question::Threads,
            Some("record" | "windows") if doorbell.is_some_and(Doorbell::ring) => {
                self.enter(Stage::Ordering(message));
                return Progress::Waiting;
            }
            command => {
                self.send(
                    "error",
                    if matches!(command, Some("record" | "windows")) { NO_DOORBELL } else { NOT_UNDERSTOOD },
                );
                return Progress::Waiting;
            }
        };
        self.enter(Stage::BeingAnswered);
        Progress::Asks(question)
    }
}
