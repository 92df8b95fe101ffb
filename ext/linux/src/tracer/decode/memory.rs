//! Calls on the address space.

use super::arg::Arg::{self, *};
use super::arg::Signature;
use super::printer::*;

const PROTECTION: Arg = Flags(names![PROT_NONE, PROT_READ, PROT_WRITE, PROT_EXEC]);
const MAP_FLAGS: Names = names![
    MAP_SHARED_VALIDATE = 3,
    MAP_SHARED,
    MAP_PRIVATE,
    MAP_FIXED,
    MAP_ANONYMOUS,
    MAP_NORESERVE,
    MAP_POPULATE,
    MAP_NONBLOCK,
    MAP_GROWSDOWN,
    MAP_DENYWRITE,
    MAP_EXECUTABLE,
    MAP_LOCKED,
    MAP_STACK,
    MAP_HUGETLB,
    MAP_FIXED_NOREPLACE,
];
const ADVICE: Names = names![
    MADV_NORMAL,
    MADV_RANDOM,
    MADV_SEQUENTIAL,
    MADV_WILLNEED,
    MADV_DONTNEED,
    MADV_FREE,
    MADV_REMOVE,
    MADV_DONTFORK,
    MADV_DOFORK,
    MADV_HUGEPAGE,
    MADV_NOHUGEPAGE,
    MADV_DONTDUMP,
    MADV_DODUMP,
    MADV_WIPEONFORK = 18,
];

pub fn signature(name: &str, _args: &[u64; 6]) -> Option<Signature> {
    Some(match name {
        "mmap" => &[Pointer, Size, PROTECTION, Flags(MAP_FLAGS), Fd, Hex],
        "munmap" | "mlock" | "munlock" => &[Pointer, Size],
        "mprotect" => &[Pointer, Size, PROTECTION],
        "mremap" => &[Pointer, Size, Size, Flags(names![MREMAP_MAYMOVE, MREMAP_FIXED])],
        "madvise" => &[Pointer, Size, Choice(ADVICE)],
        "msync" => &[Pointer, Size, Flags(names![MS_ASYNC, MS_INVALIDATE, MS_SYNC])],
        "brk" => &[Pointer],
        _ => return None,
    })
}
