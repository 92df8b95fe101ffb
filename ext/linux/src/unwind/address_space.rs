//! Where one process has its code.

use std::io;
use std::sync::Arc;

use super::mapped_file::MappedFile;
use super::mapping::Mapping;
use super::{ModuleId, Modules};

/// A place in a module. `ModuleKind` says what kind of address it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Location {
    pub module: ModuleId,
    /// In a caller, the last byte of the call instruction.
    pub address: u64,
}

/// What later mappings have left of one.
#[derive(Clone)]
struct Region {
    start: u64,
    end: u64,
    file: Arc<MappedFile>,
}

/// Must always be used with the same `Modules`.
#[derive(Clone)]
pub struct AddressSpace {
    pid: i32,
    /// In order. Shared with forks until either maps something.
    regions: Arc<Vec<Region>>,
    /// Where the kernel runs probed instructions, and where it makes probed functions return.
    uprobe_page: Option<(u64, u64)>,
}

impl AddressSpace {
    pub fn new(pid: i32) -> Self {
        Self { pid, regions: Arc::default(), uprobe_page: None }
    }

    pub fn of_process(pid: i32) -> io::Result<Self> {
        Ok(Self::from_maps(pid, &std::fs::read(format!("/proc/{pid}/maps"))?))
    }

    /// Unlike `of_process`, right even if `/proc` belongs to another pid namespace.
    pub fn of_own_process() -> io::Result<Self> {
        let pid = std::fs::read_link("/proc/self")?.to_str().and_then(|pid| pid.parse().ok());
        Self::of_process(pid.ok_or(io::ErrorKind::NotFound)?)
    }

    fn from_maps(pid: i32, maps: &[u8]) -> Self {
        let mut space = Self::new(pid);
        Mapping::all_in(maps).for_each(|mapping| space.map(&mapping));
        space
    }

    pub fn forked(&self, child: i32) -> Self {
        Self { pid: child, ..self.clone() }
    }

    /// Replaces whatever it overlaps. The file is read only when an address falls in it.
    pub fn map(&mut self, mapping: &Mapping<'_>) {
        let (start, end) = (mapping.start, mapping.start.saturating_add(mapping.length));
        if start == end {
            return;
        }
        if mapping.path == b"[uprobes]" {
            self.uprobe_page = Some((start, end));
        }
        let regions = Arc::make_mut(&mut self.regions);
        let overlapped = regions.partition_point(|it| it.end <= start)..regions.partition_point(|it| it.start < end);
        let (first, last) = (regions[overlapped.clone()].first(), regions[overlapped.clone()].last());
        let before = first.filter(|it| it.start < start).map(|it| Region { end: start, ..it.clone() });
        let after = last.filter(|it| it.end > end).map(|it| Region { start: end, ..it.clone() });
        let new = Region { start, end, file: Arc::new(MappedFile::new(mapping)) };
        regions.splice(overlapped, [before, Some(new), after].into_iter().flatten());
    }

    pub fn locate(&self, modules: &mut Modules, address: u64) -> Location {
        let region = self.regions.get(self.regions.partition_point(|region| region.end <= address));
        let located = region.filter(|region| region.start <= address).and_then(|Region { file, .. }| {
            let module = file.module(self.pid, modules);
            Some(Location { module, address: modules.get(module).own_address(address, file.offset_of(address))? })
        });
        located.unwrap_or(Location { module: ModuleId::UNMAPPED, address })
    }

    pub(super) fn is_uprobe_page(&self, address: u64) -> bool {
        self.uprobe_page.is_some_and(|(start, end)| (start..end).contains(&address))
    }

    pub(super) fn highest_address(&self) -> u64 {
        self.regions.last().map_or(u64::MAX, |region| region.end - 1)
    }
}

#[cfg(test)]
mod tests {
    use super::super::ModuleKind::{self, *};
    use super::*;

    const MAPS: &str = "1000-5000 r-xp 00002000 fe:01 7    /no such/lib a.so (deleted)\n\
        5000-6000 rw-p 00006000 fe:01 7    /no such/lib a.so (deleted)\n\
        8000-9000 rwxp 00000000 00:00 0 \n";

    fn places(space: &AddressSpace, modules: &mut Modules, addresses: [u64; 3]) -> [(ModuleKind, u64); 3] {
        addresses.map(|address| {
            let location = space.locate(modules, address);
            (modules.get(location.module).kind(), location.address)
        })
    }

    #[test]
    fn only_executable_lines_count() {
        let (space, mut modules) = (AddressSpace::from_maps(0, MAPS.as_bytes()), Modules::default());
        let found = places(&space, &mut modules, [0x1010, 0x5000, 0x8000]);
        assert_eq!(found, [(Unreadable, 0x2010), (Unmapped, 0x5000), (Jit, 0x8000)]);
        assert!(modules.problems().next().unwrap().contains("/no such/lib a.so "));
    }

    #[test]
    fn a_mapping_splits_another_in_the_child_alone() {
        let (parent, mut modules) = (AddressSpace::from_maps(0, MAPS.as_bytes()), Modules::default());
        let mut child = parent.forked(0);
        child.map(&Mapping {
            start: 0x2000,
            length: 0x1000,
            file_offset: 0,
            path: b"//anon",
            inode: None,
            build_id: None,
        });
        let addresses = [0x1fff, 0x2000, 0x3000];
        assert_eq!(
            places(&child, &mut modules, addresses),
            [(Unreadable, 0x2fff), (Jit, 0x2000), (Unreadable, 0x4000)]
        );
        assert_eq!(places(&parent, &mut modules, addresses)[1], (Unreadable, 0x3000));
    }
}
