//! System calls by number, name and class.

use syscalls::Sysno;

use super::decode;

#[derive(Clone, Debug, Default)]
pub struct SyscallSet(syscalls::SysnoSet);

impl SyscallSet {
    pub fn contains(&self, number: u64) -> bool {
        Sysno::new(number as usize).is_some_and(|call| self.0.contains(call))
    }
}

impl FromIterator<u32> for SyscallSet {
    fn from_iter<I: IntoIterator<Item = u32>>(numbers: I) -> Self {
        let mut set = Self::default();
        numbers.into_iter().filter_map(|number| Sysno::new(number as usize)).for_each(|call| _ = set.0.insert(call));
        set
    }
}

/// As strace has it, on every architecture.
pub(super) fn name(call: Sysno) -> &'static str {
    match call.name() {
        "fstatat" => "newfstatat",
        name => name,
    }
}

/// Each call's name, number, and classes such as `file`.
pub fn known_syscalls() -> impl Iterator<Item = (&'static str, u32, Vec<&'static str>)> {
    let calls = (0..=Sysno::last().id()).filter_map(|number| Sysno::new(number as usize));
    calls.map(|call| (name(call), call.id() as u32, decode::classes(name(call))))
}
