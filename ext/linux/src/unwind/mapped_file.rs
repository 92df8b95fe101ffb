//! Finds the file behind a mapping, whose path may be a container's, or may have been given to another file since.

use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use super::elf::{Stamp, hex};
use super::mapping::Mapping;
use super::paths::{in_root_of, replaced};
use super::{ModuleId, Modules};

pub(super) struct MappedFile {
    start: u64,
    end: u64,
    file_offset: u64,
    path: PathBuf,
    inode: Option<u64>,
    build_id: Option<String>,
    module: OnceLock<ModuleId>,
}

impl MappedFile {
    pub fn new(mapping: &Mapping<'_>) -> Self {
        Self {
            start: mapping.start,
            end: mapping.start.saturating_add(mapping.length),
            file_offset: mapping.file_offset,
            path: OsStr::from_bytes(mapping.path.strip_suffix(b" (deleted)").unwrap_or(mapping.path)).into(),
            inode: mapping.inode.filter(|&inode| inode != 0),
            build_id: mapping.build_id.filter(|id| !id.is_empty()).map(hex),
            module: OnceLock::new(),
        }
    }

    pub fn offset_of(&self, address: u64) -> u64 {
        address.wrapping_sub(self.start).wrapping_add(self.file_offset)
    }

    pub fn module(&self, pid: i32, modules: &mut Modules) -> ModuleId {
        *self.module.get_or_init(|| self.find(pid, modules))
    }

    fn find(&self, pid: i32, modules: &mut Modules) -> ModuleId {
        let path = self.path.as_os_str().as_bytes();
        let found = match path {
            // Every 64-bit process has the same one as we do.
            b"[vdso]" if self.start > u32::MAX.into() => modules.vdso(),
            b"[vdso]" => Err(io::Error::other("it belongs to a 32-bit process")),
            b"//anon" | b"/dev/zero" | b"/anon_hugepage" => Ok(modules.jit(pid)),
            _ if !path.starts_with(b"/") || path.starts_with(b"/SYSV") => Ok(modules.jit(pid)),
            _ if path.starts_with(b"/memfd:") => self.open(pid, modules).or_else(|_| Ok(modules.jit(pid))),
            _ => self.open(pid, modules),
        };
        found.unwrap_or_else(|error| modules.unreadable(&self.path, &error))
    }

    fn open(&self, pid: i32, modules: &mut Modules) -> io::Result<ModuleId> {
        if let Some(known) = self.build_id.as_deref().and_then(|id| modules.by_identity(id)) {
            return Ok(known);
        }
        let link = PathBuf::from(format!("/proc/{pid}/map_files/{:x}-{:x}", self.start, self.end));
        // Under overlayfs, a mapping may show another inode than its file does.
        let is_in_place = || link.read_link().is_ok_and(|target| target == self.path);
        let mut attempt = |source: &Path, is_by_name: bool| {
            let stamp = Stamp::of_path(source)?;
            let has_its_inode =
                || self.inode.is_none_or(|inode| inode == stamp.inode) && (is_by_name || self.inode.is_some());
            let is_in_root = is_by_name && source != self.path;
            if self.build_id.is_some() || has_its_inode() || (is_in_root && is_in_place()) {
                modules.load(&self.path, source, stamp, self.build_id.as_deref())
            } else {
                Err(replaced())
            }
        };
        attempt(&in_root_of(pid, &self.path), true).or_else(|_| attempt(&self.path, true)).or_else(|error| {
            // A deleted file can still be opened through the process: any by root, and the program by its owner.
            let program = PathBuf::from(format!("/proc/{pid}/exe"));
            attempt(&link, false).or_else(|_| attempt(&program, false)).map_err(|_| error)
        })
    }
}
