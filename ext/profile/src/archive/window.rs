//! One file of the endpoints' folder, unpacked.

use std::path::Path;

use serde_json::Value;

use super::totals::Totals;
use crate::format::pprof::{self, Outline};
use crate::format::{self, gzip, json};
use crate::model::Profile;

const ENDPOINTS_KEY: &str = "endpoints";

pub struct WindowFile {
    message: Vec<u8>,
}

impl WindowFile {
    /// `None` if it has been pruned, or is damaged.
    pub fn open(path: &Path) -> Option<Self> {
        Some(Self { message: gzip::unpack(&format::stored_bytes(path)?, pprof::check_start).ok()? })
    }

    pub fn unpacked_bytes(&self) -> usize {
        self.message.len()
    }

    pub fn outline(&self) -> Option<Outline<'_>> {
        pprof::outline(&self.message)
    }

    pub fn profile(&self) -> Option<Profile> {
        pprof::read(&self.message, true).ok()
    }
}

/// Gives `visit` each endpoint that has requests in the window.
pub fn each_total(outline: &Outline<'_>, mut visit: impl FnMut(&str, Totals)) {
    let metadata = json::parse(outline.metadata_json).unwrap_or(Value::Null);
    for (name, totals) in metadata[ENDPOINTS_KEY].as_array().into_iter().flatten().filter_map(Totals::from_row) {
        visit(name, totals);
    }
}
