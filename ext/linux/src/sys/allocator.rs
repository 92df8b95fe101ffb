//! The system's allocator, without `posix_memalign`.
//!
//! Before 2.38, glibc asks for more than an aligned block needs, so it cannot reuse the hole that the last one left.
//! Each gzip stream takes such a block, and a process that writes often would keep tens of megabytes of holes.

use std::alloc::{GlobalAlloc, Layout, System};

const MALLOC_ALIGNMENT: usize = align_of::<libc::max_align_t>();

pub struct PaddingAllocator;

fn is_plain(layout: Layout) -> bool {
    layout.align() <= MALLOC_ALIGNMENT
}

// SAFETY: a padded block is aligned, lies within what malloc gave, and has that address in the word before it. The
// layout that frees a block is the one that made it, so each is freed in the way that it was made.
unsafe impl GlobalAlloc for PaddingAllocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: malloc's alignment leaves at least a word between its address and the next aligned one.
        unsafe {
            if is_plain(layout) {
                return System.alloc(layout);
            }
            let start = libc::malloc(layout.size() + layout.align()).cast::<u8>();
            if start.is_null() {
                return start;
            }
            let block = start.add(layout.align() - start.addr() % layout.align());
            block.cast::<*mut u8>().sub(1).write(start);
            block
        }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: as for the implementation.
        unsafe {
            if is_plain(layout) {
                System.dealloc(block, layout)
            } else {
                libc::free(*block.cast::<*mut libc::c_void>().sub(1))
            }
        }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the block has that many bytes.
        unsafe {
            if is_plain(layout) {
                return System.alloc_zeroed(layout);
            }
            let block = self.alloc(layout);
            if !block.is_null() {
                block.write_bytes(0, layout.size());
            }
            block
        }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller's size is valid with this alignment, and both blocks hold what is copied.
        unsafe {
            if is_plain(layout) {
                return System.realloc(block, layout, size);
            }
            let moved = self.alloc(Layout::from_size_align_unchecked(size, layout.align()));
            if !moved.is_null() {
                moved.copy_from_nonoverlapping(block, size.min(layout.size()));
                self.dealloc(block, layout);
            }
            moved
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn aligned_blocks_are_zeroed_and_keep_their_bytes_when_they_grow() {
        for alignment in [8, 32, 64, 4096] {
            let [small, large] = [100, 100_000].map(|size| Layout::from_size_align(size, alignment).unwrap());
            // SAFETY: each block is used within its size, and freed with its layout.
            unsafe {
                let block = PaddingAllocator.alloc_zeroed(small);
                assert_eq!((block.addr() % alignment, *block.add(99)), (0, 0));
                *block.add(99) = 7;
                let block = PaddingAllocator.realloc(block, small, large.size());
                assert_eq!((block.addr() % alignment, *block.add(99)), (0, 7));
                PaddingAllocator.dealloc(block, large);
            }
        }
    }
}
