//! The source files that a profile names, where this machine has them.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use crate::model::{Function, Origin, Profile};
use crate::task;

const MAX_BYTES: u64 = 4 << 20;
/// Looking for a file takes as long as this many frames do.
const LOOKUP_STEPS: usize = 256;
const MAX_LINE_CHARS: usize = 200;
/// A profile can name any path. Only code is shown, so that a report never quotes a key or a password file.
const EXTENSIONS: &str = "rb rake ru gemspec thor erb haml slim builder jbuilder rabl c cc cpp cxx h hpp rs go";

pub struct SourceFile {
    lines: Vec<String>,
    /// The file is newer than the profile, or was found in another place.
    pub may_differ: bool,
    /// The file has not even been copied or renamed since. A deploy may do that, and keep the file's old date.
    pub is_untouched: bool,
}

impl SourceFile {
    /// An app's file that is not at its path is looked for under `base_folder`, as for a profile from production.
    pub fn of(function: &Function, profile: &Profile, base_folder: Option<&str>) -> Option<Self> {
        task::step(LOOKUP_STEPS);
        let named = Path::new(function.file.as_deref()?);
        let base = base_folder.filter(|_| function.origin() == Origin::App);
        let path = std::iter::once(named.to_owned()).chain(moved(named, base)).find(|path| path.is_file())?;
        let about = path.metadata().ok().filter(|about| (1..=MAX_BYTES).contains(&about.len()))?;
        task::step(about.len() as usize);
        let bytes = std::fs::read(&path).ok()?;
        let is_code = match path.extension() {
            Some(extension) => EXTENSIONS.split(' ').any(|known| extension == known),
            None => bytes.starts_with(b"#!"),
        };
        let started = profile.window.start_unix_ns.map(|ns| UNIX_EPOCH + Duration::from_nanos(ns.unsigned_abs()));
        let may_differ = path != named || about.modified().ok().zip(started).is_some_and(|(saved, run)| saved > run);
        let touched_ns = about.ctime().saturating_mul(1_000_000_000).saturating_add(about.ctime_nsec());
        is_code.then(|| Self {
            lines: String::from_utf8_lossy(&bytes).lines().map(shortened).collect(),
            may_differ,
            is_untouched: !may_differ && profile.window.start_unix_ns.is_some_and(|ns| touched_ns <= ns),
        })
    }

    pub fn line(&self, number: u32) -> Option<&str> {
        self.lines.get((number as usize).checked_sub(1)?).map(String::as_str)
    }
}

/// Ever shorter tails of `path` under `base`, down to a folder and a file.
fn moved(path: &Path, base: Option<&str>) -> Vec<PathBuf> {
    const DEEPEST: usize = 16;
    let (Some(base), parts) = (base, path.iter().collect::<Vec<_>>()) else { return Vec::new() };
    let starts = parts.len().saturating_sub(DEEPEST).max(1)..parts.len().saturating_sub(1);
    starts.map(|start| Path::new(base).join(parts[start..].iter().collect::<PathBuf>())).collect()
}

fn shortened(line: &str) -> String {
    let line = line.trim_end().replace('\t', "  ");
    line.char_indices().nth(MAX_LINE_CHARS).map(|(end, _)| format!("{}…", &line[..end])).unwrap_or(line)
}
