//! The one way from wherever samples are taken to the sampler. The writing side runs in signal handlers.
//!
//! Locking: every stack walk happens under the writer's lock, which handlers only try. A collection takes that lock
//! before it marks what is queued, so a writer that sees no collection running has its frames marked by the next one.
//! Whoever needs both locks takes the sampler's first.

use std::sync::{Mutex, MutexGuard, PoisonError, TryLockError};

use super::flags::{WAKEUP, Word};
use super::native_copies::{self, Inbox, Outbox};
use super::queue::{self, Receiver, Sender};
use super::record::{Copied, Record, Stack};
use crate::platform::unwind::Registers;
use crate::vm::walk::{self, Guard, MAX_FRAMES, Walker};
use crate::vm::{Object, gc};

const MOST_RECORDS: usize = 1 << 13;
const MOST_FRAMES: usize = 2 * MAX_FRAMES;
/// About as long as a walk takes.
const SPINS_FOR_LOCK: usize = 500;

/// Records that did not fit at all.
static DROPPED: Word = Word::new();
static WRITER: Mutex<Option<Writer>> = Mutex::new(None);

struct Writer {
    sender: Sender,
    guard: Guard,
    walked: Walker,
    /// The stack that the receiver holds, unless `walked_was_sent`.
    sent: Walker,
    walked_was_sent: bool,
    copies: Option<Outbox>,
}

pub struct WriterGuard(MutexGuard<'static, Option<Writer>>);

pub fn open(guard: Guard) -> Receiver {
    let (sender, receiver) = queue::open(MOST_RECORDS, MOST_FRAMES);
    let (walked, sent) = (Walker::new(), Walker::new());
    *lock().0 = Some(Writer { sender, guard, walked, sent, walked_was_sent: false, copies: None });
    receiver
}

/// From now on, ticks can send native stacks. The caller must not hold the writer's lock.
pub fn open_native_copies() -> Inbox {
    let (outbox, inbox) = native_copies::open();
    if let Some(writer) = lock().0.as_mut() {
        writer.copies = Some(outbox);
    }
    inbox
}

/// How many records have not fitted since the last call.
pub fn take_dropped() -> u64 {
    if DROPPED.get() > 0 { DROPPED.replace(0) } else { 0 }
}

/// Not for signal handlers.
pub fn lock() -> WriterGuard {
    WriterGuard(WRITER.lock().unwrap_or_else(PoisonError::into_inner))
}

/// Gives up soon: the holder may be the very code that the signal interrupted.
pub(super) fn try_lock() -> Option<WriterGuard> {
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
        writer.walked.walk(&mut writer.guard, thread).map_or(Stack::LostToFault, |()| Stack::Walked)
    }

    /// For the record that will be pushed next, with this time.
    pub fn copy_native_stack(&mut self, registers: Option<Registers>, end_ns: u64) -> Copied {
        let Some(Writer { copies: Some(outbox), guard, .. }) = self.0.as_mut() else { return Copied::NoRoom };
        if registers.is_some_and(|it| outbox.send(guard, it, end_ns)) { Copied::Yes } else { Copied::NoRoom }
    }

    /// For reading Ruby's objects without the GVL. `None` during a collection, and where faults would not be caught.
    pub fn guard(&mut self) -> Option<&mut Guard> {
        self.0.as_mut().filter(|_| !gc::is_running() && walk::is_guarded()).map(|writer| &mut writer.guard)
    }

    pub fn push(&mut self, record: Record) {
        let Some(Writer { sender, walked, sent, walked_was_sent, .. }) = self.0.as_mut() else { return };
        let was_half_full = sender.is_half_full();
        let before = if *walked_was_sent { &*walked } else { &*sent };
        match sender.send(record, walked.frames(), before.frames()) {
            Some(stack) => *walked_was_sent |= stack == Stack::Walked,
            None => DROPPED.add(1),
        }
        if !was_half_full && sender.is_half_full() {
            WAKEUP.wake();
        }
    }
}
