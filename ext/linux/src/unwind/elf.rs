//! An ELF file's headers, and its sections on request.

use std::fs::{File, Metadata};
use std::io::{self, Read};
use std::ops::Range;
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::Path;

use flate2::Crc;
use flate2::bufread::ZlibDecoder;
use object::read::elf::{FileHeader, ProgramHeader, SectionHeader};
use object::{LittleEndian, ReadCache, ReadRef, elf};

/// A damaged header may claim any size.
const LARGEST_SECTION: u64 = 2 << 30;

/// Tells a file from whatever takes its place or overwrites it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Stamp {
    device: u64,
    pub inode: u64,
    size: u64,
    modified: (i64, i64),
}

impl Stamp {
    fn of(about: &Metadata) -> Self {
        Self {
            device: about.dev(),
            inode: about.ino(),
            size: about.size(),
            modified: (about.mtime(), about.mtime_nsec()),
        }
    }

    /// Refuses all but regular files: opening a pipe or a device may block, or do something.
    pub fn of_path(path: &Path) -> io::Result<Self> {
        let about = path.metadata()?;
        if about.is_file() { Ok(Self::of(&about)) } else { Err(io::Error::other("it is not a regular file")) }
    }
}

pub(super) fn open_regular(path: &Path) -> io::Result<(File, Stamp)> {
    Stamp::of_path(path)?;
    let file = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path)?;
    let stamp = Stamp::of(&file.metadata()?);
    Ok((file, stamp))
}

#[derive(Clone, Copy)]
pub(super) struct Segment {
    pub address: u64,
    pub offset: u64,
    pub size: u64,
    pub is_executable: bool,
}

impl Segment {
    pub fn addresses(&self) -> Range<u64> {
        self.address..self.address.saturating_add(self.size)
    }

    pub fn address_of(&self, offset: u64) -> Option<u64> {
        self.address.checked_add(offset.checked_sub(self.offset).filter(|&into| into < self.size)?)
    }

    pub fn offset_of(&self, address: u64) -> Option<u64> {
        self.offset.checked_add(address.checked_sub(self.address).filter(|&into| into < self.size)?)
    }
}

pub(super) struct Section {
    pub name: Vec<u8>,
    pub addresses: Range<u64>,
    /// The index of a symbol table's strings.
    pub link: usize,
    /// Offset and size, unless it takes no room in the file.
    stored: Option<(u64, u64)>,
    is_compressed: bool,
}

#[derive(Default)]
pub(super) struct Headers {
    pub is_64_bit: bool,
    pub entry: u64,
    pub build_id: Option<Vec<u8>>,
    pub segments: Vec<Segment>,
    pub eh_frame_hdr: Option<Segment>,
    pub sections: Vec<Section>,
}

impl Headers {
    fn parse<'a>(data: impl ReadRef<'a>) -> io::Result<Self> {
        let wide = || Self::parse_as::<elf::FileHeader64<LittleEndian>>(data);
        let narrow = || Self::parse_as::<elf::FileHeader32<LittleEndian>>(data);
        super::contained(|| wide().or_else(narrow))
            .ok_or_else(|| io::Error::new(io::ErrorKind::InvalidData, "it is not an ELF file, or is damaged"))
    }

    fn parse_as<'a, H: FileHeader<Endian = LittleEndian>>(data: impl ReadRef<'a>) -> Option<Self> {
        let header = H::parse(data).ok()?;
        let order = header.endian().ok()?;
        let mut all = Self { is_64_bit: header.is_class_64(), entry: header.e_entry(order).into(), ..Self::default() };
        for program in header.program_headers(order, data).ok()? {
            let ((offset, size), address) = (program.file_range(order), program.p_vaddr(order).into());
            let segment = Segment { address, offset, size, is_executable: program.p_flags(order).contains(elf::PF_X) };
            match program.p_type(order) {
                elf::PT_LOAD => all.segments.push(segment),
                elf::PT_GNU_EH_FRAME => all.eh_frame_hdr = Some(segment),
                _ => all.look_for_build_id(program.notes(order, data)),
            }
        }
        // A program runs without its section headers, so they may be anything.
        let Ok(table) = header.sections(order, data) else { return Some(all) };
        for section in table.iter() {
            let (address, size): (u64, u64) = (section.sh_addr(order).into(), section.sh_size(order).into());
            all.look_for_build_id(section.notes(order, data));
            all.sections.push(Section {
                name: table.section_name(order, section).unwrap_or_default().into(),
                addresses: address..address.saturating_add(size),
                link: section.sh_link(order) as usize,
                stored: section.file_range(order),
                is_compressed: section.sh_flags(order).contains(elf::SHF_COMPRESSED),
            });
        }
        Some(all)
    }

    fn look_for_build_id<H: FileHeader<Endian = LittleEndian>>(
        &mut self,
        notes: object::Result<Option<object::read::elf::NoteIterator<'_, H>>>,
    ) {
        let Ok(Some(mut notes)) = notes else { return };
        while let Ok(Some(note)) = notes.next() {
            let is_it = note.name() == elf::ELF_NOTE_GNU && note.n_type(LittleEndian) == elf::NT_GNU_BUILD_ID;
            if is_it && !note.desc().is_empty() {
                self.build_id.get_or_insert_with(|| note.desc().into());
            }
        }
    }
}

