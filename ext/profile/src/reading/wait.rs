//! What a blocked stack is waiting for.

use super::{Reading, Signs};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Wait {
    Pool,
    Sleep,
    Lock,
    Subprocess,
    Redis,
    Memcached,
    Database,
    Http,
    Thread,
    Dns,
    Socket,
    File,
    /// A socket, a pipe or a file.
    Io,
    /// In a C function that says no more.
    Unknown,
}

/// The first that fits is taken. True is for a sign that counts only on the innermost frame.
const IN_ORDER: [(Wait, Signs, bool); 13] = [
    (Wait::Pool, Signs::POOL_WAIT, false),
    (Wait::Sleep, Signs::SLEEP, true),
    (Wait::Lock, Signs::LOCK, true),
    (Wait::Subprocess, Signs::SUBPROCESS, false),
    (Wait::Redis, Signs::REDIS, false),
    (Wait::Memcached, Signs::MEMCACHED, false),
    (Wait::Database, Signs::DATABASE, false),
    (Wait::Http, Signs::HTTP, false),
    (Wait::Thread, Signs::THREAD_WAIT, true),
    (Wait::Dns, Signs::DNS, false),
    (Wait::Socket, Signs::SOCKET, false),
    (Wait::File, Signs::FILE, false),
    (Wait::Io, Signs::IO, true),
];

impl Reading {
    /// `None` if the innermost frame only computes, so that a thread can wait there only for its turn, or if there is no stack.
    pub fn wait(&self) -> Option<Wait> {
        let fits =
            |&(_, sign, on_leaf): &(Wait, Signs, bool)| if on_leaf { self.leaf } else { self.below }.contains(sign);
        let can_block =
            self.leaf.contains(Signs::BUILT_IN) && !self.leaf.intersects(Signs::SYNTHETIC | Signs::NEVER_BLOCKS);
        can_block.then(|| IN_ORDER.into_iter().find(fits).map_or(Wait::Unknown, |(wait, ..)| wait))
    }
}
