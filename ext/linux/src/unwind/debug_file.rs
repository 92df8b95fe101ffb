//! Finds a module's separate debug file, in the places where GDB looks.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::elf::{Elf, hex};

const DEBUG_FOLDER: &str = "usr/lib/debug";
/// Folders like `/usr/lib/debug`, separated by colons.
const FOLDERS_VARIABLE: &str = "STACKPROF_RS_DEBUG_PATH";

/// What a file says about its debug file.
#[derive(Default)]
pub(super) struct Links {
    build_id: Option<Vec<u8>>,
    name: Option<PathBuf>,
    checksum: Option<u32>,
}

/// A section that holds a path, a NUL, and something to check the file against.
fn link(elf: &Elf, section: &str) -> Option<(PathBuf, Vec<u8>)> {
    let bytes = elf.contents(elf.section(section)?)?;
    let (name, rest) = bytes.split_at(bytes.iter().position(|&byte| byte == 0)?);
    Some((OsStr::from_bytes(name).into(), rest[1..].into()))
}

impl Links {
    pub fn read(elf: &Elf) -> Self {
        let (name, rest) = link(elf, ".gnu_debuglink").unzip();
        let checksum = rest.and_then(|rest| rest.last_chunk().copied().map(u32::from_le_bytes));
        Self { build_id: elf.headers.build_id.clone(), name, checksum }
    }

    /// To the file in which `dwz` has put what several debug files have in common.
    pub fn to_supplement(elf: &Elf) -> Option<Self> {
        link(elf, ".gnu_debugaltlink").map(|(name, id)| Self { build_id: Some(id), name: Some(name), checksum: None })
    }

    /// For the file that its process knows as `path`, and that we read at `source`.
    pub fn find(&self, path: &Path, source: &Path) -> Option<PathBuf> {
        let relative = path.strip_prefix("/").unwrap_or(path);
        let its_root = source.ancestors().nth(relative.components().count()).filter(|_| source.ends_with(relative));
        // Our own root comes first, because a path through the other's lasts only as long as that process.
        let roots = || std::iter::once(Path::new("/")).chain(its_root);
        let chosen = std::env::var_os(FOLDERS_VARIABLE).unwrap_or_default();
        let mut folders: Vec<_> = std::env::split_paths(&chosen).filter(|it| !it.as_os_str().is_empty()).collect();
        folders.extend(roots().map(|root| root.join(DEBUG_FOLDER)));

        let mut places = Vec::new();
        if let Some((first, rest)) = self.build_id.as_deref().and_then(|id| id.split_at_checked(1)) {
            places.extend(folders.iter().map(|it| it.join(format!(".build-id/{}/{}.debug", hex(first), hex(rest)))));
        }
        if let Some((name, beside)) = self.name.as_ref().zip(relative.parent()) {
            places.extend(
                roots().flat_map(|root| [root.join(beside).join(name), root.join(beside).join(".debug").join(name)]),
            );
            places.extend(folders.iter().map(|folder| folder.join(beside).join(name)));
        }
        places.into_iter().find(|place| place != path && place != source && self.open(place).is_some())
    }

    /// Refuses the debug file of another build, whose names would be wrong.
    pub fn open(&self, path: &Path) -> Option<Elf> {
        Elf::open(path).ok().filter(|elf| match (&self.build_id, &elf.headers.build_id) {
            (Some(wanted), Some(found)) => wanted == found,
            _ => self.checksum.is_some() && self.checksum == elf.checksum(),
        })
    }
}
