//! A profile as `trace.dat`, in a String or streamed to a file.

use std::fs::File;
use std::io::Cursor;
use std::path::PathBuf;

use magnus::{Error, RModule, RString, Ruby, function, prelude::*};
use stackprof_profile::format::trace_dat::{self, Layout};
use stackprof_profile::task::Claiming;

use super::profile::{NativeProfile, cannot_encode, encoded, written};

pub fn define(native: RModule) -> Result<(), Error> {
    native
        .define_singleton_method("timeline?", function!(|of: &NativeProfile| trace_dat::has_events(of.profile()), 1))?;
    native.define_singleton_method("trace_dat", function!(to_bytes, 3))?;
    native.define_singleton_method("write_trace_dat", function!(to_file, 4))
}

fn layout(version: u8, compress: bool) -> Layout {
    match (version, compress) {
        (6, _) => Layout::Version6,
        (_, false) => Layout::Version7,
        (_, true) => Layout::Version7Zstd,
    }
}

fn to_bytes(ruby: &Ruby, of: &NativeProfile, version: u8, compress: bool) -> Result<RString, Error> {
    let (profile, mut file) = (of.profile(), Claiming(Cursor::new(Vec::new())));
    encoded(ruby, move || trace_dat::write(profile, layout(version, compress), &mut file).map(|()| file.0.into_inner()))
}

/// The file exists, and is empty. Returns the errno, if the system refused.
fn to_file(ruby: &Ruby, of: &NativeProfile, version: u8, compress: bool, path: PathBuf) -> Result<Option<i32>, Error> {
    let profile = of.profile();
    let write = || trace_dat::write(profile, layout(version, compress), File::options().write(true).open(&path)?);
    let Err(cause) = written(ruby, write)? else { return Ok(None) };
    cause.raw_os_error().map(Some).ok_or_else(|| cannot_encode(ruby, &cause))
}
