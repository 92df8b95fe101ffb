//! Ruby's heap from the outside: where its slots are, what they hold, and where a compaction has moved that.

use std::ffi::{c_int, c_void};
use std::io;
use std::ops::Range;

use magnus::Ruby;
use rb_sys::{VALUE, ruby_value_type};
use stackprof_linux::sys::process;

use super::gc::Collector;

type PageVisitor = unsafe extern "C" fn(*mut c_void, *mut c_void, usize, *mut c_void) -> c_int;

/// Every slot's address and size are multiples of this.
const SLOT_WORDS: usize = 5;

unsafe extern "C" {
    // What the objspace library is built on.
    fn rb_obj_memsize_of(object: VALUE) -> usize;
    fn rb_objspace_each_objects(visit: PageVisitor, data: *mut c_void);
}

/// Where the heap's slots are. Valid until Ruby next allocates or collects.
pub struct HeapMap {
    /// Sorted, each with the size of its slots.
    pages: Vec<(Range<usize>, usize)>,
}

impl HeapMap {
    /// Finishes any collection that is under way, so that no slot holds an object that is known to be garbage.
    pub fn read(_gvl: &Ruby) -> Self {
        unsafe extern "C" fn visit(start: *mut c_void, end: *mut c_void, stride: usize, map: *mut c_void) -> c_int {
            // SAFETY: `read` passes its map, and waits.
            unsafe { &mut *map.cast::<HeapMap>() }.pages.push((start as usize..end as usize, stride));
            0
        }
        let mut map = Self { pages: Vec::new() };
        // SAFETY: `visit` has the signature that Ruby expects.
        unsafe { rb_objspace_each_objects(visit, (&raw mut map).cast()) };
        map.pages.sort_unstable_by_key(|(slots, _)| slots.start);
        map
    }

    pub fn pages(&self) -> impl Iterator<Item = &Range<usize>> {
        self.pages.iter().map(|(slots, _)| slots)
    }

    /// Gives `visit` each object's address and size.
    pub fn each_object(&self, mut visit: impl FnMut(usize, usize)) {
        for (slots, stride) in &self.pages {
            for address in slots.clone().step_by(*stride) {
                // SAFETY: it is a slot of the heap.
                unsafe { measure(address, *stride) }.into_iter().for_each(|bytes| visit(address, bytes));
            }
        }
    }

    /// As `ObjectSpace.memsize_of` gives it. `None` if no object is there.
    pub fn size_of(&self, address: usize) -> Option<usize> {
        let (slots, stride) = self.pages.get(self.pages.partition_point(|(slots, _)| slots.end <= address))?;
        if address < slots.start || !(address - slots.start).is_multiple_of(*stride) {
            return None;
        }
        // SAFETY: it is a slot of the heap.
        unsafe { measure(address, *stride) }
    }
}

/// # Safety
/// `slot` must be a slot of the heap, with no collection under way.
#[inline]
unsafe fn measure(slot: usize, slot_bytes: usize) -> Option<usize> {
    use ruby_value_type::{RUBY_T_CLASS, RUBY_T_ICLASS, RUBY_T_MODULE, RUBY_T_MOVED, RUBY_T_NONE, RUBY_T_ZOMBIE};
    // SAFETY: the caller's promise, and only a slot that holds an object is measured.
    unsafe {
        match rb_sys::RB_BUILTIN_TYPE(slot as VALUE) {
            RUBY_T_NONE | RUBY_T_ZOMBIE | RUBY_T_MOVED => None,
            // Ruby 4.0 can crash while it measures a class's tables.
            RUBY_T_CLASS | RUBY_T_MODULE | RUBY_T_ICLASS if rb_sys::RUBY_API_VERSION_MAJOR >= 4 => Some(slot_bytes),
            _ => Some(rb_obj_memsize_of(slot as VALUE)),
        }
    }
}

/// At the end of a compaction: gives `visit` the old and the new address of each object that has left `range`, which
/// begins where a slot could. Parts of it may no longer be Ruby's, or mapped at all, so the kernel does the reading.
pub fn each_move(_: &Collector, range: Range<usize>, mut visit: impl FnMut(usize, usize)) -> io::Result<()> {
    const WORD: usize = size_of::<usize>();
    // `struct RMoved` has these two words, and then the new address.
    const MOVED: [usize; 2] = [ruby_value_type::RUBY_T_MOVED as usize, rb_sys::special_consts::Qundef as usize];
    // Ruby 3.1 may set a flag beside the type. Later ones have wide slots, whose insides must not be taken for these.
    const FLAGS: usize = if cfg!(ruby_lt_3_2) { ruby_value_type::RUBY_T_MASK as usize } else { usize::MAX };
    let has_moved = |slot: &[usize]| [slot[0] & FLAGS, slot[1]] == MOVED;
    let mut words = vec![0; range.len() / WORD];
    process::copy_what_is_readable(range.start, &mut words)?;
    for (index, slot) in words.chunks_exact(SLOT_WORDS).enumerate().filter(|(_, slot)| has_moved(slot)) {
        visit(range.start + index * SLOT_WORDS * WORD, slot[2]);
    }
    Ok(())
}
