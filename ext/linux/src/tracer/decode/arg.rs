//! What kind of thing each argument of a call is.

use super::printer::{Names, Printer};

type Print = fn(&mut Printer<'_>, u64);
pub type Signature = &'static [Arg];

#[derive(Clone, Copy)]
pub enum Arg {
    Fd,
    /// The descriptor that the next path is relative to.
    Folder,
    Path,
    Int,
    Long,
    Size,
    Hex,
    Pointer,
    Flags(Names),
    Choice(Names),
    /// Read when the call begins.
    In(Print),
    /// Filled in by the call, so only an address if it fails.
    Out(Print),
    /// Read when the call ends, however it went.
    Late(Print),
}
