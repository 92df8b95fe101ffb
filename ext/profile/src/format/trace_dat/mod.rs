//! trace-cmd's `trace.dat`, which KernelShark also opens. `file` knows the container, and the rest what goes into it.

mod events;
pub mod file;
mod formats;
mod moments;
mod samples;
mod switches;

use std::io::{self, Seek, Write};

pub use file::Layout;
use file::Plan;

use crate::footprint::header_bytes;
use crate::model::Profile;
use crate::task;

/// An event takes about as long as this many frames do.
const EVENT_STEPS: usize = 16;

/// Samples that have no time are left out.
pub fn write(profile: &Profile, layout: Layout, out: impl Write + Seek) -> io::Result<()> {
    task::limit_by_input(profile.heap_bytes());
    task::claim(header_bytes(profile) + 2 * profile.heap_bytes());
    let moments = moments::in_file_order(profile);
    let mut plan = Plan::new(moments.iter().map(|moment| u32::from(moment.cpu) + 1).max().unwrap_or(1));
    let mut encoder = events::Encoder::new(profile, &mut plan)?;
    moments::NAMED_BUFFERS.into_iter().try_for_each(|name| plan.add_buffer(name))?;

    let mut rest = moments.iter().peekable();
    plan.write(layout, out, |stream| {
        while let Some(moment) = rest.next_if(|moment| (moment.buffer as usize, moment.cpu.into()) == stream.place()) {
            task::step(EVENT_STEPS);
            encoder.encode(moment).map_or(Ok(()), |event| stream.push(moment.time_ns, event))?;
        }
        Ok(())
    })
}

/// Whether `write` would give any event.
pub fn has_events(profile: &Profile) -> bool {
    !profile.spans.is_empty() || profile.samples.iter().any(|sample| sample.time_ns.is_some())
}
