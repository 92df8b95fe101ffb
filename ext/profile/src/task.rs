//! Long work that can be cancelled, and that stops before it runs out of memory.
//!
//! `run` starts a task on the calling thread. Loops report their progress with `step`, and whatever grows says so
//! with `claim`. Either may stop the task by unwinding to `run`, so readers, writers and transforms need no error
//! path for it. They must hold no lock meanwhile. Outside a task, as in the sampler, both do nothing.
//!
//! Rust aborts the process when an allocation fails, and most containers have no way to try one. So a task asks the
//! allocator ahead of time for more than its containers can want next, and hands that straight back.

use std::cell::Cell;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

/// The least that the allocator takes for a block, such as a short String.
pub const BLOCK_BYTES: usize = 32;
const MIB: usize = 1 << 20;
/// A few milliseconds of work.
const STEPS_BETWEEN_CHECKS: usize = 1 << 15;
/// Tasks that claim less than this never ask the allocator for room.
const SMALL_BYTES: usize = 2 * MIB;
/// Freeing a block of up to 32 MiB would raise glibc's mmap threshold for the whole process.
const SPARE_BYTES: usize = 33 * MIB;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Stopped {
    #[error("it was cancelled")]
    Cancelled,
    #[error("it is past the limit of {} MiB in memory", .0 / MIB)]
    PastLimit(usize),
    #[error("it needs more memory than this process can get")]
    OutOfMemory,
}

/// Is asked now and then whether to cancel. It may run other tasks, and may come back on another native thread.
#[derive(Clone, Copy)]
pub struct Supervisor {
    pub wants_to_cancel: fn(token: usize) -> bool,
    pub token: usize,
}

#[derive(Clone, Copy)]
struct Task {
    supervisor: Option<Supervisor>,
    claimed_bytes: usize,
    limit_bytes: usize,
    /// The allocator has been found to have room for claims up to this.
    assured_bytes: usize,
}

/// What has been reported since the last check.
#[derive(Clone, Copy)]
struct Progress {
    steps: usize,
    bytes: usize,
}

const NO_PROGRESS: Progress = Progress { steps: 0, bytes: 0 };

thread_local! {
    static TASK: Cell<Option<Task>> = const { Cell::new(None) };
    static PROGRESS: Cell<Progress> = const { Cell::new(NO_PROGRESS) };
}

pub fn run<T>(supervisor: Option<Supervisor>, work: impl FnOnce() -> T) -> Result<T, Stopped> {
    let outer = swap(Some(Task { supervisor, claimed_bytes: 0, limit_bytes: usize::MAX, assured_bytes: SMALL_BYTES }));
    let outcome = catch_unwind(AssertUnwindSafe(work));
    swap(outer);
    outcome.map_err(|payload| *payload.downcast::<Stopped>().unwrap_or_else(|panic| resume_unwind(panic)))
}

/// Keeps the running task's memory in proportion to the size of what it works on.
pub fn limit_by_input(input_bytes: usize) {
    /// About the most that gzip can pack.
    const GROWTH: u64 = 1024;
    const AT_LEAST: u64 = 512 << 20;
    /// Holds the largest StackProf dump that the other limits allow.
    const AT_MOST: u64 = 6 << 30;
    let limit = (input_bytes as u64).saturating_mul(GROWTH).clamp(AT_LEAST, AT_MOST);
    TASK.set(TASK.get().map(|task| Task { limit_bytes: limit.try_into().unwrap_or(usize::MAX), ..task }));
}

/// A step is a frame, a sample or a few bytes.
#[inline]
pub fn step(steps: usize) {
    report(steps, 0);
}

/// For each turn of a tight loop. It reports many turns at once.
#[inline]
pub fn step_at(index: usize) {
    const BATCH: usize = 64;
    if index.is_multiple_of(BATCH) {
        step(BATCH);
    }
}

/// Comes before a large allocation, and may come after a small one.
#[inline]
pub fn claim(bytes: usize) {
    report(bytes / 8, bytes);
}

/// For a part of the work that frees all that it has claimed.
pub fn releasing<T>(part: impl FnOnce() -> T) -> T {
    let before = settle().map(|task| task.claimed_bytes);
    let result = part();
    swap(settle().zip(before).map(|(task, claimed_bytes)| Task {
        claimed_bytes,
        assured_bytes: claimed_bytes + SMALL_BYTES,
        ..task
    }));
    result
}

