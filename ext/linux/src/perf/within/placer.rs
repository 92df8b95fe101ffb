//! The thread that gives each of the target's threads its uprobes. Reading symbols is slow, and so is closing a uprobe.
//!
//! A uprobe must not be inherited: the kernel would look for its path in the memory of the program that forks, and fail
//! the fork. Nor may it be on a whole CPU, which would slow every process that runs the same file.

use std::collections::hash_map::Entry;
use std::ffi::{CStr, CString};
use std::io;
use std::os::fd::OwnedFd;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, Receiver, Sender, TryRecvError};
use std::sync::{Arc, OnceLock};

use foldhash::HashMap;

use super::super::failure::is_denial;
use super::super::{Failure, Target, record};
use super::binaries::{self, Binaries, Binary, FileId};
use super::machine::Machine;
use super::probed_thread::{ProbedThread, ProbedThreads};
use super::{Within, returns};
use crate::sys::{open_perf_event, perf_control, process};
use crate::{Tid, procfs};

const MOST_FUNCTIONS: usize = 64;
/// The kernel takes tens of milliseconds to remove each.
const MOST_UPROBES: usize = 512;

pub(super) enum Job {
    /// The process may have new threads or libraries.
    Look(Tid),
    Forget(Tid),
}

#[derive(Default)]
struct Progress {
    /// In the process that has the most.
    functions: AtomicUsize,
    first_obstacle: OnceLock<String>,
}

/// How placing has gone so far.
#[derive(Clone)]
pub struct Placed {
    patterns: String,
    progress: Arc<Progress>,
}

impl Placed {
    pub(super) fn note(&self) -> Option<String> {
        self.progress.first_obstacle.get().map(|obstacle| format!("Some calls were not watched: {obstacle}."))
    }

    pub fn failure(&self) -> Option<Failure> {
        let causes = "it may be inlined or stripped, and a name includes its class or module";
        let message = || Failure::Other(format!("no function matches {}; {causes}", self.patterns));
        (self.progress.functions.load(Relaxed) == 0).then(message)
    }
}

pub(super) struct Placer {
    /// The uprobe PMU's number.
    kind: u32,
    binaries: Binaries,
    threads: ProbedThreads,
    /// For each thread, by file and offset. `None` if the kernel refused, so that it is not asked again.
    uprobes: HashMap<Tid, HashMap<(FileId, u64), Option<OwnedFd>>>,
    /// Those of threads that have exited, to close when there is nothing else to do.
    unused: Vec<OwnedFd>,
    open_count: usize,
    placed: Placed,
}

fn open_uprobe(kind: u32, path: &CStr, offset: u64, tid: Tid, from_exec: bool) -> io::Result<OwnedFd> {
    let mut attr = record::sampling_attr(Machine::THIS.register_mask(), Machine::STACK_BYTES);
    (attr.type_, attr.config) = (kind, 0);
    attr.uprobe_path = path.as_ptr() as u64;
    attr.probe_offset = offset;
    attr.set_disabled(from_exec.into());
    attr.set_enable_on_exec(from_exec.into());
    open_perf_event(attr, tid, -1, 0)
}

/// The uprobe PMU's number, if this user and machine can do all that it takes.
fn check_support() -> Result<u32, Failure> {
    let kind =
        std::fs::read_to_string("/sys/bus/event_source/devices/uprobe/type").ok().and_then(|it| it.trim().parse().ok());
    let kind = kind.ok_or_else(|| Failure::Unsupported("--within needs a kernel with CONFIG_UPROBE_EVENTS".into()))?;
    // The kernel checks the privilege before it finds the path empty.
    if open_uprobe(kind, c"", 0, 0, false).is_err_and(|error| is_denial(&error)) {
        return Err(Failure::Denied("no permission to place uprobes: --within needs root or CAP_SYS_ADMIN".into()));
    }
    const NEVER_RUN: u64 = 0x1000;
    let unsupported = |error| Failure::Unsupported(format!("--within needs hardware breakpoints: {error}"));
    returns::open_breakpoint(0, NEVER_RUN).map(|_| kind).map_err(unsupported)
}

