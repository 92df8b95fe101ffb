//! Why a stack ends where it does.

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum End {
    EntryPoint,
    StackCopyEnded,
    /// Or the caller of `unwind_until` had seen enough.
    MaxFrames,
    NoUnwindInfo,
    /// The rules led to an address that holds no code, or down the stack.
    BadFrame,
    /// Another tool's probe has replaced the return address, to learn when the function returns.
    Uretprobe,
}

impl End {
    pub fn describe(self) -> &'static str {
        match self {
            Self::EntryPoint => "reached its entry point",
            Self::StackCopyEnded => "was deeper than the copied stack",
            Self::MaxFrames => "reached the most frames allowed",
            Self::NoUnwindInfo => "ended in code without unwind information",
            Self::BadFrame => "ended at a frame that made no sense",
            Self::Uretprobe => "ended at a probed function",
        }
    }
}