/// For memory that is freed again before the next claim.
#[inline]
pub fn claim_briefly(bytes: usize) {
    if bytes > SMALL_BYTES { check(bytes) } else { step(bytes / 64) }
}

/// Never inlined, like `swap`, so that no caller keeps a thread-local's address across a call to the supervisor.
#[inline(never)]
fn report(steps: usize, bytes: usize) {
    let is_due = PROGRESS.with(|progress| {
        let before = progress.get();
        progress.set(Progress { steps: before.steps.saturating_add(steps), bytes: before.bytes.saturating_add(bytes) });
        progress.get().steps > STEPS_BETWEEN_CHECKS
    });
    if is_due {
        check(0);
    }
}

/// The task, with all its claims so far.
fn settle() -> Option<Task> {
    check(0);
    current()
}

#[inline(never)]
fn current() -> Option<Task> {
    TASK.get()
}

#[inline(never)]
fn swap(task: Option<Task>) -> Option<Task> {
    PROGRESS.set(NO_PROGRESS);
    TASK.replace(task)
}

/// The thread has no task while the supervisor runs, nor while a stopped task unwinds.
#[cold]
#[inline(never)]
fn check(brief_bytes: usize) {
    let new_bytes = PROGRESS.get().bytes;
    let Some(mut task) = swap(None) else { return };
    task.claimed_bytes = task.claimed_bytes.saturating_add(new_bytes);
    match task.may_go_on(brief_bytes) {
        Ok(()) => _ = swap(Some(task)),
        Err(stopped) => resume_unwind(Box::new(stopped)),
    }
}

impl Task {
    fn may_go_on(&mut self, brief_bytes: usize) -> Result<(), Stopped> {
        if self.supervisor.is_some_and(|supervisor| (supervisor.wants_to_cancel)(supervisor.token)) {
            return Err(Stopped::Cancelled);
        }
        let wanted = self.claimed_bytes.saturating_add(brief_bytes);
        if wanted > self.limit_bytes {
            return Err(Stopped::PastLimit(self.limit_bytes));
        }
        if wanted > self.assured_bytes {
            // Before the next look, the claims grow by an eighth and every container may double.
            if !has_room(wanted.saturating_add(wanted / 2).saturating_add(SPARE_BYTES)) {
                return Err(Stopped::OutOfMemory);
            }
            self.assured_bytes = self.claimed_bytes + self.claimed_bytes / 8 + SMALL_BYTES;
        }
        Ok(())
    }
}

/// The block is never written to, so it costs address space alone.
fn has_room(bytes: usize) -> bool {
    let mut block = Vec::<u8>::new();
    let is_there = block.try_reserve_exact(bytes).is_ok();
    std::hint::black_box(&block);
    is_there
}

/// A reader that reports its progress.
pub struct Stepping<R>(pub R);

impl<R: Read> Read for Stepping<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).inspect(|&count| step(count / 8))
    }
}

/// A writer into memory, which claims what it is given.
pub struct Claiming<W>(pub W);

impl<W: Seek> Seek for Claiming<W> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.0.seek(to)
    }
}

impl<W: Write> Write for Claiming<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        claim(bytes.len());
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn limited(work: impl FnOnce()) -> Result<(), Stopped> {
        run(None, || {
            limit_by_input(0);
            work();
        })
    }

    #[test]
    fn claims_add_up_unless_they_are_released() {
        let thrice = |claim: fn(usize)| limited(|| (0..3).for_each(|_| claim(200 * MIB)));
        assert_eq!(thrice(claim), Err(Stopped::PastLimit(512 * MIB)));
        assert_eq!(thrice(claim_briefly), Ok(()));
        assert_eq!(thrice(|bytes| releasing(|| claim(bytes))), Ok(()));
    }

    #[test]
    fn only_a_task_is_stopped() {
        assert_eq!(run(None, || claim(usize::MAX / 2)), Err(Stopped::OutOfMemory));
        claim(usize::MAX);
    }

    #[test]
    fn a_supervisor_may_run_a_task_of_its_own() {
        let supervisor = Supervisor { wants_to_cancel: |_| limited(|| claim(MIB)).is_ok(), token: 0 };
        assert_eq!(run(Some(supervisor), || (0..1_000_000).for_each(step_at)), Err(Stopped::Cancelled));
    }
}
