//! A vector in pages of its own, which grows without the allocator. Safe in the tracer's helper.

use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;
use std::sync::atomic::AtomicUsize;

use syscalls::{Sysno, syscall};

const LEAST_BYTES: usize = 1 << 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OutOfMemory;

/// Its elements are never dropped.
pub struct MappedVec<T> {
    start: NonNull<T>,
    length: usize,
    mapped_bytes: usize,
}

// SAFETY: it owns its elements, as a `Vec` does.
unsafe impl<T: Send> Send for MappedVec<T> {}
// SAFETY: as above.
unsafe impl<T: Sync> Sync for MappedVec<T> {}

impl<T> Default for MappedVec<T> {
    fn default() -> Self {
        Self { start: NonNull::dangling(), length: 0, mapped_bytes: 0 }
    }
}

impl<T> MappedVec<T> {
    /// Pages cost nothing until they are written.
    pub fn reserve(&mut self, more: usize) -> Result<(), OutOfMemory> {
        let needed =
            self.length.checked_add(more).and_then(|all| all.checked_mul(size_of::<T>())).ok_or(OutOfMemory)?;
        if needed <= self.mapped_bytes {
            return Ok(());
        }
        let bytes = needed.checked_next_power_of_two().ok_or(OutOfMemory)?.max(LEAST_BYTES);
        let (access, kind) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
        // SAFETY: makes a new mapping, or moves this one, to which `&mut self` is the only way.
        let address = unsafe {
            match self.mapped_bytes {
                0 => syscall!(Sysno::mmap, 0, bytes, access, kind, -1_i32, 0),
                old => syscall!(Sysno::mremap, self.start.as_ptr(), old, bytes, libc::MREMAP_MAYMOVE),
            }
        };
        self.start = address.ok().and_then(|address| NonNull::new(address as *mut T)).ok_or(OutOfMemory)?;
        self.mapped_bytes = bytes;
        Ok(())
    }

    pub fn truncate(&mut self, length: usize) {
        self.length = self.length.min(length);
    }
}

impl<T: Copy> MappedVec<T> {
    pub fn push(&mut self, element: T) -> Result<(), OutOfMemory> {
        self.extend(&[element])
    }

    pub fn extend(&mut self, elements: &[T]) -> Result<(), OutOfMemory> {
        self.reserve(elements.len())?;
        // SAFETY: there is room, and `elements` cannot borrow from `self`.
        unsafe { self.start.as_ptr().add(self.length).copy_from_nonoverlapping(elements.as_ptr(), elements.len()) };
        self.length += elements.len();
        Ok(())
    }

    pub fn grow_to(&mut self, length: usize, filler: T) -> Result<(), OutOfMemory> {
        (self.length..length).try_for_each(|_| self.push(filler))
    }

    pub fn try_clone(&self) -> Result<Self, OutOfMemory> {
        let mut copy = Self::default();
        copy.extend(self).map(|()| copy)
    }
}

impl MappedVec<AtomicUsize> {
    pub fn zeroed(length: usize) -> Result<Self, OutOfMemory> {
        let mut zeros = Self::default();
        zeros.reserve(length)?;
        zeros.length = length;
        Ok(zeros)
    }
}

impl<T> Deref for MappedVec<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        // SAFETY: the first `length` elements have been written, or are zeros that are valid for their type.
        unsafe { std::slice::from_raw_parts(self.start.as_ptr(), self.length) }
    }
}

impl<T> DerefMut for MappedVec<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: as in `deref`.
        unsafe { std::slice::from_raw_parts_mut(self.start.as_ptr(), self.length) }
    }
}

impl<T> Drop for MappedVec<T> {
    fn drop(&mut self) {
        if self.mapped_bytes > 0 {
            // SAFETY: the mapping is this vector's alone.
            _ = unsafe { syscall!(Sysno::munmap, self.start.as_ptr(), self.mapped_bytes) };
        }
    }
}
