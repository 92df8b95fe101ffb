//! The container, as `trace-cmd.dat.v6(5)` and `trace-cmd.dat.v7(5)` specify it.
//!
//! A `Plan` takes declarations. Writing uses it up, and lends the caller a `Stream` for each CPU of each buffer in the
//! file's order. So nothing can be declared late, and no stream can be skipped, repeated or left open.

mod output;
mod page;
mod stream;
mod tables;
mod version_6;
mod version_7;

use std::io::{self, Seek, Write};

use output::Output;
pub use stream::Stream;

use crate::model::EventFormat;

/// CLOCK_MONOTONIC.
const CLOCK: &str = "mono";
const MOST_FORMATS: usize = 60_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layout {
    Version6,
    Version7,
    Version7Zstd,
}

#[derive(Clone, Debug)]
pub struct Plan {
    cpus: u32,
    /// The first is the top buffer, which has no name.
    buffers: Vec<String>,
    formats: Vec<EventFormat>,
    threads: Vec<(u32, String)>,
}

/// Where one CPU's data is in the file.
#[derive(Clone, Copy, Debug, Default)]
struct Extent {
    offset: u64,
    size: u64,
}

type Supply<'a> = &'a mut dyn FnMut(&mut Stream<'_, '_>) -> io::Result<()>;

fn refuse<T>(cause: &str) -> io::Result<T> {
    Err(io::Error::new(io::ErrorKind::InvalidInput, cause))
}

impl Plan {
    pub fn new(cpus: u32) -> Self {
        Self { cpus: cpus.max(1), buffers: vec![String::new()], formats: Vec::new(), threads: Vec::new() }
    }

    /// Buffers are numbered from 1 as they are added. The top buffer is 0.
    pub fn add_buffer(&mut self, name: &str) -> io::Result<()> {
        if name.contains('\0') || self.buffers.iter().any(|known| known == name) {
            return refuse("a buffer needs a name of its own");
        }
        self.buffers.push(name.into());
        Ok(())
    }

    /// Returns the format with its id in this file, with which its events must be encoded.
    pub fn add_format(&mut self, format: &EventFormat) -> io::Result<EventFormat> {
        if self.formats.len() >= MOST_FORMATS {
            return refuse("there are too many kinds of event");
        }
        let numbered = format.with_id(self.formats.len() as u16 + 1);
        self.formats.push(numbered.clone());
        Ok(numbered)
    }

    pub fn name_thread(&mut self, tid: u32, name: &str) {
        self.threads.push((tid, name.into()));
    }

    /// `out` is empty. After an error, what it holds is no trace.
    pub fn write(
        self,
        layout: Layout,
        mut out: impl Write + Seek,
        mut supply: impl FnMut(&mut Stream<'_, '_>) -> io::Result<()>,
    ) -> io::Result<()> {
        let mut out = Output::new(&mut out);
        match layout {
            Layout::Version6 => version_6::write(&self, &mut out, &mut supply)?,
            _ => version_7::write(&self, layout == Layout::Version7Zstd, &mut out, &mut supply)?,
        }
        out.finish()
    }

    fn write_streams(
        &self,
        buffer: usize,
        compress: bool,
        out: &mut Output,
        supply: Supply,
    ) -> io::Result<Vec<Extent>> {
        let mut compressor = compress.then(stream::compressor).transpose()?;
        let write_one = |cpu| {
            let mut stream = Stream::new((buffer, cpu), out, compressor.as_mut());
            supply(&mut stream)?;
            stream.finish()
        };
        (0..self.cpus).map(write_one).collect()
    }
}
