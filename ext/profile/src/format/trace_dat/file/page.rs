//! Events in the pages of the kernel's ring buffer: a time, a length, then events that each hold the time since the last.

pub const PAGE_BYTES: usize = 4096;
const HEADER_BYTES: usize = 16;
const TYPE_BITS: u32 = 5;
const DELTA_BITS: u32 = 27;
/// An event of more words has type 0, and its length in a word of its own.
const LONGEST_SHORT_EVENT_WORDS: usize = 28;
const TIME_EXTEND: u32 = 30;

/// Whole pages, and then perhaps one that is being filled.
#[derive(Default)]
pub struct Pages {
    bytes: Vec<u8>,
    open_at: Option<usize>,
    last_ns: u64,
}

impl Pages {
    pub fn last_ns(&self) -> u64 {
        self.last_ns
    }

    pub fn count(&self) -> usize {
        self.bytes.len().div_ceil(PAGE_BYTES)
    }

    /// Adds it to the open page, if it fits. `time_ns` is not before the last event's.
    pub fn try_push(&mut self, time_ns: u64, event: &[u8]) -> bool {
        let Some(start) = self.open_at else { return false };
        let (mut delta_ns, words) = (time_ns - self.last_ns, event.len().div_ceil(4));
        let (is_long, is_late) = (words > LONGEST_SHORT_EVENT_WORDS, delta_ns >> DELTA_BITS != 0);
        let end = self.bytes.len() + 4 * (1 + words + usize::from(is_long) + 2 * usize::from(is_late));
        if end > start + PAGE_BYTES || delta_ns >> (DELTA_BITS + 32) != 0 {
            return false;
        }
        if is_late {
            self.word((delta_ns as u32) << TYPE_BITS | TIME_EXTEND);
            self.word((delta_ns >> DELTA_BITS) as u32);
            delta_ns = 0;
        }
        self.word((delta_ns as u32) << TYPE_BITS | if is_long { 0 } else { words as u32 });
        if is_long {
            self.word(4 * (words as u32 + 1));
        }
        self.bytes.extend_from_slice(event);
        self.bytes.resize(end, 0);
        self.last_ns = time_ns;
        true
    }

    pub fn open(&mut self, time_ns: u64) {
        self.close();
        (self.open_at, self.last_ns) = (Some(self.bytes.len()), time_ns);
        self.bytes.extend(time_ns.to_le_bytes().into_iter().chain([0; 8]));
    }

    /// Closes the open page, and gives all away.
    pub fn take<T>(&mut self, use_them: impl FnOnce(&[u8]) -> T) -> T {
        self.close();
        let result = use_them(&self.bytes);
        self.bytes.clear();
        result
    }

    fn close(&mut self) {
        if let Some(start) = self.open_at.take() {
            let length = (self.bytes.len() - start - HEADER_BYTES) as u64;
            self.bytes[start + 8..start + HEADER_BYTES].copy_from_slice(&length.to_le_bytes());
            self.bytes.resize(start + PAGE_BYTES, 0);
        }
    }

    fn word(&mut self, word: u32) {
        self.bytes.extend_from_slice(&word.to_le_bytes());
    }
}
