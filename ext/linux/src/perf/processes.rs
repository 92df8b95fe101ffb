//! The processes being sampled, as they are at the time of the record being read.

use std::sync::Arc;

use foldhash::HashMap;

use super::record::Source;
use crate::sys::clock;
use crate::unwind::AddressSpace;
use crate::{Tid, procfs};

const UNKNOWN_NAME: &str = "(unknown)";
/// An event on a whole CPU still samples a thread for a moment after its exit has been reported.
const LINGER_NS: u64 = 100_000_000;
const SWEEP_EVERY_NS: u64 = 250_000_000;

pub(super) struct Thread {
    pub name: Arc<str>,
    /// In the tally.
    pub row: Option<u32>,
    exited_ns: Option<u64>,
    /// The event whose samples count, for each CPU and for ticks and switches apart.
    sources: Vec<(Source, bool)>,
}

impl Thread {
    fn new(name: Arc<str>) -> Self {
        Self { name, row: None, exited_ns: None, sources: Vec::new() }
    }

    /// A thread that started while we attached can have two events on a CPU, and must not count double.
    pub fn is_first_source(&mut self, source: Source, is_switch: bool) -> bool {
        let known = self.sources.iter().find(|(first, kind)| (first.cpu, *kind) == (source.cpu, is_switch));
        known.map(|(first, _)| first.id == source.id).unwrap_or_else(|| {
            self.sources.push((source, is_switch));
            true
        })
    }
}

pub(super) struct Process {
    pub pid: Tid,
    pub name: Arc<str>,
    pub space: AddressSpace,
    /// In the summary.
    pub row: Option<usize>,
    /// Whether records of its mappings may have been lost.
    is_stale: bool,
    threads: HashMap<Tid, Thread>,
}

impl Process {
    fn new(pid: Tid, name: Arc<str>, space: AddressSpace) -> Self {
        let threads = [(pid, Thread::new(name.clone()))].into_iter().collect();
        Self { pid, name, space, row: None, is_stale: false, threads }
    }

    /// One that started before we looked.
    fn from_proc(pid: Tid) -> Self {
        let mut threads = procfs::live_threads(pid).map(|(tid, name)| (tid, Thread::new(name.into()))).peekable();
        // Once the first thread has exited, only the others show the mappings.
        let (first, name) = threads.peek().map_or((pid, UNKNOWN_NAME.into()), |(tid, it)| (*tid, it.name.clone()));
        let space = AddressSpace::of_process(first).unwrap_or_else(|_| AddressSpace::new(pid));
        Self { threads: threads.collect(), ..Self::new(pid, name, space) }
    }

    pub fn thread(&mut self, tid: Tid) -> &mut Thread {
        self.threads.entry(tid).or_insert_with(|| match procfs::name_if_alive(self.pid, tid) {
            Some(name) => Thread::new(name.into()),
            None => Thread { exited_ns: Some(clock::monotonic()), ..Thread::new(self.name.clone()) },
        })
    }

    /// Whether the mappings were read anew, which is done once after each loss of records.
    pub fn catch_up(&mut self) -> bool {
        let space = std::mem::take(&mut self.is_stale).then(|| AddressSpace::of_process(self.pid).ok()).flatten();
        space.map(|space| self.space = space).is_some()
    }

    fn is_alive_at(&self, time_ns: u64) -> bool {
        self.threads.values().any(|thread| thread.exited_ns.is_none_or(|exited_ns| exited_ns > time_ns))
    }
}

#[derive(Default)]
pub(super) struct Processes {
    by_pid: HashMap<Tid, Process>,
    swept_ns: u64,
}

impl Processes {
    pub fn get(&mut self, pid: Tid) -> &mut Process {
        self.by_pid.entry(pid).or_insert_with(|| Process::from_proc(pid))
    }

    /// A new process replaces whichever had its id before.
    pub fn forked(&mut self, (pid, tid): (Tid, Tid), (parent_pid, parent_tid): (Tid, Tid)) {
        let parent = self.get(parent_pid);
        let name = parent.thread(parent_tid).name.clone();
        if pid == parent_pid {
            parent.threads.insert(tid, Thread::new(name));
        } else {
            let child = Process::new(pid, name, parent.space.forked(pid));
            self.by_pid.insert(pid, child);
        }
    }

    pub fn executed(&mut self, pid: Tid, name: &str) {
        self.by_pid.insert(pid, Process::new(pid, name.into(), AddressSpace::new(pid)));
    }

