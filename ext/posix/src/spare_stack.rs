//! Stacks of our own, for code that the program may call with its own stack nearly used up.
//!
//! Ruby leaves a stack overflow by a jump, past any lock that is held, and crashes on one inside a collection. So its
//! hooks move to a spare stack before they do anything else.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Once;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr};

const STACKS: usize = 8;
/// Pages cost nothing until they are written.
const STACK_BYTES: usize = 1 << 20;
/// At the low end of each stack. It is a whole number of pages on every architecture.
const GUARD_BYTES: usize = 64 << 10;

struct Spare {
    /// Null until it is mapped.
    base: AtomicPtr<u8>,
    is_taken: AtomicBool,
}

static SPARES: [Spare; STACKS] =
    [const { Spare { base: AtomicPtr::new(std::ptr::null_mut()), is_taken: AtomicBool::new(false) } }; STACKS];

/// Maps the stacks, once. They are never unmapped.
pub fn prepare() {
    static MAPPED: Once = Once::new();
    MAPPED.call_once(|| {
        let kind = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
        #[cfg(target_os = "linux")]
        let kind = kind | libc::MAP_STACK;
        for spare in &SPARES {
            // SAFETY: makes a new mapping, and opens all of it but its guard.
            unsafe {
                let guard = libc::mmap(std::ptr::null_mut(), GUARD_BYTES + STACK_BYTES, libc::PROT_NONE, kind, -1, 0);
                let base = guard.wrapping_byte_add(GUARD_BYTES);
                let access = libc::PROT_READ | libc::PROT_WRITE;
                if guard != libc::MAP_FAILED && libc::mprotect(base, STACK_BYTES, access) == 0 {
                    spare.base.store(base.cast(), Release);
                }
            }
        }
    });
}

#[inline(always)]
fn take() -> Option<&'static Spare> {
    SPARES.iter().find(|spare| !spare.base.load(Acquire).is_null() && !spare.is_taken.swap(true, Acquire))
}

/// Runs `work` on a spare stack, or where it is if none is free. Makes no system call. A panic ends `work` alone.
///
/// `work` must not allocate a Ruby object or run Ruby code, since Ruby would take this stack for the thread's own.
#[inline]
pub fn run(work: impl FnOnce()) {
    /// Keeps the frames of `work` out of the caller's, which is on the stack that may be nearly full.
    #[inline(never)]
    fn contained(work: impl FnOnce()) {
        drop(catch_unwind(AssertUnwindSafe(work)));
    }

    let Some(spare) = take() else { return contained(work) };
    // SAFETY: the stack is mapped, aligned and ours alone, and the closure does not unwind.
    unsafe { psm::on_stack(spare.base.load(Relaxed), STACK_BYTES, || contained(work)) };
    spare.is_taken.store(false, Release);
}

/// Like `run`, for a caller that cannot afford the 64 bytes or so that `run` takes of its stack. This takes none.
#[inline(always)]
pub fn call(function: extern "C" fn(usize, usize), first: usize, second: usize) {
    #[cfg(target_arch = "x86_64")]
    match take() {
        // SAFETY: the stack is mapped and ours alone, and two pushes keep it aligned. `function` cannot unwind, and
        // unwinders are told that the stack ends here. On x86-64 a plain store releases the stack.
        Some(spare) => unsafe {
            std::arch::asm!(
                ".cfi_remember_state",
                ".cfi_undefined rip",
                "xchg rsp, rdx",
                "push rdx",
                "push rcx",
                "call rax",
                "pop rcx",
                "pop rsp",
                ".cfi_restore_state",
                "mov byte ptr [rcx], 0",
                in("rax") function,
                in("rdi") first,
                in("rsi") second,
                in("rdx") spare.base.load(Relaxed).add(STACK_BYTES),
                in("rcx") spare.is_taken.as_ptr(),
                clobber_abi("C"),
            );
        },
        None => function(first, second),
    }
    #[cfg(not(target_arch = "x86_64"))]
    run(|| function(first, second));
}

/// The threads that were using some stayed in the parent.
pub fn free_all_after_fork() {
    SPARES.iter().for_each(|spare| spare.is_taken.store(false, Release));
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_on_a_spare() -> bool {
        let here = psm::stack_pointer().addr();
        SPARES.iter().any(|spare| here.wrapping_sub(spare.base.load(Relaxed).addr()) < STACK_BYTES)
    }

    fn on_spare<T: Default>(work: impl FnOnce() -> T) -> T {
        let mut value = T::default();
        run(|| value = work());
        value
    }

    fn spares_in_nested_runs(depth: usize) -> usize {
        let taken = || SPARES.iter().filter(|spare| spare.is_taken.load(Relaxed)).count();
        if depth == 0 { taken() } else { on_spare(|| spares_in_nested_runs(depth - 1)) }
    }

    #[test]
    fn work_moves_to_a_free_stack_and_gives_it_back_even_after_a_panic() {
        prepare();
        assert_eq!((is_on_a_spare(), on_spare(is_on_a_spare)), (false, true));
        extern "C" fn report(sum: usize, added: usize) {
            // SAFETY: the caller passes the address of its local.
            unsafe { *(sum as *mut usize) += added * usize::from(is_on_a_spare()) };
        }
        let mut sum = 1;
        call(report, (&raw mut sum).expose_provenance(), 2);
        assert_eq!(sum, 3);
        run(|| std::panic::resume_unwind(Box::new(())));
        assert_eq!([0, 3, 2 * STACKS, 0].map(spares_in_nested_runs), [0, 3, STACKS, 0]);
    }
}
