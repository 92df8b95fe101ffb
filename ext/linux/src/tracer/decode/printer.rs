//! Reads a stopped thread's memory, and writes the pieces that arguments are made of.

use std::fmt;

use crate::sys::{MappedVec, ptrace};
use crate::tracer::tracees::Tracee;

pub type Names = &'static [(u64, &'static str)];

/// Arrays are cut to this many elements.
const MOST_ELEMENTS: u64 = 32;
const CHUNK_BYTES: usize = 256;

/// A structure's bytes. Offsets are those of the kernel's 64-bit layouts.
#[derive(Clone, Copy)]
pub struct Fields<const N: usize>(pub [u8; N]);

impl<const N: usize> Fields<N> {
    pub fn bytes<const M: usize>(&self, offset: usize) -> [u8; M] {
        self.0.get(offset..).and_then(<[u8]>::first_chunk).copied().unwrap_or([0; M])
    }

    pub fn short(&self, offset: usize) -> u64 {
        u16::from_ne_bytes(self.bytes(offset)).into()
    }

    pub fn int(&self, offset: usize) -> i32 {
        i32::from_ne_bytes(self.bytes(offset))
    }

    pub fn unsigned(&self, offset: usize) -> u64 {
        u32::from_ne_bytes(self.bytes(offset)).into()
    }

    pub fn word(&self, offset: usize) -> u64 {
        u64::from_ne_bytes(self.bytes(offset))
    }
}

pub struct Printer<'a> {
    out: &'a mut MappedVec<u8>,
    pub tracee: &'a mut Tracee,
    /// Of the argument that is being printed.
    pub index: usize,
    pub result: i64,
    pub string_limit: usize,
}

impl fmt::Write for Printer<'_> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.out.extend(text.as_bytes()).map_err(|_| fmt::Error)
    }
}

impl<'a> Printer<'a> {
    pub fn new(out: &'a mut MappedVec<u8>, tracee: &'a mut Tracee, result: i64, string_limit: usize) -> Self {
        Self { out, tracee, index: 0, result, string_limit }
    }

    /// Counted from the one that is being printed.
    pub fn argument(&self, offset: isize) -> u64 {
        self.tracee.call.arguments.get(self.index.wrapping_add_signed(offset)).copied().unwrap_or(0)
    }

    pub fn read_into(&self, address: u64, bytes: &mut [u8]) -> usize {
        if address == 0 { 0 } else { ptrace::read_memory(self.tracee.tid, address, bytes) }
    }

    pub fn read<const N: usize>(&self, address: u64) -> Option<Fields<N>> {
        let mut bytes = [0; N];
        (self.read_into(address, &mut bytes) == N).then_some(Fields(bytes))
    }

    /// Prints the structure at `address`, or the address if it cannot be read.
    pub fn structure<const N: usize>(&mut self, address: u64, print: impl FnOnce(&mut Self, Fields<N>)) {
        match self.read(address) {
            Some(fields) => print(self, fields),
            None => self.pointer(address),
        }
    }

    pub fn array<const N: usize>(&mut self, address: u64, count: u64, mut print: impl FnMut(&mut Self, Fields<N>)) {
        if address == 0 || (count > 0 && self.read::<N>(address).is_none()) {
            return self.pointer(address);
        }
        self.text("[");
        for index in 0..count {
            self.text(if index > 0 { ", " } else { "" });
            match self.read(address.wrapping_add(index * N as u64)).filter(|_| index < MOST_ELEMENTS) {
                Some(element) => print(self, element),
                None => return self.text("...]"),
            }
        }
        self.text("]");
    }

    pub fn text(&mut self, text: &str) {
        _ = self.out.extend(text.as_bytes());
    }

    pub fn hex(&mut self, value: u64) {
        if value == 0 { self.text("0") } else { put!(self, "{value:#x}") }
    }

    pub fn pointer(&mut self, address: u64) {
        if address == 0 { self.text("NULL") } else { self.hex(address) }
    }

    pub fn choice(&mut self, value: u64, names: Names) {
        match names.iter().find(|&&(known, _)| known == value) {
            Some((_, name)) => self.text(name),
            None => self.hex(value),
        }
    }

    /// A name whose value is 0 stands for no flags.
    pub fn flags(&mut self, value: u64, names: Names) {
        if value == 0 { self.choice(0, names) } else { self.join_flags("", value, names) }
    }

