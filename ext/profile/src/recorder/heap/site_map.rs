//! The site of every object in a heap, by address. An object's entry lasts until the next one is made in its slot.

use std::num::NonZeroU32;
use std::ops::Range;

use foldhash::HashMap;

/// No two objects are closer than this.
const SLOT_BYTES: usize = 40;
const SLOTS: usize = 1024;
const CHUNK_BYTES: usize = SLOTS * SLOT_BYTES;
/// Set in an entry whose object was made after the collection that its chunk remembers.
const YOUNG: u32 = 1;
/// A heap fills one page at a time for each size of slot.
const RECENT_CHUNKS: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Site(NonZeroU32);

impl Site {
    pub fn from_hash(hash: u64) -> Self {
        const LEAST: NonZeroU32 = NonZeroU32::MIN.saturating_add(YOUNG);
        Self(NonZeroU32::new((hash >> 32) as u32 & !YOUNG).unwrap_or(LEAST))
    }
}

#[derive(Debug, Default)]
struct Chunk {
    /// `None` until an object is made here, and past the memory limit.
    entries: Option<Box<[u32; SLOTS]>>,
    /// A bit for each slot that holds a sample.
    sampled: [u64; SLOTS / 64],
    collections: u64,
}

#[derive(Debug)]
pub struct SiteMap {
    chunks: Vec<Chunk>,
    /// From a chunk's number, which comes from its address, to its index.
    indexes: HashMap<usize, usize>,
    recent: [(usize, usize); RECENT_CHUNKS],
    chunks_with_entries: usize,
    pub max_memory: usize,
}

impl Default for SiteMap {
    fn default() -> Self {
        let recent = [(usize::MAX, 0); RECENT_CHUNKS];
        Self { chunks: Vec::new(), indexes: HashMap::default(), recent, chunks_with_entries: 0, max_memory: 0 }
    }
}

fn slot_of(address: usize) -> usize {
    address / SLOT_BYTES % SLOTS
}

impl SiteMap {
    #[inline]
    fn index_of(&mut self, address: usize) -> usize {
        let number = address / CHUNK_BYTES;
        if self.recent[number % RECENT_CHUNKS].0 != number {
            self.recall(number);
        }
        self.recent[number % RECENT_CHUNKS].1
    }

    #[cold]
    fn recall(&mut self, number: usize) {
        let index = *self.indexes.entry(number).or_insert(self.chunks.len());
        if index == self.chunks.len() {
            self.chunks.push(Chunk::default());
        }
        self.recent[number % RECENT_CHUNKS] = (number, index);
    }

    /// For an object that is being made. Returns whether the last object in its slot was a sample.
    #[inline]
    pub fn set(&mut self, address: usize, site: Option<Site>, collections: u64) -> bool {
        self.put(address, site.map_or(0, |site| site.0.get() | YOUNG), collections)
    }

    #[inline]
    fn put(&mut self, address: usize, entry: u32, collections: u64) -> bool {
        let (index, slot) = (self.index_of(address), slot_of(address));
        if self.chunks[index].collections != collections || self.chunks[index].entries.is_none() {
            self.prepare(index, collections);
        }
        let chunk = &mut self.chunks[index];
        if let Some(entries) = &mut chunk.entries {
            entries[slot] = entry;
        }
        let (word, bit) = (&mut chunk.sampled[slot / 64], 1 << (slot % 64));
        std::mem::replace(word, *word & !bit) & bit != 0
    }

    #[cold]
    fn prepare(&mut self, index: usize, collections: u64) {
        let has_room = self.heap_bytes() < self.max_memory;
        let chunk = &mut self.chunks[index];
        chunk.collections = collections;
        if let Some(entries) = &mut chunk.entries {
            entries.iter_mut().for_each(|entry| *entry &= !YOUNG);
        } else if has_room {
            chunk.entries = Some(Box::new([0; SLOTS]));
            self.chunks_with_entries += 1;
        }
    }

    pub fn mark_as_sample(&mut self, address: usize) {
        let (index, slot) = (self.index_of(address), slot_of(address));
        self.chunks[index].sampled[slot / 64] |= 1 << (slot % 64);
    }

    /// The site of the object that is there, and whether it has survived a collection.
    #[inline]
    pub fn get(&mut self, address: usize, collections: u64) -> Option<(Site, bool)> {
        let index = self.index_of(address);
        let chunk = &self.chunks[index];
        let entry = chunk.entries.as_ref()?[slot_of(address)];
        Some((Site(NonZeroU32::new(entry & !YOUNG)?), entry & YOUNG == 0 || chunk.collections != collections))
    }

    /// For a compaction, which moves only survivors, and only into empty slots.
    pub fn follow_move(&mut self, from: usize, to: usize, collections: u64) {
        let entry = self.get(from, collections).map_or(0, |(site, _)| site.0.get());
        let is_sample = self.put(from, 0, collections);
        self.put(to, entry, collections);
        if is_sample {
            self.mark_as_sample(to);
        }
    }

    /// Makes `ranges` know of slots whose objects are older than this map.
    pub fn cover(&mut self, slots: &Range<usize>) {
        (slots.start / CHUNK_BYTES..slots.end.div_ceil(CHUNK_BYTES)).for_each(|number| self.recall(number));
    }

    /// All of the heap is in these, and so is what has been given back since. Each begins where a slot could.
    pub fn ranges(&self) -> impl Iterator<Item = Range<usize>> {
        self.indexes.keys().map(|number| number * CHUNK_BYTES..(number + 1) * CHUNK_BYTES)
    }

    pub fn heap_bytes(&self) -> usize {
        let each_chunk = size_of::<Chunk>() + 2 * size_of::<(usize, usize)>();
        self.chunks.capacity() * each_chunk + self.chunks_with_entries * size_of::<[u32; SLOTS]>()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const A: usize = 1_000_000;
    const B: usize = 9_000_000;

    fn site(number: u64) -> Site {
        Site::from_hash(number << 40)
    }

    fn roomy() -> SiteMap {
        SiteMap { max_memory: usize::MAX, ..SiteMap::default() }
    }

    #[test]
    fn an_object_survives_from_the_next_collection_on() {
        let mut map = roomy();
        map.set(A, Some(site(1)), 7);
        assert_eq!((map.get(A, 7), map.get(A, 8)), (Some((site(1), false)), Some((site(1), true))));
        map.set(A + SLOT_BYTES, Some(site(2)), 8);
        assert_eq!((map.get(A, 8), map.get(A + SLOT_BYTES, 8)), (Some((site(1), true)), Some((site(2), false))));
    }

    #[test]
    fn a_move_takes_the_place_of_what_died_there() {
        let mut map = roomy();
        for (address, number) in [(A, 1), (B, 2)] {
            map.set(address, Some(site(number)), 0);
        }
        map.mark_as_sample(A);
        map.follow_move(A, B, 1);
        assert_eq!((map.get(A, 1), map.get(B, 1)), (None, Some((site(1), true))));
        assert_eq!([A, B, B].map(|address| map.set(address, Some(site(3)), 1)), [false, true, false]);
        map.follow_move(A + SLOT_BYTES, B, 2);
        assert_eq!(map.get(B, 2), None);
    }

    #[test]
    fn past_its_limit_it_still_knows_the_samples() {
        let mut map = SiteMap::default();
        map.set(A, Some(site(1)), 0);
        map.mark_as_sample(A);
        assert_eq!((map.get(A, 1), map.set(A, None, 1)), (None, true));
    }
}
