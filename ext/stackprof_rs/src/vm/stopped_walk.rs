//! The Ruby stacks of threads that the tracer has stopped. `StoppedWalker::read` runs in the tracer's helper.
//!
//! Other threads go on meanwhile, and may collect garbage. A frame that was just read is alive, because it is on the
//! stopped thread's stack, and it is in `SeenFrames` before that thread moves on. But it may not be pinned yet, so a
//! compaction waits for the walk in progress and then follows what moved. A walk that meets a moved frame faults
//! or reads a wrong line, so one that may have is made again once the collection is over.

use std::ffi::c_int;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::sync::{Arc, OnceLock, mpsc};

use magnus::gc::{Compactor, Marker};
use stackprof_linux::sys::{MappedVec, clock, process};
use stackprof_linux::tracer::{MappedSet, StackReader, delay_until};

use super::walk::MAX_FRAMES;
use super::{Object, gc};

const MOST_FRAMES_SEEN: usize = 1 << 18;
/// A walk that takes longer belongs to a helper that was killed, or to the parent of this process.
const LONGEST_WALK_NS: u64 = 2_000_000_000;
/// Of one stack. The next compaction can be moving it again by the time that the helper has a CPU.
const MOST_WALKS: usize = 8;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Care {
    Wait,
    /// When the helper cannot wait. Few frames move, so the walk is far more often right than wrong.
    TakeAsItIs,
}

#[repr(C)]
struct Walk {
    /// Negative after a fault.
    depth: c_int,
    lacks_gvl: c_int,
}

#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(C)]
struct Locals {
    offset: isize,
    bytes: usize,
}

unsafe extern "C" {
    safe fn stackprof_rs_find_locals() -> Locals;
    fn stackprof_rs_guard_helper();
    fn stackprof_rs_walk_stopped(
        locals: &Locals,
        thread_pointer: usize,
        limit: c_int,
        frames: *mut usize,
        lines: *mut c_int,
    ) -> Walk;
}

/// `None` unless they are at the same place in every thread, which fails if Ruby itself was loaded by `dlopen`.
fn locals() -> Option<Locals> {
    static LOCALS: OnceLock<Option<Locals>> = OnceLock::new();
    if LOCALS.get().is_none() {
        let (own, (sender, receiver)) = (stackprof_rs_find_locals(), mpsc::channel());
        let find = move || _ = sender.send(stackprof_rs_find_locals());
        process::spawn_unsignalled(process::OWN_THREAD_NAME, find).ok()?.join().ok()?;
        LOCALS.get_or_init(|| receiver.recv().ok().filter(|&other| other == own && own.bytes > 0));
    }
    *LOCALS.get()?
}

/// The frames that stacks refer to by number. Its owner must mark it, with no write barrier.
pub struct SeenFrames {
    objects: MappedVec<AtomicUsize>,
    count: AtomicUsize,
    /// How many compactions have moved any. An old address may then be another frame's.
    moves: AtomicU64,
    /// Odd during a walk.
    walks: AtomicU64,
}

impl SeenFrames {
    fn slots(&self) -> &[AtomicUsize] {
        &self.objects[..self.count.load(SeqCst)]
    }

    pub fn count(&self) -> usize {
        self.slots().len()
    }

    pub fn get(&self, number: usize) -> Object {
        Object(self.objects[number].load(SeqCst))
    }

    pub fn mark(&self, _: &Marker) {
        // SAFETY: Ruby is marking, and checks that each is a live object.
        self.slots().iter().for_each(|frame| unsafe { rb_sys::rb_gc_mark_maybe(Object(frame.load(SeqCst)).raw()) });
    }

    pub fn follow_moves(&self, _: &Compactor) {
        let (walks, deadline) = (self.walks.load(SeqCst), clock::monotonic() + LONGEST_WALK_NS);
        while walks % 2 == 1 && self.walks.load(SeqCst) == walks && clock::monotonic() < deadline {
            std::hint::spin_loop();
        }
        let mut any_moved = false;
        for frame in self.slots() {
            // SAFETY: Ruby is updating references, and the frame was alive when it finished marking.
            let address = unsafe { rb_sys::rb_gc_location(Object(frame.load(SeqCst)).raw()) } as usize;
            any_moved |= frame.swap(address, SeqCst) != address;
        }
        self.moves.fetch_add(any_moved.into(), SeqCst);
    }
}

