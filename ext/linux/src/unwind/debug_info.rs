//! Files, lines and inlined calls, from DWARF.

use std::path::Path;
use std::sync::Arc;

use addr2line::Context;
use gimli::{Dwarf, EndianArcSlice, LittleEndian, SectionId};

use super::debug_file::Links;
use super::demangle;
use super::elf::{Elf, Section};

/// Inlined calls are parsed by recursion, perhaps on a fiber's small stack, and damage can nest them without end.
const DEEPEST_NESTING: isize = 128;

type Reader = EndianArcSlice<LittleEndian>;

#[derive(Default)]
pub(super) struct Call {
    pub name: Option<String>,
    pub file: Option<String>,
    pub line: Option<u32>,
}

pub(super) struct DebugInfo(Context<Reader>);

impl DebugInfo {
    pub fn is_in(elf: &Elf) -> bool {
        elf.section(".debug_info").is_some()
    }

    /// `None` if it is damaged, or takes more than `most_bytes`.
    pub fn read(elf: &Elf, path: &Path, mut most_bytes: u64) -> Option<Self> {
        let mut dwarf = load(elf, &mut most_bytes)?;
        if let Some(supplement) = Links::to_supplement(elf).and_then(|links| links.open(&links.find(path, path)?)) {
            dwarf.set_sup(load(&supplement, &mut most_bytes)?);
        }
        is_shallow(&dwarf).ok()?.then(|| Context::from_dwarf(dwarf).ok().map(Self))?
    }

    /// Innermost first. The last is the function that has a frame of its own.
    pub fn calls(&self, address: u64) -> Option<Vec<Call>> {
        let (mut frames, mut calls) = (self.0.find_frames(address).skip_all_loads().ok()?, Vec::new());
        while let Some(frame) = frames.next().ok()? {
            let location = frame.location.as_ref();
            calls.push(Call {
                name: frame.function.as_ref().and_then(|function| function.raw_name().ok()).map(|name| demangle(&name)),
                file: location.and_then(|location| location.file).map(Into::into),
                line: location.and_then(|location| location.line).filter(|&line| line > 0),
            });
        }
        Some(calls)
    }
}

fn needed_section(elf: &Elf, id: SectionId) -> Option<&Section> {
    let is_about_data = [SectionId::DebugLoc, SectionId::DebugLocLists, SectionId::DebugTypes].contains(&id);
    let is_about_macros = [SectionId::DebugMacinfo, SectionId::DebugMacro].contains(&id);
    elf.section(id.name()).filter(|_| !is_about_data && !is_about_macros)
}

fn load(elf: &Elf, bytes_left: &mut u64) -> Option<Dwarf<Reader>> {
    // Sizes first, so that nothing is unpacked in vain.
    let count = |id| {
        let size = needed_section(elf, id).map_or(Some(0), |section| elf.unpacked_size(section));
        size.and_then(|size| bytes_left.checked_sub(size)).map(|left| *bytes_left = left).ok_or(())
    };
    Dwarf::load(count).ok()?;
    let read = |id| {
        let bytes = needed_section(elf, id).map_or(Some(Vec::new()), |section| elf.contents(section));
        bytes.map(|bytes| Reader::new(Arc::from(bytes), LittleEndian)).ok_or(())
    };
    Dwarf::load(read).ok()
}

fn is_shallow(dwarf: &Dwarf<Reader>) -> gimli::Result<bool> {
    let mut units = dwarf.units();
    while let Some(unit) = units.next()? {
        let abbreviations = dwarf.abbreviations(&unit)?;
        let mut entries = unit.entries_raw(&abbreviations, None)?;
        let mut shallowest = 0;
        while !entries.is_empty() {
            shallowest = entries.next_depth().min(shallowest);
            if entries.next_depth() - shallowest > DEEPEST_NESTING {
                return Ok(false);
            }
            if let Some(abbreviation) = entries.read_abbreviation()? {
                entries.skip_attributes(abbreviation.attributes())?;
            }
        }
    }
    Ok(true)
}