    /// Flags after something else that they are joined to.
    pub fn more_flags(&mut self, value: u64, names: Names) {
        self.join_flags("|", value, names);
    }

    fn join_flags(&mut self, mut separator: &str, mut value: u64, names: Names) {
        for &(bits, name) in names {
            if bits != 0 && value & bits == bits {
                put!(self, "{separator}{name}");
                (value, separator) = (value & !bits, "|");
            }
        }
        if value != 0 {
            put!(self, "{separator}{value:#x}");
        }
    }

    pub fn buffer(&mut self, address: u64, length: u64) {
        self.quote_memory(address, Some(length), self.string_limit);
    }

    /// One that ends in a NUL.
    pub fn string(&mut self, address: u64, limit: usize) {
        self.quote_memory(address, None, limit);
    }

    fn quote_memory(&mut self, address: u64, length: Option<u64>, limit: usize) {
        // One byte more than is shown tells whether there are more.
        let wanted = length.unwrap_or(u64::MAX).min(limit as u64 + 1) as usize;
        let (mut chunk, mut done, mut quoter) = ([0; CHUNK_BYTES], 0, Quoter::default());
        loop {
            let asked = (wanted - done).min(CHUNK_BYTES);
            let read = self.read_into(address.wrapping_add(done as u64), &mut chunk[..asked]);
            if done == 0 {
                if address == 0 || (read == 0 && asked > 0) {
                    return self.pointer(address);
                }
                self.text("\"");
            }
            let end = chunk[..read].iter().position(|&byte| byte == 0 && length.is_none()).unwrap_or(read);
            quoter.write(self, &chunk[..end.min(limit.saturating_sub(done))]);
            done += end;
            if end < CHUNK_BYTES || done == wanted {
                quoter.finish(self, false);
                return self.text(if done > limit { "\"..." } else { "\"" });
            }
        }
    }

    pub fn quote(&mut self, bytes: &[u8]) {
        let mut quoter = Quoter::default();
        self.text("\"");
        quoter.write(self, bytes);
        quoter.finish(self, false);
        self.text("\"");
    }
}

/// C's escapes. An octal one is padded only before a digit, so it waits for the next byte.
#[derive(Default)]
struct Quoter {
    waiting: Option<u8>,
}

impl Quoter {
    fn write(&mut self, p: &mut Printer<'_>, bytes: &[u8]) {
        for &byte in bytes {
            self.finish(p, (b'0'..=b'7').contains(&byte));
            match byte {
                b'"' | b'\\' => _ = p.out.extend(&[b'\\', byte]),
                b'\t'..=b'\r' => _ = p.out.extend(&[b'\\', b"tnvfr"[usize::from(byte - b'\t')]]),
                b' '..=b'~' => _ = p.out.push(byte),
                _ => self.waiting = Some(byte),
            }
        }
    }

    fn finish(&mut self, p: &mut Printer<'_>, before_digit: bool) {
        match self.waiting.take() {
            Some(byte) if before_digit => put!(p, "\\{byte:03o}"),
            Some(byte) => put!(p, "\\{byte:o}"),
            None => {}
        }
    }
}

pub fn buffer_in(p: &mut Printer<'_>, address: u64) {
    p.buffer(address, p.argument(1));
}

/// A datagram's length can be more than was stored.
pub fn buffer_out(p: &mut Printer<'_>, address: u64) {
    p.buffer(address, p.argument(1).min(p.result as u64));
}

pub fn short_string(p: &mut Printer<'_>, address: u64) {
    p.string(address, p.string_limit);
}

pub fn int_at(p: &mut Printer<'_>, address: u64) {
    p.structure::<4>(address, |p, number| put!(p, "[{}]", number.int(0)));
}

pub fn long_at(p: &mut Printer<'_>, address: u64) {
    p.structure::<8>(address, |p, number| put!(p, "[{}]", number.word(0)));
}

pub fn descriptor_pair(p: &mut Printer<'_>, address: u64) {
    p.array::<4>(address, 2, |p, fd| put!(p, "{}", fd.int(0)));
}

/// Shows no more than `filled` bytes in all.
pub fn vectors(p: &mut Printer<'_>, address: u64, count: u64, mut filled: u64) {
    p.array::<16>(address, count, |p, vector| {
        let length = vector.word(8).min(filled);
        filled -= length;
        p.text("{iov_base=");
        p.buffer(vector.word(0), length);
        put!(p, ", iov_len={}}}", vector.word(8));
    });
}
