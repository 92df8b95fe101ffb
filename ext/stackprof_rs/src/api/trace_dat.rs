//! A profile as `trace.dat`, in a String or streamed to a file.

use std::fs::File;
use std::io::{self, Cursor};
use std::path::PathBuf;

use magnus::{Error, RModule, RString, Ruby, function, prelude::*};
use stackprof_profile::format::trace_dat::{self, Layout};

use super::error;
use super::profile::NativeProfile;
use crate::vm;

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

fn failure(ruby: &Ruby, cause: &io::Error) -> Error {
    error(ruby, "SerializeError", format!("cannot encode the profile: {cause}"))
}

fn to_bytes(ruby: &Ruby, of: &NativeProfile, version: u8, compress: bool) -> Result<RString, Error> {
    let (profile, mut bytes) = (of.profile(), Cursor::new(Vec::new()));
    let outcome = vm::gvl::without(ruby, || trace_dat::write(profile, layout(version, compress), &mut bytes));
    outcome.map(|()| ruby.str_from_slice(bytes.get_ref())).map_err(|cause| failure(ruby, &cause))
}

/// The file exists, and is empty. Returns the errno, if the system refused.
fn to_file(ruby: &Ruby, of: &NativeProfile, version: u8, compress: bool, path: PathBuf) -> Result<Option<i32>, Error> {
    let profile = of.profile();
    let write = || trace_dat::write(profile, layout(version, compress), File::options().write(true).open(&path)?);
    let Err(cause) = vm::gvl::without(ruby, write) else { return Ok(None) };
    cause.raw_os_error().map(Some).ok_or_else(|| failure(ruby, &cause))
}
