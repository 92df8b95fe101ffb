//! Packing files, and unpacking them within the limit.
//!
//! Compressors and decompressors are reused, because each holds a large aligned block. Before 2.38, glibc cannot reuse
//! the hole that such a block leaves, so a process that exports often would keep tens of megabytes of holes.

use std::io::{self, BufRead, ErrorKind, Read, Write};
use std::sync::Mutex;

use flate2::bufread::GzDecoder;
use flate2::write::ZlibEncoder;
use flate2::{Compress, Compression};

use super::ReadError;
use super::limits::{MAX_BYTES, check_bytes};
use crate::task::{self, Claiming, Stepping};

/// Enough to tell that an archive holds something else, before the rest is unpacked.
const PREVIEW_BYTES: u64 = 1 << 16;
/// How much of a file a decoder is given at a time.
const PIECE_BYTES: usize = 1 << 15;
const WINDOW_BITS: u8 = 15;
/// RFC 1952: the header's fixed part, where its flags are, and the flag that says that extra fields follow.
const HEADER_BYTES: usize = 10;
const FLAGS_AT: usize = 3;
const HAS_EXTRA: u8 = 4;

static ENCODERS: Spares<ZlibEncoder<Vec<u8>>> = Spares::new();
static DECODERS: Spares<GzDecoder<Piece>> = Spares::new();

/// Values that wait to be reused.
///
/// A slot is locked only to move a value in or out, so a task never holds the lock while it works or unwinds. A locked
/// slot is skipped, never waited for, because after a fork the thread that locked it may be gone.
struct Spares<T>([Mutex<Option<T>>; 4]);

impl<T> Spares<T> {
    const fn new() -> Self {
        Self([const { Mutex::new(None) }; 4])
    }

    fn take(&self) -> Option<T> {
        self.0.iter().find_map(|slot| slot.try_lock().ok()?.take())
    }

    /// Drops the value if no slot is free.
    fn keep(&self, value: T) {
        if let Some(mut slot) = self.0.iter().filter_map(|slot| slot.try_lock().ok()).find(|slot| slot.is_none()) {
            *slot = Some(value);
        }
    }
}

pub fn is_gzip(file: &[u8]) -> bool {
    file.starts_with(&[0x1f, 0x8b])
}

/// Adds an extra field to the header that a `Packer` wrote, if it fits. Readers that do not know the tag skip it.
pub fn put_extra(file: &mut Vec<u8>, tag: [u8; 2], content: &[u8]) {
    if let Ok(length) = u16::try_from(content.len() + 4) {
        file[FLAGS_AT] |= HAS_EXTRA;
        let field = [&length.to_le_bytes()[..], &tag, &(length - 4).to_le_bytes(), content].concat();
        file.splice(HEADER_BYTES..HEADER_BYTES, field);
    }
}

/// Reads what `put_extra` added, and no more of the file.
pub fn extra(mut file: impl Read, tag: [u8; 2]) -> Option<Vec<u8>> {
    let mut start = [0; HEADER_BYTES + 6];
    file.read_exact(&mut start).ok()?;
    let [.., first, second, low, high] = start;
    let mut content = vec![0; u16::from_le_bytes([low, high]).into()];
    let is_there = is_gzip(&start) && start[FLAGS_AT] & HAS_EXTRA != 0 && [first, second] == tag;
    (is_there && file.read_exact(&mut content).is_ok()).then_some(content)
}

/// Writes one gzip stream to `out`. If it is dropped before `finish`, its encoder is freed instead of reused.
pub struct Packer<W> {
    /// flate2's `GzEncoder` cannot be reset. This encoder can, and its `Compress` is what selects the gzip format.
    encoder: ZlibEncoder<Vec<u8>>,
    out: W,
}

