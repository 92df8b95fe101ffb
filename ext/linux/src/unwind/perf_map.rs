//! `/tmp/perf-PID.map`, in which a JIT compiler names its code: `START SIZE NAME` on each line, in hexadecimal.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use stackprof_profile::model::lossless_text;

use super::elf::open_regular;
use super::paths::in_root_of;

pub(super) struct PerfMap {
    places: [PathBuf; 2],
    known: RefCell<Known>,
}

#[derive(Default)]
struct Known {
    /// The end and the name, by start.
    functions: BTreeMap<u64, (u64, String)>,
    bytes_read: u64,
}

impl PerfMap {
    /// A process in a container writes to its own `/tmp`, under the id that it has there.
    pub fn of_process(pid: i32) -> Self {
        let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap_or_default();
        let ids = status.lines().find_map(|line| line.strip_prefix("NSpid:"));
        let own_pid = ids.and_then(|ids| ids.split_whitespace().last()?.parse().ok()).unwrap_or(pid);
        let path = |pid| PathBuf::from(format!("/tmp/perf-{pid}.map"));
        Self { places: [in_root_of(pid, &path(own_pid)), path(pid)], known: RefCell::default() }
    }

    pub fn name(&self, address: u64) -> Option<String> {
        let mut known = self.known.borrow_mut();
        known.name(address).or_else(|| {
            // The file grows while the process runs.
            self.places.iter().find_map(|place| known.read_more(place))?;
            known.name(address)
        })
    }
}

impl Known {
    fn name(&self, address: u64) -> Option<String> {
        let (_, (end, name)) = self.functions.range(..=address).next_back()?;
        (address < *end).then(|| name.clone())
    }

    fn read_more(&mut self, path: &Path) -> Option<()> {
        let (mut file, mut line) = (BufReader::new(open_regular(path).ok()?.0), Vec::new());
        file.seek(SeekFrom::Start(self.bytes_read)).ok()?;
        while file.read_until(b'\n', &mut line).is_ok() && line.ends_with(b"\n") {
            self.bytes_read += line.len() as u64;
            self.add(lossless_text(&line).trim_end());
            line.clear();
        }
        Some(())
    }

    /// Code that is compiled later takes the place of what was there.
    fn add(&mut self, line: &str) -> Option<()> {
        let mut fields = line.splitn(3, ' ');
        let mut number = || u64::from_str_radix(fields.next()?.trim_start_matches("0x"), 16).ok();
        let (start, size) = (number()?, number()?);
        let (end, name) = (start.checked_add(size).filter(|_| size > 0)?, fields.next()?);
        while let Some((&covered, _)) = self.functions.range(start..end).next() {
            self.functions.remove(&covered);
        }
        self.functions.insert(start, (end, name.into()));
        Some(())
    }
}
