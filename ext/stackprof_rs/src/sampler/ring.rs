//! The one queue from wherever samples are taken to the sampler. The writing side runs in signal handlers.
//!
//! Locking: every stack walk happens under the writer's lock, which handlers only try. A collection takes that lock
//! before it marks what is queued, so a writer that sees no collection running has its frames marked by the next one.
//! Whoever needs both locks takes the sampler's first.
//!
//! A stack is sent as the frames that differ from the stack before it, so deep stacks cost little.

use std::sync::{Mutex, MutexGuard, PoisonError, TryLockError};

use rtrb::{Consumer, Producer, RingBuffer};
use stackprof_linux::sys::Wakeup;
use stackprof_linux::sys::signal_context::SignalContext;
use stackprof_profile::model::State;

use super::native::Outbox;
use super::slots::{SlotId, Word};
use crate::vm::Object;
use crate::vm::walk::{Frames, Walker};

const CAPACITY_WORDS: usize = 1 << 17;
const HEADER_WORDS: usize = 6;
/// Kept for records without a stack, so that a full ring loses stacks before it loses time.
const RESERVED_WORDS: usize = 1 << 12;
/// About as long as a walk takes.
const SPINS_FOR_LOCK: usize = 500;

/// Wakes the watchdog, which empties the ring.
pub static WAKEUP: Wakeup = Wakeup::new();
/// Records that did not fit at all.
pub static DROPPED: Word = Word::new();
static WRITER: Mutex<Option<Writer>> = Mutex::new(None);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event {
    /// The thread was on a CPU; the weight is an estimate.
    Tick,
    /// The thread waited for a measured time.
    Wait,
    /// A poll found the thread waiting; the weight is an estimate.
    Stall,
    /// It is still in the wait that the last poll found.
    StallGoesOn,
    /// For the timeline. Has no stack.
    GcPause,
    /// Has no weight: only gives the stack for a later `Stack::AsBefore`.
    Bookmark,
    /// A fiber waited for a measured time while its thread ran others. Only its calls count this.
    Away,
}

impl Event {
    const ALL: [Self; 7] =
        [Self::Tick, Self::Wait, Self::Stall, Self::StallGoesOn, Self::GcPause, Self::Bookmark, Self::Away];
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stack {
    /// The one that `Writer::walk` has just read.
    Walked,
    /// That of the thread's last record in the same state.
    AsBefore,
    LostToFault,
    LostToGc,
    LostUnguarded,
    LostToFullRing,
}

impl Stack {
    const ALL: [Self; 6] =
        [Self::Walked, Self::AsBefore, Self::LostToFault, Self::LostToGc, Self::LostUnguarded, Self::LostToFullRing];

    /// The reason to report if no stack can be given.
    pub fn loss(self) -> &'static str {
        match self {
            Self::Walked | Self::LostToFault => "walk_fault",
            Self::AsBefore | Self::LostToGc => "during_gc",
            Self::LostUnguarded => "walk_unguarded",
            Self::LostToFullRing => "queue_full",
        }
    }
}

/// Whether registers and stack bytes were sent beside a record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Captured {
    No,
    Yes,
    NoRoom,
}

impl Captured {
    const ALL: [Self; 3] = [Self::No, Self::Yes, Self::NoRoom];
    pub const LOSS: &str = "native_queue_full";
}

#[derive(Clone, Copy, Debug)]
pub struct Record {
    pub slot: SlotId,
    pub serial: u64,
    pub event: Event,
    pub state: State,
    pub stack: Stack,
    pub captured: Captured,
    pub labels: Object,
    pub scope: u64,
    pub end_ns: u64,
    pub weight_ns: u64,
}

impl Record {
    pub fn new(slot: SlotId, event: Event, state: State, stack: Stack, end_ns: u64, weight_ns: u64) -> Self {
        let (serial, labels) = (slot.serial.get(), Object(slot.labels.get() as usize));
        Self {
            slot,
            serial,
            event,
            state,
            stack,
            captured: Captured::No,
            labels,
            scope: slot.scope.get(),
            end_ns,
            weight_ns,
        }
    }

    fn header(&self, kept: usize, added: usize) -> [u64; HEADER_WORDS] {
        let kinds =
            self.event as u64 | (self.state as u64) << 4 | (self.stack as u64) << 8 | (self.captured as u64) << 12;
        let who = self.serial << 32 | u64::from(self.slot.0) << 16;
        [who | kinds, self.labels.0 as u64, self.scope, self.end_ns, self.weight_ns, (kept as u64) << 32 | added as u64]
    }

    fn from_header([first, labels, scope, end_ns, weight_ns, counts]: [u64; HEADER_WORDS]) -> (Self, usize, usize) {
        let kind = |shift: u32| (first >> shift & 0xf) as usize;
        let record = Self {
            slot: SlotId((first >> 16) as u16),
            serial: first >> 32,
            event: Event::ALL[kind(0)],
            state: State::ALL[kind(4)],
            stack: Stack::ALL[kind(8)],
            captured: Captured::ALL[kind(12)],
            labels: Object(labels as usize),
            scope,
            end_ns,
            weight_ns,
        };
        (record, (counts >> 32) as usize, counts as u32 as usize)
    }
}