pub fn packer<W: Write>(out: W) -> Packer<W> {
    let new = || ZlibEncoder::new_with_compress(Vec::new(), Compress::new_gzip(Compression::new(2), WINDOW_BITS));
    Packer { encoder: ENCODERS.take().unwrap_or_else(new), out }
}

impl<W: Write> Packer<W> {
    pub fn finish(mut self) -> io::Result<W> {
        let rest = self.encoder.reset(Vec::new())?;
        ENCODERS.keep(self.encoder);
        self.out.write_all(&rest).map(|()| self.out)
    }

    fn pass_on(&mut self) -> io::Result<()> {
        self.out.write_all(self.encoder.get_mut().drain(..).as_slice())
    }
}

impl<W: Write> Write for Packer<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.pass_on()?;
        self.encoder.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.encoder.flush()?;
        self.pass_on()?;
        self.out.flush()
    }
}

pub fn unpack(file: &[u8], check_start: impl FnOnce(&[u8]) -> Result<(), ReadError>) -> Result<Vec<u8>, ReadError> {
    let (mut decoder, mut bytes) = (unpacker(file), Vec::new());
    decoder.by_ref().take(PREVIEW_BYTES).read_to_end(&mut bytes).map_err(explained)?;
    check_start(&bytes)?;
    // The last bytes give the unpacked size, or in a cut file mean nothing. If it is too much, count without keeping.
    if file.last_chunk().is_some_and(|&size| u32::from_le_bytes(size) as usize > MAX_BYTES) {
        let counted = io::copy(&mut unpacker(file).take(MAX_BYTES as u64 + 1), &mut io::sink());
        check_bytes(counted.map_err(explained)? as usize)?;
    }
    io::copy(&mut decoder.take(MAX_BYTES as u64), &mut Claiming(&mut bytes)).map_err(explained)?;
    check_bytes(bytes.len()).map(|()| bytes)
}

/// Both sides report progress, since either can be long while the other is short.
fn unpacker(file: &[u8]) -> impl Read {
    let decoder = DECODERS.take().unwrap_or_else(|| GzDecoder::new(Piece::default()));
    Stepping(Unpacker { decoder: Some(decoder), rest: file })
}

/// Reads every gzip stream in a file, like flate2's `MultiGzDecoder`, which cannot be reset.
struct Unpacker<'a> {
    /// `None` once the file has ended and the decoder has been kept for reuse. After an error it is freed instead.
    decoder: Option<GzDecoder<Piece>>,
    rest: &'a [u8],
}

impl Read for Unpacker<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while let Some(decoder) = self.decoder.as_mut().filter(|_| !buffer.is_empty()) {
            match decoder.read(buffer) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => {
                    let (bytes, rest) = self.rest.split_at(self.rest.len().min(PIECE_BYTES));
                    task::step(bytes.len() / 8);
                    *decoder.get_mut() = Piece { bytes: io::Cursor::new(bytes.into()), is_last: rest.is_empty() };
                    self.rest = rest;
                }
                Ok(0) => {
                    let mut piece = decoder.reset(Piece::default());
                    if !piece.fill_buf().is_ok_and(<[u8]>::is_empty) {
                        *decoder.get_mut() = piece;
                    } else if let Some(decoder) = self.decoder.take() {
                        DECODERS.keep(decoder);
                    }
                }
                outcome => return outcome,
            }
        }
        Ok(0)
    }
}

/// A copy of the next part of a file, because a decoder that outlives the file cannot borrow it. Once a piece is used
/// up, it asks for the next by failing with `WouldBlock`.
#[derive(Default)]
struct Piece {
    bytes: io::Cursor<Vec<u8>>,
    is_last: bool,
}

impl BufRead for Piece {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        match self.bytes.fill_buf()? {
            [] if !self.is_last => Err(ErrorKind::WouldBlock.into()),
            bytes => Ok(bytes),
        }
    }

    fn consume(&mut self, count: usize) {
        self.bytes.consume(count);
    }
}

