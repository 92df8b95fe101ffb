//! Keeps the live objects' addresses true as Ruby frees and moves objects. Runs inside collections.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use crate::sampler::capture::flags::Word;
use crate::sampler::recordings::Recordings;
use crate::sampler::state::{self, Sampler};
use crate::vm::gc::Collector;
use crate::vm::stack;

const MARKS: usize = 1 << 20;
const FEWEST_MARKS_BEFORE_CLEANING: u64 = 1 << 15;

/// Set for every followed address and for some others, so that most frees need no lock. Neighbours in the heap are
/// neighbours here, which suits a sweep.
static MAY_BE_FOLLOWED: [AtomicBool; MARKS] = [const { AtomicBool::new(false) }; MARKS];
static MARKS_UNTIL_CLEANING: Word = Word::new();

fn mark_of(address: usize) -> &'static AtomicBool {
    &MAY_BE_FOLLOWED[(address >> 5) % MARKS]
}

pub fn begin(recordings: &mut Recordings, address: usize) {
    mark_of(address).store(true, Relaxed);
    match MARKS_UNTIL_CLEANING.get() {
        0 => mark_afresh(recordings),
        left => MARKS_UNTIL_CLEANING.set(left - 1),
    }
}

#[inline]
pub fn forget(address: usize) {
    if mark_of(address).load(Relaxed) {
        stack::on_spare(|| state::lock().recordings().live_objects().for_each(|live| live.remove(address)));
    }
}

fn mark_afresh(recordings: &mut Recordings) {
    MAY_BE_FOLLOWED.iter().for_each(|mark| mark.store(false, Relaxed));
    let addresses = recordings.live_objects().flat_map(|live| live.addresses());
    let count = addresses.map(|address| mark_of(address).store(true, Relaxed)).fold(0, |count, ()| count + 1);
    MARKS_UNTIL_CLEANING.set(FEWEST_MARKS_BEFORE_CLEANING.max(count));
}

pub fn follow_moves(sampler: &mut Sampler, collector: &Collector) {
    let (recordings, new_address) = (sampler.recordings(), collector.follower());
    if recordings.live_objects().map(|live| live.follow_moves(&new_address)).fold(false, |_, ()| true) {
        mark_afresh(recordings);
    }
}
