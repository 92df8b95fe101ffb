//! The library that the kernel maps into every process.

use object::LittleEndian;
use object::elf::FileHeader64;

/// The whole ELF file, which ends with its section headers.
pub fn image() -> Option<&'static [u8]> {
    // SAFETY: takes no pointer.
    let start = unsafe { libc::getauxval(libc::AT_SYSINFO_EHDR) } as usize;
    // SAFETY: unless it is null, the kernel has mapped an ELF header there for the life of the process.
    let header = unsafe { std::ptr::with_exposed_provenance::<FileHeader64<LittleEndian>>(start).as_ref() }?;
    let sections = usize::from(header.e_shnum.get(LittleEndian)) * usize::from(header.e_shentsize.get(LittleEndian));
    let length = header.e_shoff.get(LittleEndian) as usize + sections;
    // SAFETY: the kernel maps all of the file, read-only.
    Some(unsafe { std::slice::from_raw_parts(std::ptr::with_exposed_provenance(start), length) })
}
