//! A call's arguments in strace's notation. Runs in the helper, while the caller is stopped.
//!
//! Each area's file has the signatures of its calls, the names of their flags, and printers for their structures.

/// Flags or constants with their names, in the order in which strace prints them.
macro_rules! names {
    ($($name:ident $(= $value:expr)?),* $(,)?) => { &[$((names!(@value $name $($value)?), stringify!($name))),*] };
    (@value $name:ident) => { libc::$name as u32 as u64 };
    (@value $name:ident $value:expr) => { $value as u64 };
}

/// `write!` to a `Printer`, which cannot fail.
macro_rules! put {
    ($printer:expr, $($format:tt)*) => {{ _ = std::fmt::Write::write_fmt($printer, format_args!($($format)*)); }};
}

mod arg;
mod files;
mod memory;
mod network;
mod printer;
mod processes;
mod signals;
mod times;
mod waits;

pub use arg::Arg;
use arg::Signature;
use printer::Printer;
pub use signals::SignalName;
use syscalls::Sysno;

use super::log::is_failure;
use super::tracees::Tracee;
use crate::sys::MappedVec;
use crate::sys::ptrace::{Call, SignalInfo};

type Area = fn(&str, &[u64; 6]) -> Option<Signature>;

/// With strace's names for their classes.
const AREAS: [(&str, Area); 6] = [
    ("", files::signature),
    ("", waits::signature),
    ("network", network::signature),
    ("memory", memory::signature),
    ("signal", signals::signature),
    ("process", processes::signature),
];

pub fn signature(call: &Call) -> Signature {
    let name = Sysno::new(call.number as usize).map_or("", super::syscall_set::name);
    let known = AREAS.iter().find_map(|(_, area)| area(name, &call.arguments));
    known.or_else(|| processes::attribute_signature(name, &call.arguments)).unwrap_or(&[Arg::Hex; 6])
}

pub fn classes(name: &str) -> Vec<&'static str> {
    let Some((area, args)) = AREAS.iter().find_map(|(class, area)| Some((*class, area(name, &[0; 6])?))) else {
        return Vec::new();
    };
    let file = args.iter().any(|arg| matches!(arg, Arg::Path)).then_some("file");
    let descriptor = args.iter().any(|arg| matches!(arg, Arg::Fd | Arg::Folder)).then_some("desc");
    [Some(area).filter(|area| !area.is_empty()), file, descriptor].into_iter().flatten().collect()
}

/// Without a result, prints up to the first argument that the call fills in. With one, prints the rest.
pub fn arguments(text: &mut MappedVec<u8>, tracee: &mut Tracee, result: Option<i64>, string_limit: usize) {
    let signature = signature(&tracee.call);
    let first_late = signature.iter().position(|arg| matches!(arg, Arg::Out(_) | Arg::Late(_)));
    let first_late = first_late.unwrap_or(signature.len());
    let mut printer = Printer::new(text, tracee, result.unwrap_or(0), string_limit);
    if result.is_none() {
        network::remember_buffer_length(&mut printer, signature);
    }
    for index in if result.is_none() { 0..first_late } else { first_late..signature.len() } {
        printer.index = index;
        print(&mut printer, signature[index]);
        if index + 1 < signature.len() {
            printer.text(", ");
        }
    }
}

fn print(p: &mut Printer<'_>, arg: Arg) {
    let value = p.argument(0);
    match arg {
        Arg::Folder if value as i32 == libc::AT_FDCWD => p.text("AT_FDCWD"),
        Arg::Fd | Arg::Folder | Arg::Int => put!(p, "{}", value as i32),
        Arg::Path => p.string(value, libc::PATH_MAX as usize - 1),
        Arg::Long => put!(p, "{}", value as i64),
        Arg::Size => put!(p, "{value}"),
        Arg::Hex => p.hex(value),
        Arg::Pointer => p.pointer(value),
        Arg::Flags(names) => p.flags(value as u32 as u64, names),
        Arg::Choice(names) => p.choice(value as u32 as u64, names),
        Arg::Out(_) if is_failure(p.result) => p.pointer(value),
        Arg::In(print) | Arg::Out(print) | Arg::Late(print) => print(p, value),
    }
}

pub fn signal_details(text: &mut MappedVec<u8>, tracee: &mut Tracee, info: &SignalInfo) {
    signals::details(&mut Printer::new(text, tracee, 0, 0), printer::Fields(*info));
}