pub struct Writer {
    producer: Producer<u64>,
    walked: Walker,
    /// The stack that the reader holds, unless `walked_was_sent`.
    sent: Walker,
    walked_was_sent: bool,
    captures: Option<Outbox>,
}

pub struct WriterGuard(MutexGuard<'static, Option<Writer>>);

/// Not for signal handlers.
pub fn lock() -> WriterGuard {
    WriterGuard(WRITER.lock().unwrap_or_else(PoisonError::into_inner))
}

/// Gives up soon: the holder may be the very code that the signal interrupted.
pub fn try_lock() -> Option<WriterGuard> {
    (0..SPINS_FOR_LOCK).find_map(|_| match WRITER.try_lock() {
        Ok(guard) => Some(WriterGuard(guard)),
        Err(TryLockError::Poisoned(poisoned)) => Some(WriterGuard(poisoned.into_inner())),
        Err(TryLockError::WouldBlock) => {
            std::hint::spin_loop();
            None
        }
    })
}

impl WriterGuard {
    /// Reads `thread`'s stack, or the caller's, for the next `push`.
    pub fn walk(&mut self, thread: Option<Object>) -> Stack {
        let Some(writer) = self.0.as_mut() else { return Stack::LostToFault };
        if std::mem::take(&mut writer.walked_was_sent) {
            std::mem::swap(&mut writer.walked, &mut writer.sent);
        }
        writer.walked.walk(thread).map_or(Stack::LostToFault, |()| Stack::Walked)
    }

    pub fn send_captures_to(&mut self, outbox: Outbox) {
        if let Some(writer) = self.0.as_mut() {
            writer.captures = Some(outbox);
        }
    }

    /// For the record that will be pushed next, with this time. Needs the walk's guard.
    pub fn capture(&mut self, context: SignalContext<'_>, end_ns: u64) -> Captured {
        let outbox = self.0.as_mut().and_then(|writer| writer.captures.as_mut());
        if outbox.is_some_and(|outbox| outbox.send(context, end_ns)) { Captured::Yes } else { Captured::NoRoom }
    }

    pub fn push(&mut self, record: Record) {
        if let Some(writer) = self.0.as_mut() {
            let free_before = writer.producer.slots();
            writer.push(record, free_before);
            if free_before >= CAPACITY_WORDS / 2 && writer.producer.slots() < CAPACITY_WORDS / 2 {
                WAKEUP.wake();
            }
        }
    }
}

fn from_root(frames: Frames<'_>) -> impl Iterator<Item = (usize, i32)> {
    frames.objects.iter().copied().zip(frames.lines.iter().copied()).rev()
}

impl Writer {
    fn push(&mut self, mut record: Record, free: usize) {
        let frames = self.walked.frames();
        let (mut kept, mut added) = (0, 0);
        if record.stack == Stack::Walked {
            let before = if self.walked_was_sent { frames } else { self.sent.frames() };
            kept = from_root(frames).zip(from_root(before)).take_while(|(new, old)| new == old).count();
            added = frames.objects.len() - kept;
            if HEADER_WORDS + 2 * added + RESERVED_WORDS > free {
                (record.stack, added) = (Stack::LostToFullRing, 0);
            }
        }
        let Ok(chunk) = self.producer.write_chunk_uninit(HEADER_WORDS + 2 * added) else { return DROPPED.add(1) };
        let new_frames = (0..added).rev().flat_map(|i| [frames.objects[i] as u64, frames.lines[i] as u64]);
        chunk.fill_from_iter(record.header(kept, added).into_iter().chain(new_frames));
        self.walked_was_sent |= record.stack == Stack::Walked;
    }
}

pub struct Reader {
    consumer: Consumer<u64>,
    /// The last walked stack, root first.
    frames: Vec<(Object, Option<u32>)>,
}

impl Reader {
    /// Makes the ring. Call it once.
    pub fn open() -> Self {
        let (producer, consumer) = RingBuffer::new(CAPACITY_WORDS);
        let writer =
            Writer { producer, walked: Walker::new(), sent: Walker::new(), walked_was_sent: false, captures: None };
        *lock().0 = Some(writer);
        Self { consumer, frames: Vec::new() }
    }

    /// The next record and, if it was walked, how many of `frames` it left unchanged.
    pub fn next(&mut self) -> Option<(Record, usize)> {
        let mut header = [0; HEADER_WORDS];
        self.consumer.read_chunk(HEADER_WORDS).ok()?.into_iter().zip(&mut header).for_each(|(read, word)| *word = read);
        let (record, kept, added) = Record::from_header(header);
        if record.stack == Stack::Walked {
            self.frames.truncate(kept);
            let mut words = self.consumer.read_chunk(2 * added).ok()?.into_iter();
            while let (Some(object), Some(line)) = (words.next(), words.next()) {
                self.frames.push((Object(object as usize), u32::try_from(line).ok().filter(|&line| line > 0)));
            }
        }
        Some((record, kept))
    }

    pub fn frames(&self) -> &[(Object, Option<u32>)] {
        &self.frames
    }
}
