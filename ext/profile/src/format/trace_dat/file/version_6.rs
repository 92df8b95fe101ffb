//! Version 6: the tables in a fixed order, then each buffer's index of CPUs and their pages.

use std::io;

use super::output::{Output, c_string, option, sized};
use super::{CLOCK, Plan, Supply, tables};

const BUFFER: u16 = 3;
const TRACE_CLOCK: u16 = 4;

pub fn write(plan: &Plan, out: &mut Output, supply: Supply) -> io::Result<()> {
    out.put(&[&tables::magic("6"), &tables::tables(plan).concat(), &plan.cpus.to_le_bytes(), b"options  \0"])?;
    let mut offsets = vec![None];
    for name in plan.buffers[1..].iter().map(|name| c_string(name)) {
        out.put(&[&BUFFER.to_le_bytes(), &(8 + name.len() as u32).to_le_bytes()])?;
        offsets.push(Some(out.blank(8)?));
        out.put(&[&name])?;
    }
    let clock = format!("[{CLOCK}]");
    // trace-cmd parses this option as a string, and would read past an empty one.
    out.put(&[&option(TRACE_CLOCK, &c_string(&clock)), &0u16.to_le_bytes()])?;

    for (buffer, offset) in offsets.into_iter().enumerate() {
        offset.into_iter().try_for_each(|blank| out.fill(blank, &out.position().to_le_bytes()))?;
        out.put(&[b"flyrecord\0"])?;
        let index = out.blank(16 * plan.cpus as usize)?;
        out.put(&[&sized(&clock)])?;
        let extents = plan.write_streams(buffer, false, out, supply)?;
        let numbers = extents.iter().flat_map(|extent| [extent.offset, extent.size]);
        out.fill(index, &numbers.flat_map(u64::to_le_bytes).collect::<Vec<_>>())?;
    }
    Ok(())
}
