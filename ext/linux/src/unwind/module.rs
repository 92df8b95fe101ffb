//! One program, library or body of compiled code.
//!
//! What unwinding needs and the file's own symbols are read at once, since the file may soon be gone. It holds no
//! descriptor: the rest is read when a name is wanted, if the same file is still there.

use std::cell::OnceCell;
use std::ops::Range;
use std::path::{Path, PathBuf};

use super::cfi::{Cfi, Rule};
use super::debug_file::Links;
use super::debug_info::DebugInfo;
use super::elf::{Elf, Segment, Stamp};
use super::perf_map::PerfMap;
use super::symbols::Symbols;
use super::{contained, demangle};

const STUB_SECTIONS: [&str; 4] = [".plt", ".plt.sec", ".plt.got", ".iplt"];
/// The dynamic loader's entry point has no rules to say what it is, and calls its first functions within this reach.
const ENTRY_BYTES: u64 = 64;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ModuleKind {
    /// Addresses are those that the linker gave.
    Elf,
    /// Likewise.
    Vdso,
    /// Anonymous memory. Addresses are the process's.
    Jit,
    /// Addresses are offsets in the file.
    Unreadable,
    /// Stands for addresses that are in no known mapping.
    #[default]
    Unmapped,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Symbol {
    /// Demangled, without parameters.
    pub name: String,
    pub address: u64,
    pub size: u64,
    pub file_offset: u64,
}

#[derive(Default)]
pub struct Module {
    kind: ModuleKind,
    path: PathBuf,
    /// Where it was read, and what was there.
    source: Option<(PathBuf, Stamp)>,
    identity: Option<String>,
    has_build_id: bool,
    is_32_bit: bool,
    entry: Range<u64>,
    /// The executable ones.
    segments: Vec<Segment>,
    stubs: Vec<Range<u64>>,
    cfi: Cfi,
    own_symbols: Symbols,
    links: Links,
    perf_map: Option<PerfMap>,
    debug_path: OnceCell<Option<PathBuf>>,
    debug_symbols: OnceCell<Option<Symbols>>,
    debug_info: OnceCell<Option<DebugInfo>>,
}

impl Module {
    pub(super) fn without_file(kind: ModuleKind, path: &Path) -> Self {
        Self { kind, path: path.into(), ..Self::default() }
    }

    pub(super) fn of_jit(perf_map: PerfMap) -> Self {
        Self { perf_map: Some(perf_map), ..Self::without_file(ModuleKind::Jit, "[jit]".as_ref()) }
    }

    pub(super) fn of_elf(kind: ModuleKind, path: &Path, source: &Path, elf: &Elf, identity: String) -> Self {
        let headers = &elf.headers;
        let cfi = contained(|| headers.is_64_bit.then(|| Cfi::read(elf))).unwrap_or_default();
        // A library that is not the loader may name its first function as an entry point.
        let is_loader = path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"ld-"));
        let entry_bytes = if is_loader { ENTRY_BYTES } else { 0 };
        Self {
            source: elf.stamp.map(|stamp| (source.into(), stamp)),
            identity: Some(identity),
            has_build_id: headers.build_id.is_some(),
            is_32_bit: !headers.is_64_bit,
            entry: headers.entry..headers.entry.saturating_add(entry_bytes),
            segments: headers.segments.iter().copied().filter(|segment| segment.is_executable).collect(),
            stubs: STUB_SECTIONS.iter().filter_map(|name| Some(elf.section(name)?.addresses.clone())).collect(),
            cfi,
            own_symbols: Symbols::read(elf, ".symtab").or_else(|| Symbols::read(elf, ".dynsym")).unwrap_or_default(),
            links: Links::read(elf),
            ..Self::without_file(kind, path)
        }
    }

    pub fn kind(&self) -> ModuleKind {
        self.kind
    }

    /// As the first process that mapped it saw it.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// In hexadecimal.
    pub fn build_id(&self) -> Option<&str> {
        self.identity().filter(|_| self.has_build_id)
    }

    /// The build-id, or else the file's size and checksum in hexadecimal.
    pub fn identity(&self) -> Option<&str> {
        self.identity.as_deref()
    }

    pub fn is_64_bit(&self) -> bool {
        !self.is_32_bit
    }

    /// A separate debug file that was made for this very module.
    pub fn debug_path(&self) -> Option<&Path> {
        let source = self.source.as_ref().map_or(&self.path, |(source, _)| source);
        self.debug_path.get_or_init(|| self.links.find(&self.path, source)).as_deref()
    }

    /// In the order of their addresses, with one name for each. Leaves out cold parts, which nothing calls.
    pub fn functions(&self) -> impl Iterator<Item = Symbol> {
        self.symbols().iter().filter(|(_, name)| !name.split('.').skip(1).any(|it| it == "cold")).filter_map(
            |(addresses, name)| {
                let file_offset = self.segments.iter().find_map(|segment| segment.offset_of(addresses.start))?;
                let (address, size) = (addresses.start, addresses.end - addresses.start);
                Some(Symbol { name: demangle(&name), address, size, file_offset })
            },
        )
    }

    /// By its symbol, or where that is stripped by its unwind information.
    pub fn function_range(&self, address: u64) -> Option<Range<u64>> {
        self.symbols().find(address).map(|(addresses, _)| addresses).or_else(|| self.unwind_range(address))
    }

    /// The function, or the part of one, that one entry of the unwind information covers. Reads no file.
    pub fn unwind_range(&self, address: u64) -> Option<Range<u64>> {
        self.cfi.function_range(address)
    }

    /// `None` if the file has no code there.
    pub(super) fn own_address(&self, in_process: u64, file_offset: u64) -> Option<u64> {
        match self.kind {
            ModuleKind::Elf | ModuleKind::Vdso => self.segments.iter().find_map(|it| it.address_of(file_offset)),
            ModuleKind::Unreadable => Some(file_offset),
            ModuleKind::Jit | ModuleKind::Unmapped => Some(in_process),
        }
    }

    pub(super) fn rule(&mut self, address: u64) -> Option<&Rule> {
        self.cfi.rule(address)
    }

    pub(super) fn is_entry(&self, address: u64) -> bool {
        self.entry.contains(&address)
    }

    pub(super) fn is_stub(&self, address: u64) -> bool {
        self.stubs.iter().any(|stubs| stubs.contains(&address))
    }

    pub(super) fn symbol_name(&self, address: u64) -> Option<String> {
        match &self.perf_map {
            Some(perf_map) => perf_map.name(address),
            None => self.symbols().find(address).map(|(_, name)| demangle(&name)),
        }
    }

    /// Only the first call's `most_bytes` counts.
    pub(super) fn debug_info(&self, most_bytes: u64) -> Option<&DebugInfo> {
        let read = || {
            let (source, stamp) = self.source.as_ref()?;
            let reopen =
                |path: &Path| Some((Elf::open(path).ok().filter(|elf| elf.stamp == Some(*stamp))?, path.into()));
            let own = reopen(&self.path).or_else(|| reopen(source)).filter(|(elf, _)| DebugInfo::is_in(elf));
            let (elf, path): (Elf, PathBuf) = own.or_else(|| Some((self.debug_file()?, self.debug_path()?.into())))?;
            contained(|| DebugInfo::read(&elf, &path, most_bytes))
        };
        self.debug_info.get_or_init(read).as_ref()
    }

    fn debug_file(&self) -> Option<Elf> {
        self.links.open(self.debug_path()?)
    }

    fn symbols(&self) -> &Symbols {
        if self.own_symbols.is_full {
            return &self.own_symbols;
        }
        let of_debug_file = self.debug_symbols.get_or_init(|| Symbols::read(&self.debug_file()?, ".symtab"));
        of_debug_file.as_ref().unwrap_or(&self.own_symbols)
    }
}
