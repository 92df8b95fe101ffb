//! One CPU's events in one buffer, written a few pages at a time.

use std::io;

use zstd::bulk::Compressor;

use super::output::{Blank, Output};
use super::page::{PAGE_BYTES, Pages};
use super::{Extent, refuse};
use crate::model::{COMMON_BYTES, MAX_EVENT_BYTES};

const PAGES_A_CHUNK: usize = 32;
/// Below 1, zstd skips its entropy coding, which is much of its time.
const ZSTD_LEVEL: i32 = -1;

pub(super) fn compressor() -> io::Result<Compressor<'static>> {
    Compressor::new(ZSTD_LEVEL)
}

pub struct Stream<'a, 'sink> {
    place: (usize, u32),
    out: &'a mut Output<'sink>,
    compressor: Option<&'a mut Compressor<'static>>,
    pages: Pages,
    /// Where it begins in the file, once it has anything.
    offset: Option<u64>,
    chunk_count: Option<(Blank, u32)>,
}

impl<'a, 'sink> Stream<'a, 'sink> {
    pub(super) fn new(
        place: (usize, u32),
        out: &'a mut Output<'sink>,
        compressor: Option<&'a mut Compressor<'static>>,
    ) -> Self {
        Self { place, out, compressor, pages: Pages::default(), offset: None, chunk_count: None }
    }

    /// The buffer's number, and the CPU.
    pub fn place(&self) -> (usize, u32) {
        self.place
    }

    pub fn push(&mut self, time_ns: u64, event: &[u8]) -> io::Result<()> {
        if !(COMMON_BYTES..=MAX_EVENT_BYTES).contains(&event.len()) {
            return refuse("an event must have from 8 to 4,072 bytes");
        }
        if time_ns < self.pages.last_ns() {
            return refuse("a CPU's events must be in order of time");
        }
        while !self.pages.try_push(time_ns, event) {
            if self.pages.count() == PAGES_A_CHUNK {
                self.write_chunk()?;
            }
            self.pages.open(time_ns);
        }
        Ok(())
    }

    fn write_chunk(&mut self) -> io::Result<()> {
        if self.offset.is_none() {
            self.out.align(if self.compressor.is_some() { 1 } else { PAGE_BYTES })?;
            self.offset = Some(self.out.position());
            self.chunk_count = self.compressor.is_some().then(|| self.out.blank(4)).transpose()?.zip(Some(0));
        }
        self.chunk_count.iter_mut().for_each(|(_, count)| *count += 1);
        self.pages.take(|pages| match &mut self.compressor {
            None => self.out.put(&[pages]),
            Some(compressor) => {
                let packed = compressor.compress(pages)?;
                self.out.put(&[&(packed.len() as u32).to_le_bytes(), &(pages.len() as u32).to_le_bytes(), &packed])
            }
        })
    }

    pub(super) fn finish(mut self) -> io::Result<Extent> {
        if self.pages.count() > 0 {
            self.write_chunk()?;
        }
        if let Some((blank, count)) = self.chunk_count {
            self.out.fill(blank, &count.to_le_bytes())?;
        }
        Ok(self.offset.map_or(Extent::default(), |offset| Extent { offset, size: self.out.position() - offset }))
    }
}