pub struct StoppedWalker {
    locals: Locals,
    phase: gc::Phase,
    is_guarded: bool,
    objects: Vec<usize>,
    lines: Vec<c_int>,
    /// Addresses, each with `SeenFrames::moves` at the time.
    numbers: MappedSet<(usize, u64)>,
    seen: Arc<SeenFrames>,
}

impl StoppedWalker {
    pub fn new(phase: gc::Phase) -> Option<(Self, Arc<SeenFrames>)> {
        let (count, moves, walks) = Default::default();
        let seen = Arc::new(SeenFrames { objects: MappedVec::zeroed(MOST_FRAMES_SEEN).ok()?, count, moves, walks });
        let (objects, lines) = (Vec::with_capacity(MAX_FRAMES), Vec::with_capacity(MAX_FRAMES));
        let numbers = MappedSet::default();
        Some((
            Self { locals: locals()?, phase, is_guarded: false, objects, lines, numbers, seen: Arc::clone(&seen) },
            seen,
        ))
    }

    /// Fills `objects` and `lines`, unless it faults.
    fn walk(&mut self, thread_pointer: u64) -> Walk {
        // SAFETY: this is the helper, of which there is one. Both buffers have room for `MAX_FRAMES`, the walk fills
        // as many as it returns, and faults are caught in C.
        unsafe {
            if !std::mem::replace(&mut self.is_guarded, true) {
                stackprof_rs_guard_helper();
            }
            let (objects, lines) = (self.objects.as_mut_ptr(), self.lines.as_mut_ptr());
            let walk =
                stackprof_rs_walk_stopped(&self.locals, thread_pointer as usize, MAX_FRAMES as c_int, objects, lines);
            self.objects.set_len(walk.depth.max(0) as usize);
            self.lines.set_len(self.objects.len());
            walk
        }
    }

    fn push_walked(&mut self, push: &mut dyn FnMut(u32, u32) -> bool) -> bool {
        let (seen, moves) = (&self.seen, self.seen.moves.load(SeqCst));
        self.objects.iter().zip(&self.lines).rev().all(|(&object, &line)| {
            let Some(number) = self.numbers.intern((object, moves), MOST_FRAMES_SEEN) else { return false };
            if number as usize == seen.count() {
                seen.objects[number as usize].store(object, SeqCst);
                seen.count.fetch_add(1, SeqCst);
            }
            push(number, line.max(0) as u32)
        })
    }

    /// Whether the stack was whole, or `None` if a collection may have been moving it.
    fn read_once(&mut self, thread_pointer: u64, push: &mut dyn FnMut(u32, u32) -> bool, care: Care) -> Option<bool> {
        self.seen.walks.fetch_add(1, SeqCst);
        let was_moving = self.phase.may_be_moving();
        let walk = self.walk(thread_pointer);
        // A thread with the GVL may be the collector itself.
        let is_doubtful =
            care == Care::Wait && walk.lacks_gvl != 0 && (walk.depth < 0 || was_moving || self.phase.may_be_moving());
        let is_whole = (!is_doubtful).then(|| walk.depth >= 0 && self.push_walked(push));
        self.seen.walks.fetch_add(1, SeqCst);
        is_whole
    }
}

/// Returns whether the collection under way, if there is one, has ended. The start of the next counts, because the
/// gap between the two can be too short to see.
fn outlast_collection() -> bool {
    let collections = gc::count();
    delay_until(|| !gc::is_running() || gc::count() != collections)
}

impl StackReader for StoppedWalker {
    fn read(&mut self, thread_pointer: u64, push: &mut dyn FnMut(u32, u32) -> bool) -> bool {
        for _ in 1..MOST_WALKS {
            match self.read_once(thread_pointer, push, Care::Wait) {
                Some(is_whole) => return is_whole,
                None if outlast_collection() => {}
                None => break,
            }
        }
        self.read_once(thread_pointer, push, Care::TakeAsItIs) == Some(true)
    }
}
