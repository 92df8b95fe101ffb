//! Version 7: sections one after another, the last of which holds the options that point to the others.

use std::io;

use super::output::{Output, c_string, option};
use super::page::PAGE_BYTES;
use super::{CLOCK, Plan, Supply, tables};

const OPTIONS: u16 = 0;
const DONE: u16 = 0;
const BUFFER: u16 = 3;
const TRACE_CLOCK: u16 = 4;
const CPU_COUNT: u16 = 8;
const STRINGS: u16 = 15;
/// The first table's section, and the option that points to it. The others follow.
const FIRST_TABLE: u16 = 16;
const TABLE_TITLES: [&str; 6] = ["headers", "ftrace events", "events format", "kallsyms", "printk", "command lines"];

struct Sections<'a, 'sink> {
    out: &'a mut Output<'sink>,
    titles: Vec<u8>,
}

impl Sections<'_, '_> {
    /// Returns where the section begins, and what `body` does.
    fn write<T>(
        &mut self,
        id: u16,
        title: &str,
        is_compressed: bool,
        body: impl FnOnce(&mut Output) -> io::Result<T>,
    ) -> io::Result<(u64, T)> {
        let (offset, title_id) = (self.out.position(), self.titles.len() as u32);
        self.titles.extend(c_string(title));
        self.out.put(&[&id.to_le_bytes(), &u16::from(is_compressed).to_le_bytes(), &title_id.to_le_bytes()])?;
        let size = self.out.blank(8)?;
        let start = self.out.position();
        let result = body(self.out)?;
        self.out.fill(size, &(self.out.position() - start).to_le_bytes())?;
        Ok((offset, result))
    }

    fn plain(&mut self, id: u16, title: &str, bytes: &[u8]) -> io::Result<u64> {
        Ok(self.write(id, title, false, |out| out.put(&[bytes]))?.0)
    }
}

pub fn write(plan: &Plan, compress: bool, out: &mut Output, supply: Supply) -> io::Result<()> {
    let (method, version) = if compress { ("zstd", zstd::zstd_safe::version_string()) } else { ("none", "") };
    out.put(&[&tables::magic("7"), &c_string(method), &c_string(version)])?;
    let options_offset = out.blank(8)?;

    let mut sections = Sections { out, titles: Vec::new() };
    let mut options = option(CPU_COUNT, &plan.cpus.to_le_bytes());
    options.extend(option(TRACE_CLOCK, &c_string(&format!("[{CLOCK}]"))));
    for ((table, title), id) in tables::tables(plan).iter().zip(TABLE_TITLES).zip(FIRST_TABLE..) {
        options.extend(option(id, &sections.plain(id, title, table)?.to_le_bytes()));
    }
    for (buffer, name) in plan.buffers.iter().enumerate() {
        let streams = |out: &mut Output| plan.write_streams(buffer, compress, out, supply);
        let (offset, extents) = sections.write(BUFFER, "buffer flyrecord", compress, streams)?;
        let mut entry = [offset.to_le_bytes().to_vec(), c_string(name), c_string(CLOCK)].concat();
        entry.extend([PAGE_BYTES as u32, plan.cpus].into_iter().flat_map(u32::to_le_bytes));
        for (extent, cpu) in extents.iter().zip(0u32..) {
            entry.extend([&cpu.to_le_bytes()[..], &extent.offset.to_le_bytes(), &extent.size.to_le_bytes()].concat());
        }
        options.extend(option(BUFFER, &entry));
    }
    options.extend(option(DONE, &0u64.to_le_bytes()));
    let offset = sections.plain(OPTIONS, "options", &options)?;
    let titles = [sections.titles.clone(), c_string("strings")].concat();
    sections.plain(STRINGS, "strings", &titles)?;
    out.fill(options_offset, &offset.to_le_bytes())
}
