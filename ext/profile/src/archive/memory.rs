//! What each worker has noted of its memory, in its windows' metadata.

use std::path::PathBuf;

use serde_json::Value;

use super::window::WindowFile;
use crate::format::json;
use crate::task;

const MEMORY_KEY: &str = "memory";

/// One for each file. It is null for a file that has none.
pub fn memory_readings(paths: &[PathBuf]) -> Vec<Value> {
    let read = |path| {
        let mut metadata = json::parse(WindowFile::open(path)?.outline()?.metadata_json).ok()?;
        metadata.get_mut(MEMORY_KEY).map(Value::take)
    };
    paths.iter().map(|path| task::releasing(|| read(path)).unwrap_or_default()).collect()
}
