//! Slow calls of native functions.
//!
//! A uprobe reports each entry. Returns are not left to a uretprobe: that replaces the return address, which aborts a
//! program when an exception unwinds through it, and cuts every stack there. A hardware breakpoint on the return address
//! changes nothing in the program. But it can only be set once a call from that place has been seen, so the first call
//! counts only if a sample shows that it was still going on by then.
//!
//! `placer` opens the uprobes, `probes` reads them and sets the breakpoints, and `calls` pairs entries with returns.

mod binaries;
mod calls;
#[cfg(test)]
mod calls_tests;
mod machine;
mod matching;
mod placer;
mod probed_thread;
mod probes;
mod report;
mod returns;

use std::path::PathBuf;
use std::sync::Arc;

pub(super) use calls::{Calls, Sighting};
pub(super) use placer::Placed;
pub(super) use probes::Probes;

#[derive(Clone, Debug)]
pub struct Within {
    /// Function names, with `*` for any text.
    pub patterns: Vec<String>,
    pub slower_than_ns: u64,
    /// What a command will map, so that its first calls are not missed.
    pub files: Vec<PathBuf>,
}

/// A function that matches.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Watched {
    name: Arc<str>,
    size: u64,
}

#[derive(Clone, Debug)]
pub(super) struct Entry {
    function: Arc<Watched>,
    pc: u64,
    return_address: u64,
    /// The stack pointer that the caller has, and will have again.
    caller_sp: u64,
}

/// A return address that has a breakpoint.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Breakpoint {
    address: u64,
    /// Where the call before it goes, unless that is through a pointer.
    callee: Option<u64>,
}

/// What the probes saw a thread do, or did to it.
pub(super) enum Step {
    Entered(Entry),
    Returned {
        address: u64,
        sp: u64,
    },
    /// A C++ exception came to rest in the frame with this stack pointer.
    Caught {
        sp: u64,
    },
    Armed {
        slot: usize,
        breakpoint: Option<Breakpoint>,
    },
}
