//! The functions in a symbol table.

use std::borrow::Cow;
use std::ops::Range;

use object::read::elf::Sym;
use object::{LittleEndian, elf, pod};
use stackprof_profile::model::lossless_text;

use super::elf::Elf;

struct Entry {
    addresses: Range<u64>,
    /// An offset into `strings`.
    name: u32,
    is_local: bool,
}

#[derive(Default)]
pub(super) struct Symbols {
    /// It has the functions that are not exported, too.
    pub is_full: bool,
    entries: Vec<Entry>,
    strings: Vec<u8>,
}

impl Symbols {
    /// `None` if the table has no functions.
    pub fn read(elf: &Elf, table: &str) -> Option<Self> {
        let section = elf.section(table)?;
        let (bytes, strings) = (elf.contents(section)?, elf.contents(elf.headers.sections.get(section.link)?)?);
        let mut entries = if elf.headers.is_64_bit {
            functions::<elf::Sym64<LittleEndian>>(elf, &bytes)
        } else {
            functions::<elf::Sym32<LittleEndian>>(elf, &bytes)
        }?;
        entries.retain(|entry| strings.get(entry.name as usize).is_some_and(|&first| first != 0));
        // Of `malloc`, `__libc_malloc` and `__GI___libc_malloc`, the first is the one that people know.
        let obscurity = |entry: &Entry| {
            let name = name_at(&strings, entry.name);
            (name.iter().take_while(|&&byte| byte == b'_').count(), entry.is_local, name.len())
        };
        entries.sort_unstable_by(|a, b| {
            a.addresses.start.cmp(&b.addresses.start).then_with(|| obscurity(a).cmp(&obscurity(b)))
        });
        entries.dedup_by_key(|entry| entry.addresses.start);
        for index in 1..entries.len() {
            entries[index - 1].addresses.end = entries[index - 1].addresses.end.min(entries[index].addresses.start);
        }
        entries.shrink_to_fit();
        (!entries.is_empty()).then(|| Self { is_full: table == ".symtab", entries, strings })
    }

    /// An address past the end of a symbol is in some stripped function, and does not get its neighbour's name.
    pub fn find(&self, address: u64) -> Option<(Range<u64>, Cow<'_, str>)> {
        let after = self.entries.partition_point(|entry| entry.addresses.start <= address);
        let entry = self.entries.get(after.checked_sub(1)?)?;
        entry.addresses.contains(&address).then(|| self.describe(entry))
    }

    pub fn iter(&self) -> impl Iterator<Item = (Range<u64>, Cow<'_, str>)> {
        self.entries.iter().map(|entry| self.describe(entry))
    }

    fn describe(&self, entry: &Entry) -> (Range<u64>, Cow<'_, str>) {
        (entry.addresses.clone(), lossless_text(name_at(&self.strings, entry.name)))
    }
}

/// Without the version that may follow an `@`.
fn name_at(strings: &[u8], offset: u32) -> &[u8] {
    let rest = strings.get(offset as usize..).unwrap_or_default();
    rest.split(|&byte| byte == 0 || byte == b'@').next().unwrap_or_default()
}

fn functions<S: Sym<Endian = LittleEndian>>(elf: &Elf, bytes: &[u8]) -> Option<Vec<Entry>> {
    let has_locals = elf.section(".symtab").is_some();
    let entries = pod::slice_from_all_bytes::<S>(bytes).ok()?.iter().filter_map(|symbol| {
        let is_code = [elf::STT_FUNC, elf::STT_GNU_IFUNC].contains(&symbol.st_type());
        let (start, size): (u64, u64) = (symbol.st_value(LittleEndian).into(), symbol.st_size(LittleEndian).into());
        if !is_code || symbol.is_undefined(LittleEndian) {
            return None;
        }
        // Assembly often gives no size. It lasts until the next symbol, if no symbol is missing.
        let section = || elf.headers.sections.get(usize::from(symbol.st_shndx(LittleEndian).0));
        let end = if size == 0 && has_locals { section()?.addresses.end } else { start.checked_add(size)? };
        (end > start).then(|| Entry {
            addresses: start..end,
            name: symbol.st_name(LittleEndian),
            is_local: symbol.is_local(),
        })
    });
    Some(entries.collect())
}
