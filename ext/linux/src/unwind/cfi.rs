//! A module's call frame information: for each address, the rule that finds the caller.

use std::ops::Range;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use gimli::{
    BaseAddresses, CfaRule, CieOrFde, DebugFrame, EhFrame, EhFrameHdr, Encoding, EndianSlice, LittleEndian,
    RegisterRule, UnwindContext, UnwindExpression, UnwindSection, Vendor,
};

use super::elf::Elf;

const MOST_CACHED_RULES: usize = 1 << 14;

pub(super) type Slice<'a> = EndianSlice<'a, LittleEndian>;

/// Works out an address from a frame's registers.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) enum Formula {
    Register(usize, i64),
    /// From the canonical frame address, which is the caller's stack pointer.
    Cfa(i64),
    Expression(Box<[u8]>, Encoding),
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) enum Saved {
    At(Formula),
    Is(Formula),
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct Rule {
    pub cfa: Formula,
    /// The registers that differ in the caller.
    pub saved: Vec<(usize, Saved)>,
    pub return_register: usize,
    /// The caller was interrupted, so its address is not one that follows a call.
    pub is_signal_frame: bool,
}

struct Entry {
    addresses: Range<u64>,
    offset: usize,
}

/// `.eh_frame` or `.debug_frame`.
struct Table {
    bytes: Vec<u8>,
    is_eh_frame: bool,
    bases: BaseAddresses,
    entries: Vec<Entry>,
}

/// Runs `$work` with the table as either of gimli's section types.
macro_rules! with_section {
    ($table:expr, $section:ident => $work:expr) => {
        if $table.is_eh_frame {
            with_section!(@as EhFrame, $table, $section => $work)
        } else {
            with_section!(@as DebugFrame, $table, $section => $work)
        }
    };
    (@as $kind:ident, $table:expr, $section:ident => $work:expr) => {{
        let mut $section = $kind::new(&$table.bytes, LittleEndian);
        // Adds one instruction, for signed return addresses, whose code x86-64 does not use.
        $section.set_vendor(Vendor::AArch64);
        $work
    }};
}

impl Table {
    fn new(bytes: Vec<u8>, is_eh_frame: bool, address: u64) -> Self {
        let bases = BaseAddresses::default().set_eh_frame(address);
        let mut table = Self { bytes, is_eh_frame, bases, entries: Vec::new() };
        table.entries = with_section!(table, section => index(&section, &table.bases));
        table
    }

    fn entry(&self, address: u64) -> Option<&Entry> {
        let after = self.entries.partition_point(|entry| entry.addresses.start <= address);
        self.entries.get(after.checked_sub(1)?).filter(|entry| entry.addresses.contains(&address))
    }

    fn rule(&self, address: u64) -> Option<Rule> {
        let offset = self.entry(address)?.offset;
        with_section!(self, section => rule(&section, &self.bases, offset, address))
    }
}

/// Keeps the entries that come before any damage.
fn index<'a, S: UnwindSection<Slice<'a>>>(section: &S, bases: &BaseAddresses) -> Vec<Entry> {
    let (mut entries, mut all) = (section.entries(bases), Vec::new());
    while let Ok(Some(entry)) = entries.next() {
        let CieOrFde::Fde(partial) = entry else { continue };
        let Ok(fde) = partial.parse(S::cie_from_offset) else { continue };
        // The linker leaves the entries of functions that it has dropped at address 0.
        if fde.initial_address() != 0 && fde.len() != 0 {
            all.push(Entry { addresses: fde.initial_address()..fde.end_address(), offset: fde.offset() });
        }
    }
    all.sort_unstable_by_key(|entry| entry.addresses.start);
    all
}

fn rule<'a, S: UnwindSection<Slice<'a>>>(section: &S, bases: &BaseAddresses, offset: usize, at: u64) -> Option<Rule> {
    let fde = section.fde_from_offset(bases, offset.into(), S::cie_from_offset).ok()?;
    let mut context = UnwindContext::new();
    let row = fde.unwind_info_for_address(section, bases, &mut context, at).ok()?;
    let expression = |stored: &UnwindExpression<usize>| {
        Some(Formula::Expression(stored.get(section).ok()?.0.slice().into(), fde.cie().encoding()))
    };
    let saved = row.registers().filter_map(|(register, rule)| {
        let saved = match rule {
            RegisterRule::Offset(offset) => Saved::At(Formula::Cfa(*offset)),
            RegisterRule::ValOffset(offset) => Saved::Is(Formula::Cfa(*offset)),
            RegisterRule::Register(other) => Saved::Is(Formula::Register(other.0.into(), 0)),
            RegisterRule::Expression(stored) => Saved::At(expression(stored)?),
            RegisterRule::ValExpression(stored) => Saved::Is(expression(stored)?),
            _ => return None,
        };
        Some((register.0.into(), saved))
    });
    Some(Rule {
        cfa: match row.cfa() {
            CfaRule::RegisterAndOffset { register, offset } => Formula::Register(register.0.into(), *offset),
            CfaRule::Expression(stored) => expression(stored)?,
        },
        saved: saved.collect(),
        return_register: fde.cie().return_address_register().0.into(),
        is_signal_frame: fde.is_signal_trampoline(),
    })
}

#[derive(Default)]
pub(super) struct Cfi {
    tables: Vec<Table>,
    rules: HashMap<u64, Option<Arc<Rule>>>,
    /// Thousands of addresses share a few hundred rules.
    distinct_rules: HashSet<Arc<Rule>>,
}

impl Cfi {
    pub fn read(elf: &Elf) -> Self {
        let in_section = |name| elf.section(name).and_then(|it| Some((elf.contents(it)?, it.addresses.start)));
        let eh_frame = in_section(".eh_frame").or_else(|| eh_frame_by_segment(elf));
        let tables = [(eh_frame, true), (in_section(".debug_frame"), false)].into_iter();
        let tables =
            tables.filter_map(|(found, is_eh)| found.map(|(bytes, address)| Table::new(bytes, is_eh, address)));
        Self { tables: tables.collect(), ..Self::default() }
    }

    #[cfg(test)]
    pub fn of_eh_frame(bytes: Vec<u8>) -> Self {
        Self { tables: vec![Table::new(bytes, true, 0)], ..Self::default() }
    }

    /// Known even where symbols are stripped.
    pub fn function_range(&self, address: u64) -> Option<Range<u64>> {
        self.tables.iter().find_map(|table| table.entry(address)).map(|entry| entry.addresses.clone())
    }

    pub fn rule(&mut self, address: u64) -> Option<&Rule> {
        if self.rules.len() >= MOST_CACHED_RULES {
            self.rules.clear();
            self.distinct_rules.clear();
        }
        let find = || {
            let rule = Arc::new(super::contained(|| self.tables.iter().find_map(|table| table.rule(address)))?);
            self.distinct_rules.insert(Arc::clone(&rule));
            self.distinct_rules.get(&rule).cloned()
        };
        self.rules.entry(address).or_insert_with(find).as_deref()
    }
}

/// As the program's own unwinder finds it. A terminator marks its end.
fn eh_frame_by_segment(elf: &Elf) -> Option<(Vec<u8>, u64)> {
    let header = elf.headers.eh_frame_hdr?;
    let (bytes, bases) =
        (elf.read(header.offset, header.size)?, BaseAddresses::default().set_eh_frame_hdr(header.address));
    let address = EhFrameHdr::new(&bytes, LittleEndian).parse(&bases, 8).ok()?.eh_frame_ptr().direct().ok()?;
    let segment = elf.headers.segments.iter().find(|segment| segment.addresses().contains(&address))?;
    Some((elf.read(segment.offset_of(address)?, segment.addresses().end - address)?, address))
}