enum Bytes {
    File(File),
    Memory(&'static [u8]),
}

pub(super) struct Elf {
    pub headers: Headers,
    /// `None` for one in memory.
    pub stamp: Option<Stamp>,
    bytes: Bytes,
}

impl Elf {
    pub fn open(path: &Path) -> io::Result<Self> {
        let (file, stamp) = open_regular(path)?;
        let headers = Headers::parse(&ReadCache::new(&file))?;
        Ok(Self { headers, stamp: Some(stamp), bytes: Bytes::File(file) })
    }

    pub fn in_memory(image: &'static [u8]) -> io::Result<Self> {
        Ok(Self { headers: Headers::parse(image)?, stamp: None, bytes: Bytes::Memory(image) })
    }

    pub fn size(&self) -> u64 {
        match &self.bytes {
            Bytes::File(_) => self.stamp.map_or(0, |stamp| stamp.size),
            Bytes::Memory(image) => image.len() as u64,
        }
    }

    pub fn read(&self, offset: u64, size: u64) -> Option<Vec<u8>> {
        let end = offset.checked_add(size).filter(|&end| end <= self.size())?;
        match &self.bytes {
            Bytes::Memory(image) => image.get(offset as usize..end as usize).map(Vec::from),
            Bytes::File(file) => {
                let mut bytes = with_room_for(size)?;
                bytes.resize(size as usize, 0);
                file.read_exact_at(&mut bytes, offset).ok().map(|()| bytes)
            }
        }
    }

    /// Only one that has contents: a debug file keeps the headers of the sections that it leaves out.
    pub fn section(&self, name: &str) -> Option<&Section> {
        self.headers.sections.iter().find(|section| section.name == name.as_bytes() && section.stored.is_some())
    }

    pub fn unpacked_size(&self, section: &Section) -> Option<u64> {
        let (offset, size) = section.stored?;
        if !section.is_compressed {
            return Some(size);
        }
        let at = if self.headers.is_64_bit { 8..16 } else { 4..8 };
        let field = self.read(offset.checked_add(at.start)?, at.end - at.start)?;
        Some(field.iter().rev().fold(0, |size, &byte| size << 8 | u64::from(byte)))
    }

    /// `None` if it is damaged, or compressed with anything but zlib.
    pub fn contents(&self, section: &Section) -> Option<Vec<u8>> {
        let (offset, size) = section.stored?;
        let stored = self.read(offset, size)?;
        if !section.is_compressed {
            return Some(stored);
        }
        let (header, packed) = stored.split_at_checked(if self.headers.is_64_bit { 24 } else { 12 })?;
        let size =
            self.unpacked_size(section).filter(|_| header.starts_with(&elf::ELFCOMPRESS_ZLIB.0.to_le_bytes()))?;
        let mut bytes = with_room_for(size)?;
        ZlibDecoder::new(packed).take(size).read_to_end(&mut bytes).ok().map(|_| bytes)
    }

    /// CRC-32 of the whole file, as in a debug link.
    pub fn checksum(&self) -> Option<u32> {
        const PIECE: u64 = 1 << 16;
        let mut crc = Crc::new();
        for offset in (0..self.size()).step_by(PIECE as usize) {
            crc.update(&self.read(offset, PIECE.min(self.size() - offset))?);
        }
        Some(crc.sum())
    }
}

fn with_room_for(size: u64) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    (size <= LARGEST_SECTION && bytes.try_reserve_exact(size as usize).is_ok()).then_some(bytes)
}

pub(super) fn hex(bytes: &[u8]) -> String {
    bytes
        .iter()
        .flat_map(|byte| [byte >> 4, byte & 0xf])
        .filter_map(|digit| char::from_digit(digit.into(), 16))
        .collect()
}
