//! No signal can be claimed here, so no timer is ever made, and no registers are ever seen.

use std::io;

use stackprof_posix::Tid;

pub mod tick_signal {
    pub const DEFAULT_CANDIDATES: [i32; 0] = [];

    pub fn give_back(_signal: i32) {}

    pub fn is_being_handled() -> bool {
        false
    }

    pub fn forget_handlers_after_fork() {}
}

pub enum CpuTimer {}

impl CpuTimer {
    pub fn new(_: Tid, _signal: i32, _interval_ns: u64) -> io::Result<Self> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub fn summoning(tid: Tid, signal: i32) -> io::Result<Self> {
        Self::new(tid, signal, 0)
    }

    pub fn set_running(&self, _: bool) -> io::Result<()> {
        match *self {}
    }

    /// A sample at a safe point stands for all of the CPU time since the last.
    pub fn sees_kernel_time() -> bool {
        true
    }
}

pub enum TaskClock {}

impl TaskClock {
    pub fn start(_: Tid, _signal: i32, _period_ns: u64) -> io::Result<Self> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub fn set_running(&self, _: bool) -> io::Result<()> {
        match *self {}
    }

    pub fn is_open(&self) -> bool {
        match *self {}
    }
}

pub mod signal_context {
    pub fn main_stack_top() -> u64 {
        0
    }
}

pub mod unwind {
    #[derive(Clone, Copy, Default)]
    pub struct Registers {}

    impl Registers {
        pub fn sp(self) -> u64 {
            0
        }
    }
}