impl Placer {
    pub fn start(within: &Within, target: &Target, threads: ProbedThreads) -> Result<(Sender<Job>, Placed), Failure> {
        let pid = target.pid().ok_or_else(|| Failure::Usage("--within needs a command or -p PID".into()))?;
        let placed = Placed { patterns: within.patterns.join(" or "), progress: Arc::default() };
        let mut placer = Self {
            kind: check_support()?,
            binaries: Binaries::new(&within.patterns),
            threads,
            uprobes: HashMap::default(),
            unused: Vec::new(),
            open_count: 0,
            placed: placed.clone(),
        };
        let is_held = matches!(target, Target::Command(_));
        let binaries = placer.binaries.among(&if is_held { within.files.clone() } else { binaries::mapped_by(pid) });
        match binaries.iter().map(|binary| binary.matches()).sum() {
            0 if !is_held => placed.failure().map_or(Ok(()), Err)?,
            0..=MOST_FUNCTIONS => {}
            count => {
                let message = format!("{count} functions match {}; the most is {MOST_FUNCTIONS}", placed.patterns);
                return Err(Failure::Usage(message));
            }
        }
        placer.cover(pid, &binaries, is_held);
        let (sender, jobs) = mpsc::channel();
        process::spawn_unsignalled(process::OWN_THREAD_NAME, move || placer.work(&jobs)).map_err(Failure::no_thread)?;
        Ok((sender, placed))
    }

    fn work(mut self, jobs: &Receiver<Job>) {
        perf_control::hurry();
        loop {
            let first = match jobs.try_recv() {
                Err(TryRecvError::Empty) if self.unused.pop().is_some() => {
                    self.open_count -= 1;
                    continue;
                }
                received => received.or_else(|_| jobs.recv()),
            };
            let Ok(first) = first else { return };
            let mut pids = Vec::new();
            for job in std::iter::once(first).chain(jobs.try_iter()) {
                match job {
                    Job::Look(pid) if !pids.contains(&pid) => pids.push(pid),
                    Job::Look(_) => {}
                    Job::Forget(tid) => self.forget(tid),
                }
            }
            for pid in pids {
                let binaries = self.binaries.among(&binaries::mapped_by(pid));
                self.cover(pid, &binaries, false);
            }
        }
    }

    fn forget(&mut self, tid: Tid) {
        let _closed_after_the_lock_is_released = self.threads.lock().remove(&tid);
        self.unused.extend(self.uprobes.remove(&tid).into_iter().flat_map(HashMap::into_values).flatten());
    }

    fn cover(&mut self, pid: Tid, binaries: &[Arc<Binary>], from_exec: bool) {
        let functions = binaries.iter().map(|binary| binary.matches()).sum();
        self.placed.progress.functions.fetch_max(functions, Relaxed);
        if functions == 0 {
            return;
        }
        for (tid, _) in procfs::live_threads(pid).filter(|&(tid, _)| !from_exec || tid == pid) {
            for binary in binaries {
                (0..binary.sites.len()).for_each(|site| self.place((pid, tid), binary, site, from_exec));
            }
        }
    }

    fn place(&mut self, (pid, tid): (Tid, Tid), binary: &Binary, site: usize, from_exec: bool) {
        let (offset, meaning) = &binary.sites[site];
        let Entry::Vacant(vacancy) = self.uprobes.entry(tid).or_default().entry((binary.id, *offset)) else { return };
        let open = || {
            if self.open_count >= MOST_UPROBES {
                return Err(io::Error::other(format!(
                    "a probe for each function in each thread would be more than {MOST_UPROBES}"
                )));
            }
            // Opening takes long, and the reader needs the lock meanwhile.
            let is_new = !self.threads.lock().contains_key(&tid);
            if is_new {
                let thread = ProbedThread::new(pid, tid)?;
                self.threads.lock().insert(tid, thread);
            }
            let uprobe = open_uprobe(self.kind, &CString::new(binary.path())?, *offset, tid, from_exec)?;
            let listened = self.threads.lock().get_mut(&tid).map(|thread| thread.listen_to(&uprobe, meaning.clone()));
            listened.transpose().map(|_| uprobe)
        };
        let uprobe = open().inspect_err(|error: &io::Error| {
            if error.raw_os_error() != Some(libc::ESRCH) {
                self.placed.progress.first_obstacle.get_or_init(|| format!("a uprobe could not be placed: {error}"));
            }
        });
        self.open_count += usize::from(vacancy.insert(uprobe.ok()).is_some());
    }
}
