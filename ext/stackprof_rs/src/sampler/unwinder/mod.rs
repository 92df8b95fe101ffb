//! Native frames under Ruby's. A tick only copies registers and stack; they are unwound and named here, later.
//!
//! That reads `/proc` and debug information, so it has a lock of its own. Whoever needs both takes this one first.

#[cfg_attr(not(feature = "linux"), path = "no_tables.rs")]
mod tables;
#[cfg(feature = "linux")]
mod tail;

use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError, TryLockError};

use stackprof_profile::model::{Frame, Function, Stacks};
pub use tables::Unwinder;

use crate::vm;

static UNWINDER: LazyLock<Mutex<Unwinder>> = LazyLock::new(Mutex::default);

pub fn lock() -> MutexGuard<'static, Unwinder> {
    UNWINDER.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn is_busy() -> bool {
    matches!(UNWINDER.try_lock(), Err(TryLockError::WouldBlock))
}

pub struct Unwound<'a> {
    pub names: &'a Stacks<Function>,
    /// Outermost first.
    pub frames: &'a [Frame],
    pub is_cut: bool,
    /// What the stack lacks.
    pub note: Option<String>,
}

/// How far up the machine's stack is known to belong to the innermost Ruby frame.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reach {
    /// For a method in C that Ruby code has called.
    Interpreter,
    /// Frames further up may be those of another method in C, which has called this one or yielded to it.
    FirstRubyFrame,
}

impl Reach {
    /// A method in C has no line.
    pub fn of(root_first: &[(vm::Object, Option<u32>)]) -> Self {
        if matches!(root_first, [.., (_, Some(_)), (_, None)]) { Self::Interpreter } else { Self::FirstRubyFrame }
    }
}
