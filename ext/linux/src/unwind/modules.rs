//! Every module that a recording has met. Processes that map the same code share one.

use std::io;
use std::path::{Path, PathBuf};

use foldhash::HashMap;
use stackprof_profile::OrderedMap;

use super::elf::{Elf, Stamp, hex};
use super::module::{Module, ModuleKind};
use super::paths::replaced;
use super::perf_map::PerfMap;
use crate::sys::vdso;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ModuleId(u32);

impl ModuleId {
    pub(super) const UNMAPPED: Self = Self(0);
}

pub struct Modules {
    all: Vec<Module>,
    by_identity: HashMap<String, ModuleId>,
    by_stamp: HashMap<Stamp, ModuleId>,
    jit_by_pid: HashMap<i32, ModuleId>,
    /// With the reason.
    unreadable: OrderedMap<PathBuf, (ModuleId, String)>,
    vdso: Option<ModuleId>,
}

impl Default for Modules {
    fn default() -> Self {
        let (by_identity, by_stamp, jit_by_pid, unreadable) = Default::default();
        let all = vec![Module::without_file(ModuleKind::Unmapped, "[unknown]".as_ref())];
        Self { all, by_identity, by_stamp, jit_by_pid, unreadable, vdso: None }
    }
}

impl Modules {
    pub fn get(&self, id: ModuleId) -> &Module {
        &self.all[id.0 as usize]
    }

    pub(super) fn get_mut(&mut self, id: ModuleId) -> &mut Module {
        &mut self.all[id.0 as usize]
    }

    /// Gives the module that a mapping of the file would.
    pub fn open(&mut self, path: &Path) -> io::Result<ModuleId> {
        self.load(&path.canonicalize().unwrap_or_else(|_| path.into()), path, Stamp::of_path(path)?, None)
    }

    /// A sentence for each file that could not be read.
    pub fn problems(&self) -> impl Iterator<Item = String> {
        self.unreadable.values().filter_map(|&(id, _)| self.problem(id))
    }

    pub fn problem(&self, id: ModuleId) -> Option<String> {
        let path = self.get(id).path();
        let (_, reason) = self.unreadable.get(path).filter(|(unreadable, _)| *unreadable == id)?;
        Some(format!("Frames in {} have no names, and their callers may be missing: {reason}.", path.display()))
    }

    pub(super) fn by_identity(&self, identity: &str) -> Option<ModuleId> {
        self.by_identity.get(identity).copied()
    }

    /// Reads `source`, which has this stamp, as the file that processes know by `path`.
    pub(super) fn load(
        &mut self,
        path: &Path,
        source: &Path,
        stamp: Stamp,
        build_id: Option<&str>,
    ) -> io::Result<ModuleId> {
        let is_wanted = |found: Option<&str>| build_id.is_none() || found == build_id;
        if let Some(&id) = self.by_stamp.get(&stamp) {
            return if is_wanted(self.get(id).build_id()) { Ok(id) } else { Err(replaced()) };
        }
        let elf = Elf::open(source)?;
        if elf.stamp != Some(stamp) || !is_wanted(elf.headers.build_id.as_deref().map(hex).as_deref()) {
            return Err(replaced());
        }
        let id = self.share(ModuleKind::Elf, path, source, &elf)?;
        self.by_stamp.insert(stamp, id);
        Ok(id)
    }

    pub(super) fn vdso(&mut self) -> io::Result<ModuleId> {
        if let Some(id) = self.vdso {
            return Ok(id);
        }
        let (elf, path) = (Elf::in_memory(vdso::image().ok_or(io::ErrorKind::NotFound)?)?, Path::new("[vdso]"));
        self.share(ModuleKind::Vdso, path, path, &elf).inspect(|&id| self.vdso = Some(id))
    }

    pub(super) fn jit(&mut self, pid: i32) -> ModuleId {
        *self.jit_by_pid.entry(pid).or_insert_with(|| push(&mut self.all, Module::of_jit(PerfMap::of_process(pid))))
    }

    pub(super) fn unreadable(&mut self, path: &Path, error: &io::Error) -> ModuleId {
        let new = || (push(&mut self.all, Module::without_file(ModuleKind::Unreadable, path)), error.to_string());
        self.unreadable.entry(path.into()).or_insert_with(new).0
    }

    fn share(&mut self, kind: ModuleKind, path: &Path, source: &Path, elf: &Elf) -> io::Result<ModuleId> {
        let content_hash = || Some(format!("{:08x}{:08x}", elf.size(), elf.checksum()?));
        let identity = elf.headers.build_id.as_deref().map(hex).or_else(content_hash).ok_or_else(replaced)?;
        if let Some(id) = self.by_identity(&identity) {
            return Ok(id);
        }
        let id = push(&mut self.all, Module::of_elf(kind, path, source, elf, identity.clone()));
        self.by_identity.insert(identity, id);
        Ok(id)
    }
}

fn push(all: &mut Vec<Module>, module: Module) -> ModuleId {
    all.push(module);
    ModuleId(all.len() as u32 - 1)
}
