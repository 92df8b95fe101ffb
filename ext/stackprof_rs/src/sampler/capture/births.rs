//! When each new thread was made, kept until its first turn. Ruby 3.2 and newer say so, under the scheduler's lock.

use super::flags::Word;
use super::slots::own_tid;
use crate::platform::clock;
use crate::vm::Object;

const ENTRIES: usize = 4096;
/// A thread that finds this many entries taken overwrites the oldest, whose first wait then goes unrecorded.
const PROBES: usize = 8;

/// A key, and a time.
static BIRTHS: [(Word, Word); ENTRIES] = [const { (Word::new(), Word::new()) }; ENTRIES];

/// Ruby 3.2 does not name the thread, but reports from it.
fn key_of(thread: Option<Object>) -> u64 {
    thread.filter(|_| cfg!(ruby_gte_3_3)).map_or_else(|| own_tid() as u64, |thread| thread.address() as u64)
}

fn entries_for(key: u64) -> impl Iterator<Item = &'static (Word, Word)> {
    let first = (key.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) as usize;
    (first..first + PROBES).map(|index| &BIRTHS[index % ENTRIES])
}

pub fn note_birth(thread: Option<Object>) {
    let key = key_of(thread);
    if let Some((entry, at)) = entries_for(key).min_by_key(|(entry, at)| (entry.get() != key, at.get())) {
        entry.set(key);
        at.set(clock::monotonic());
    }
}

/// On the thread itself.
pub fn take_birth(thread: Object) -> Option<u64> {
    let key = key_of(Some(thread));
    entries_for(key).find(|(entry, _)| entry.get() == key).map(|(_, at)| at.replace(0)).filter(|&at| at != 0)
}
