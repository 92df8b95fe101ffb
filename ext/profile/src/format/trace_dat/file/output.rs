//! Little-endian output that knows its position, and can go back to fill in a number.

use std::io::{self, BufWriter, Seek, SeekFrom, Write};

pub trait Sink: Write + Seek {}

impl<T: Write + Seek> Sink for T {}

pub struct Output<'a> {
    sink: BufWriter<&'a mut dyn Sink>,
    position: u64,
}

/// Bytes that are filled in later.
#[must_use]
pub struct Blank {
    offset: u64,
    length: usize,
}

impl<'a> Output<'a> {
    pub fn new(sink: &'a mut dyn Sink) -> Self {
        Self { sink: BufWriter::new(sink), position: 0 }
    }

    pub fn position(&self) -> u64 {
        self.position
    }

    pub fn put(&mut self, parts: &[&[u8]]) -> io::Result<()> {
        self.position += parts.iter().map(|part| part.len() as u64).sum::<u64>();
        parts.iter().try_for_each(|part| self.sink.write_all(part))
    }

    pub fn blank(&mut self, length: usize) -> io::Result<Blank> {
        let offset = self.position;
        self.put(&[&vec![0; length]]).map(|()| Blank { offset, length })
    }

    pub fn align(&mut self, multiple: usize) -> io::Result<()> {
        self.blank((self.position.next_multiple_of(multiple as u64) - self.position) as usize).map(drop)
    }

    pub fn fill(&mut self, blank: Blank, bytes: &[u8]) -> io::Result<()> {
        debug_assert_eq!(blank.length, bytes.len());
        self.sink.seek(SeekFrom::Start(blank.offset))?;
        self.sink.write_all(bytes)?;
        self.sink.seek(SeekFrom::Start(self.position)).map(drop)
    }

    pub fn finish(mut self) -> io::Result<()> {
        self.sink.flush()
    }
}

pub fn c_string(text: &str) -> Vec<u8> {
    [text.as_bytes(), &[0]].concat()
}

/// After its length in eight bytes.
pub fn sized(text: &str) -> Vec<u8> {
    [&(text.len() as u64).to_le_bytes(), text.as_bytes()].concat()
}

/// An entry among a file's options.
pub fn option(id: u16, data: &[u8]) -> Vec<u8> {
    [&id.to_le_bytes()[..], &(data.len() as u32).to_le_bytes(), data].concat()
}
