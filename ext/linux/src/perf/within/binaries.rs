//! The places to probe in each file that the target maps.

use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use foldhash::HashMap;

use super::Watched;
use super::matching::{self, CATCH};
use super::probed_thread::Meaning;
use crate::Tid;
use crate::unwind::{Mapping, Modules};

/// Its device, its inode and when it last changed.
pub(super) type FileId = (u64, u64, i64, i64);

pub(super) struct Binary {
    pub id: FileId,
    /// Held open, since its path may be in another mount namespace, or be given to another file.
    file: File,
    /// By file offset.
    pub sites: Vec<(u64, Meaning)>,
}

impl Binary {
    pub fn path(&self) -> String {
        format!("/proc/self/fd/{}", self.file.as_raw_fd())
    }

    pub fn matches(&self) -> usize {
        self.sites.iter().filter(|(_, meaning)| matches!(meaning, Meaning::Entry(_))).count()
    }
}

pub(super) struct Binaries {
    patterns: Vec<String>,
    /// `None` for one with nothing to probe.
    known: HashMap<FileId, Option<Arc<Binary>>>,
}

/// A path for each file that the process runs code from, which works even if the file is deleted.
pub(super) fn mapped_by(pid: Tid) -> Vec<PathBuf> {
    let maps = fs::read(format!("/proc/{pid}/maps")).unwrap_or_default();
    let files = Mapping::all_in(&maps).filter(|mapping| mapping.inode != Some(0));
    files.map(|it| format!("/proc/{pid}/map_files/{:x}-{:x}", it.start, it.start + it.length).into()).collect()
}

impl Binaries {
    pub fn new(patterns: &[String]) -> Self {
        Self { patterns: patterns.to_vec(), known: HashMap::default() }
    }

    /// Those of the files that have something to probe.
    pub fn among(&mut self, paths: &[PathBuf]) -> Vec<Arc<Binary>> {
        paths.iter().filter_map(|path| self.get(path)).collect()
    }

    fn get(&mut self, path: &Path) -> Option<Arc<Binary>> {
        // Opening a device or a pipe could have effects.
        fs::metadata(path).ok().filter(fs::Metadata::is_file)?;
        let file = File::open(path).ok()?;
        let about = file.metadata().ok()?;
        let id = (about.dev(), about.ino(), about.mtime(), about.mtime_nsec());
        self.known.entry(id).or_insert_with(|| scan(Binary { id, file, sites: Vec::new() }, &self.patterns)).clone()
    }
}

fn scan(mut binary: Binary, patterns: &[String]) -> Option<Arc<Binary>> {
    let mut modules = Modules::default();
    let module = modules.open(binary.path().as_ref()).ok()?;
    for symbol in matching::functions(modules.get(module)) {
        if matching::is_wanted(&symbol, patterns) {
            let function = Watched { name: symbol.name.into(), size: symbol.size };
            binary.sites.push((symbol.file_offset, Meaning::Entry(Arc::new(function))));
        } else if symbol.name == CATCH {
            binary.sites.push((symbol.file_offset, Meaning::Catch));
        }
    }
    (!binary.sites.is_empty()).then(|| Arc::new(binary))
}
