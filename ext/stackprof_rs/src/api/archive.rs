//! What the middleware's folders are written and read with. Each call reads all of its files without the GVL, since
//! beside busy threads a read from Ruby would wait for its turn again after each one.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::time::Duration;

use magnus::{Error, RArray, RModule, RString, Ruby, Value, function, prelude::*};
use stackprof_profile::archive;

use super::json;
use super::profile::{NativeProfile, computed, encoded};
use crate::vm;

const WHAT: &str = "read the stored profiles";

pub fn define(native: RModule) -> Result<(), Error> {
    native.define_singleton_method("capture_file", function!(capture_file, 2))?;
    native.define_singleton_method("capture_summaries", function!(capture_summaries, 3))?;
    native.define_singleton_method("endpoint_overview", function!(endpoint_overview, 2))?;
    native.define_singleton_method("endpoint_profile", function!(endpoint_profile, 2))?;
    native.define_singleton_method("memory_readings", function!(memory_readings, 1))?;
    native.define_singleton_method("resident_bytes", function!(crate::platform::resident_bytes, 0))?;
    native.define_singleton_method("from_json", function!(from_json, 1))?;
    native.define_singleton_method(
        "json",
        function!(|ruby: &Ruby, plain: Value| json::from_ruby(ruby, plain).map(|json| json.to_string()), 1),
    )
}

/// Nil for anything else.
fn from_json(ruby: &Ruby, text: RString) -> Result<Value, Error> {
    json::to_ruby(ruby, &vm::with_bytes(text, |bytes| serde_json::from_slice(bytes).unwrap_or_default()))
}

fn paths(files: RArray) -> Vec<PathBuf> {
    let path = |file| vm::with_bytes(file, |bytes| OsStr::from_bytes(bytes).into());
    files.into_iter().filter_map(RString::from_value).map(path).collect()
}

fn capture_file(ruby: &Ruby, of: &NativeProfile, base_folder: Option<RString>) -> Result<RString, Error> {
    let base_folder = base_folder.map(|folder| vm::from_ruby_text(ruby, folder));
    encoded(ruby, || archive::write_capture(of.profile(), base_folder.as_deref()))
}

fn capture_summaries(ruby: &Ruby, files: RArray, base: Option<RString>, patience_ns: u64) -> Result<Value, Error> {
    let (paths, base) = (paths(files), base.map(|folder| vm::from_ruby_text(ruby, folder)));
    let read = || archive::summaries(&paths, base.as_deref(), Duration::from_nanos(patience_ns));
    json::to_ruby(ruby, &computed(ruby, WHAT, read)?.into())
}

fn endpoint_overview(ruby: &Ruby, files: RArray, seconds: Vec<i64>) -> Result<Value, Error> {
    let windows: Vec<_> = paths(files).into_iter().zip(seconds).collect();
    json::to_ruby(ruby, &computed(ruby, WHAT, || archive::overview(&windows))?)
}

fn memory_readings(ruby: &Ruby, files: RArray) -> Result<Value, Error> {
    let paths = paths(files);
    json::to_ruby(ruby, &computed(ruby, WHAT, || archive::memory_readings(&paths))?.into())
}

fn endpoint_profile(ruby: &Ruby, files: RArray, endpoint: RString) -> Result<Option<NativeProfile>, Error> {
    let (paths, endpoint) = (paths(files), vm::from_ruby_text(ruby, endpoint));
    Ok(computed(ruby, WHAT, || archive::endpoint_profile(&paths, &endpoint))?.map(NativeProfile::new))
}
