//! A range of a process's memory that holds code.

/// An executable mapping, as perf's MMAP2 record or a line of `/proc/PID/maps` gives it.
#[derive(Clone, Copy, Debug)]
pub struct Mapping<'a> {
    pub start: u64,
    pub length: u64,
    pub file_offset: u64,
    pub path: &'a [u8],
    pub inode: Option<u64>,
    pub build_id: Option<&'a [u8]>,
}

impl<'a> Mapping<'a> {
    /// From the text of `/proc/PID/maps`.
    pub(crate) fn all_in(maps: &'a [u8]) -> impl Iterator<Item = Self> {
        maps.split(|&byte| byte == b'\n').filter_map(executable_mapping)
    }
}

/// From `START-END PERMISSIONS OFFSET DEVICE INODE PATH`, where the path may be missing or hold spaces.
fn executable_mapping(line: &[u8]) -> Option<Mapping<'_>> {
    let mut fields = line.splitn(6, |&byte| byte == b' ');
    let mut text = || std::str::from_utf8(fields.next()?).ok();
    let ((start, end), _) = (text()?.split_once('-')?, text().filter(|permissions| permissions.contains('x'))?);
    let (offset, _, inode) = (text()?, text()?, text()?.parse().ok());
    let [start, end, file_offset] = [start, end, offset].map(|digits| u64::from_str_radix(digits, 16).ok());
    let path = fields.next().unwrap_or_default().trim_ascii_start();
    Some(Mapping {
        start: start?,
        length: end?.checked_sub(start?)?,
        file_offset: file_offset?,
        path,
        inode,
        build_id: None,
    })
}
