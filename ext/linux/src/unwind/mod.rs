//! Native stacks: from copied registers and stack bytes to addresses in modules, and from those to names.
//!
//! ```text
//! AddressSpace::unwind -> Location (a module and a link-time address) -> Namer -> a profile's frames
//! ```
//!
//! Nothing here may run in a signal handler. Files are read and never mapped, so one that shrinks cannot raise SIGBUS.

mod address_space;
mod cfi;
mod debug_file;
mod debug_info;
mod demangle;
mod elf;
mod end;
mod mapped_file;
mod mapping;
mod module;
mod modules;
mod namer;
mod paths;
mod perf_map;
mod registers;
mod step;
mod symbols;
mod walk;

pub use address_space::{AddressSpace, Location};
pub use demangle::demangle;
pub use end::End;
pub use mapping::Mapping;
pub use module::{Module, ModuleKind, Symbol};
pub use modules::{ModuleId, Modules};
pub use namer::Namer;
pub use registers::Registers;
pub use walk::Unwound;

/// A parser that panics on a damaged file must cost only that file's symbols.
fn contained<T>(parse: impl FnOnce() -> Option<T>) -> Option<T> {
    std::panic::catch_unwind(std::panic::AssertUnwindSafe(parse)).ok().flatten()
}