impl Read for Piece {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.fill_buf()?;
        self.bytes.read(buffer)
    }
}

fn explained(error: io::Error) -> ReadError {
    if error.kind() == ErrorKind::UnexpectedEof { ReadError::Truncated } else { ReadError::Corrupt(error.to_string()) }
}

#[cfg(test)]
mod tests {
    use flate2::GzBuilder;
    use flate2::read::MultiGzDecoder;

    use super::*;
    use crate::task::{Stopped, Supervisor};

    fn text(length: usize) -> Vec<u8> {
        let mut random = fastrand::Rng::with_seed(length as u64);
        (0..length).map(|_| random.u8(b'a'..=b'p')).collect()
    }

    fn packed(bytes: &[u8]) -> Vec<u8> {
        let mut packer = packer(Claiming(Vec::new()));
        packer.write_all(bytes).unwrap();
        packer.finish().unwrap().0
    }

    fn unpacked(file: &[u8]) -> Result<Vec<u8>, ReadError> {
        unpack(file, |_| Ok(()))
    }

    fn unpacked_by_flate2(file: &[u8]) -> Result<Vec<u8>, ReadError> {
        let mut bytes = Vec::new();
        MultiGzDecoder::new(file).read_to_end(&mut bytes).map(|_| bytes).map_err(explained)
    }

    #[test]
    fn threads_and_cancelled_tasks_leave_nothing_in_the_next_stream() {
        let cancelling = Some(Supervisor { wants_to_cancel: |_| true, token: 0 });
        let work = |length| {
            let (long, short) = (text(1 << 20), text(length));
            let (long_file, short_file) = (packed(&long), packed(&short));
            assert_eq!(task::run(cancelling, || packed(&long)), Err(Stopped::Cancelled));
            assert_eq!(task::run(cancelling, || unpacked(&long_file)), Err(Stopped::Cancelled));
            assert!(packed(&short) == short_file);
            assert!(unpacked(&short_file).unwrap() == short && unpacked_by_flate2(&short_file).unwrap() == short);
        };
        std::thread::scope(|scope| {
            _ = [0, 1, 100, 5000, 70_000, 300_000].map(|length| scope.spawn(move || work(length)))
        });
    }

    #[test]
    fn joined_cut_and_damaged_files_read_as_in_flate2_wherever_a_piece_ends() {
        for length in PIECE_BYTES - 70..PIECE_BYTES {
            let mut first = GzBuilder::new().filename("a").write(Vec::new(), Compression::none());
            first.write_all(&text(length)).unwrap();
            let file = [first.finish().unwrap(), packed(b""), packed(&[&text(100)[..], b"last"].concat())].concat();
            assert!(unpacked(&file).unwrap().ends_with(b"last"));
            let mut damaged = file.clone();
            damaged[PIECE_BYTES - 1] ^= 0x40;
            for file in [&file[..], &file[..PIECE_BYTES], &damaged, &[&file[..], b"not a gzip stream"].concat()] {
                assert!(unpacked(file) == unpacked_by_flate2(file), "{length}");
            }
        }
    }

    #[test]
    fn an_extra_field_reads_back_and_leaves_the_content_alone() {
        for (length, fits) in [(0, true), (65_531, true), (65_532, false)] {
            let mut file = packed(b"content");
            put_extra(&mut file, *b"ab", &text(length));
            assert!(extra(&file[..], *b"ab") == fits.then(|| text(length)) && extra(&file[..], *b"ac").is_none());
            assert_eq!([unpacked(&file), unpacked_by_flate2(&file)], [Ok(b"content".into()), Ok(b"content".into())]);
        }
    }

    #[test]
    fn a_slot_that_stays_locked_is_skipped() {
        let spares = Spares::new();
        let _held_across_a_fork = spares.0[0].lock().unwrap();
        spares.keep(7);
        assert_eq!([spares.take(), spares.take()], [Some(7), None]);
    }
}