    pub fn renamed(&mut self, pid: Tid, tid: Tid, name: &str) {
        let process = self.get(pid);
        let thread = process.thread(tid);
        (thread.name, thread.row) = (name.into(), None);
        if tid == pid {
            process.name = name.into();
        }
    }

    pub fn exited(&mut self, pid: Tid, tid: Tid, time_ns: u64) {
        let Some(process) = self.by_pid.get_mut(&pid) else { return };
        process.threads.entry(tid).and_modify(|thread| thread.exited_ns = Some(time_ns));
        if !process.is_alive_at(time_ns) {
            process.space = AddressSpace::new(pid);
        }
    }

    pub fn missed_records(&mut self) {
        self.by_pid.values_mut().for_each(|process| process.is_stale = true);
    }

    pub fn is_any_alive_at(&self, time_ns: u64) -> bool {
        self.by_pid.values().any(|process| process.is_alive_at(time_ns))
    }

    /// Forgets what has exited. No record says so if it was lost, or if the process had left the cgroup.
    pub fn sweep(&mut self, time_ns: u64) {
        if time_ns.saturating_sub(self.swept_ns) < SWEEP_EVERY_NS {
            return;
        }
        self.swept_ns = time_ns;
        self.by_pid.retain(|&pid, process| {
            if process.is_alive_at(u64::MAX) && procfs::live_threads(pid).next().is_none() {
                let now_ns = clock::monotonic();
                process.threads.values_mut().for_each(|thread| _ = thread.exited_ns.get_or_insert(now_ns));
            }
            process
                .threads
                .retain(|_, thread| thread.exited_ns.is_none_or(|exited_ns| exited_ns + LINGER_NS > time_ns));
            !process.threads.is_empty()
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::unwind::{Mapping, ModuleKind, Modules};

    /// Past the kernel's highest, so `/proc` has none of them.
    const SHELL: Tid = 5_000_001;
    const OTHER: Tid = 5_000_002;
    const CHILD: Tid = 5_000_003;

    fn has_code(processes: &mut Processes, pid: Tid) -> bool {
        let mut modules = Modules::default();
        let location = processes.get(pid).space.locate(&mut modules, 0x1000);
        modules.get(location.module).kind() != ModuleKind::Unmapped
    }

    fn two_parents() -> Processes {
        let mut processes = Processes::default();
        processes.executed(SHELL, "shell");
        processes.executed(OTHER, "other");
        let code =
            Mapping { start: 0x1000, length: 0x1000, file_offset: 0, path: b"//anon", inode: None, build_id: None };
        processes.get(SHELL).space.map(&code);
        processes
    }

    #[test]
    fn a_reused_id_has_nothing_of_its_last_owner_even_if_the_exit_was_missed() {
        let mut processes = two_parents();
        processes.forked((CHILD, CHILD), (SHELL, SHELL));
        processes.get(CHILD).row = Some(7);
        assert!(has_code(&mut processes, CHILD));
        processes.forked((CHILD, CHILD), (OTHER, OTHER));
        assert!(!has_code(&mut processes, CHILD));
        let child = processes.get(CHILD);
        assert_eq!((&*child.name, child.row), ("other", None));
    }

    #[test]
    fn a_process_lasts_as_long_as_its_last_thread() {
        let mut processes = two_parents();
        processes.exited(OTHER, OTHER, 5);
        processes.forked((SHELL, CHILD), (SHELL, SHELL));
        processes.exited(SHELL, SHELL, 10);
        assert!(has_code(&mut processes, SHELL) && processes.is_any_alive_at(15));
        processes.exited(SHELL, CHILD, 20);
        assert!(!has_code(&mut processes, SHELL) && !processes.is_any_alive_at(25));
        processes.sweep(SWEEP_EVERY_NS);
        assert!(processes.by_pid.is_empty());
    }

    #[test]
    fn a_process_that_vanished_is_kept_until_its_queued_records_have_been_read() {
        let mut processes = two_parents();
        processes.sweep(SWEEP_EVERY_NS);
        assert!(has_code(&mut processes, SHELL));
        processes.sweep(clock::monotonic() + SWEEP_EVERY_NS);
        assert!(processes.by_pid.is_empty());
    }

    #[test]
    fn only_one_event_on_each_cpu_counts() {
        let mut thread = Thread::new("worker".into());
        let sources = [(1, 0), (2, 0), (3, 1), (1, 0), (4, 1)];
        let counted = sources.map(|(id, cpu)| thread.is_first_source(Source { id, cpu }, false));
        assert_eq!(counted, [true, false, true, true, false]);
    }
}
