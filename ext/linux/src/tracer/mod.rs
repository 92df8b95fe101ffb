//! Tracing and tampering with the system calls of this process's threads and children.
//!
//! ```text
//! Tracing -> mailbox -> helper -> session -> decode -> Log -> Trace
//!                                        \-> faults
//! ```
//!
//! A thread can have only one tracer, so one helper process serves every session, and lives only while there is one.

mod decode;
mod faults;
mod helper;
mod log;
mod mailbox;
mod mapped_set;
mod paths;
mod refusal;
mod session;
mod syscall_set;
mod trace;
mod tracees;
mod waiter;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::JoinHandle;

pub use faults::{Action, Condition, Moment, Rule};
use helper::Helper;
pub use log::{Event, EventKind, Log};
use mailbox::{Mailbox, Reply, Request};
pub use mapped_set::MappedSet;
pub use paths::Glob;
pub use refusal::Refusal;
use session::Session;
pub use session::{Plan, Recording, StackReader};
pub use syscall_set::{SyscallSet, known_syscalls};
pub use trace::{Tally, Trace};
pub use waiter::delay_until;

use crate::sys::{helper_process, own_work, process, ptrace};
use crate::{Tid, procfs};

static CONNECTION: Mutex<Option<Connection>> = Mutex::new(None);

struct Connection {
    pid: u32,
    mailbox: Arc<Mailbox>,
    keeper: JoinHandle<()>,
    sessions: usize,
}

impl Connection {
    fn open() -> Result<Self, Refusal> {
        let mailbox = Arc::new(Mailbox::default());
        let mut helper = Helper::new(Arc::clone(&mailbox));
        let keeper = helper_process::spawn(mailbox.life(), move || helper.run()).map_err(Refusal::NoHelper)?;
        Ok(Self { pid: std::process::id(), mailbox, keeper, sessions: 0 })
    }

    /// The helper's end lets go of every thread.
    fn close(self) {
        own_work::tracing_ended();
        drop(self.mailbox.ask(Request::Quit, None));
        drop(self.keeper.join());
    }
}

/// Callers must not fork meanwhile.
fn connection() -> MutexGuard<'static, Option<Connection>> {
    let mut connection = CONNECTION.lock().unwrap_or_else(PoisonError::into_inner);
    // The keeper of a parent's helper does not exist here, so it can be neither joined nor detached.
    std::mem::forget(connection.take_if(|connection| connection.pid != std::process::id()));
    connection.take_if(|connection| connection.mailbox.is_abandoned()).into_iter().for_each(Connection::close);
    connection
}

fn close_if_idle(connection: &mut Option<Connection>) {
    connection.take_if(|connection| connection.sessions == 0).into_iter().for_each(Connection::close);
}

/// Why a session has no log to give.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lost {
    HelperKilled,
    /// The session is the parent's.
    Forked,
    OutOfMemory,
}

/// A session, from the calling thread's side.
pub struct Tracing {
    pid: u32,
    mailbox: Arc<Mailbox>,
    /// `None` once it has ended.
    id: Option<usize>,
}

impl Tracing {
    /// Traces the calling thread, and whatever else the plan says, from when this returns.
    pub fn start(plan: Plan, timeout_ns: u64) -> Result<Self, Refusal> {
        own_work::unseen_from_now(|flag| {
            if !ptrace::KNOWS_THIS_CPU || process::kernel_version().is_some_and(|version| version < (5, 3)) {
                return Err(Refusal::Unsupported);
            }
            let mut slot = connection();
            let caller = process::current_tid();
            let others = if plan.all_threads { other_threads(caller).ok_or(Refusal::NoProc)? } else { Vec::new() };
            let pooled =
                if plan.pools_threads && plan.new_threads && !plan.all_threads { stack_tops() } else { vec![] };
            let session = Box::new(Session::new(plan, others, pooled));
            let connection = match &mut *slot {
                Some(connection) => connection,
                none => none.insert(Connection::open()?),
            };
            let started = match connection.mailbox.ask(Request::Begin { session, caller, flag }, Some(timeout_ns)) {
                Ok(Reply::Begun(id)) => {
                    connection.sessions += 1;
                    // Being a system call, this also makes sure that the thread has noticed its tracer.
                    Ok(Self { pid: std::process::id(), mailbox: Arc::clone(&connection.mailbox), id: Some(id) })
                }
                Ok(Reply::Refused { errno, .. }) => Err(Refusal::explain(errno)),
                Ok(_) => Err(Refusal::HelperKilled),
                Err(refusal) => Err(refusal),
            };
            close_if_idle(&mut slot);
            started
        })
    }

    /// A copy of the log so far.
    pub fn snapshot(&self) -> Result<Log, Lost> {
        own_work::unseen(|| {
            let id = self.id.filter(|_| self.pid == std::process::id()).ok_or(Lost::Forked)?;
            let _one_at_a_time = connection();
            match self.mailbox.ask(Request::Copy(id), None) {
                Ok(Reply::Copied(log)) => log.map_err(|_| Lost::OutOfMemory),
                _ => Err(Lost::HelperKilled),
            }
        })
    }

    pub fn stop(mut self) -> Result<Log, Lost> {
        own_work::unseen(move || self.end())
    }

    fn end(&mut self) -> Result<Log, Lost> {
        let id = self.id.take().filter(|_| self.pid == std::process::id()).ok_or(Lost::Forked)?;
        let mut slot = connection();
        let reply = self.mailbox.ask(Request::End(id), None);
        if let Some(connection) = slot.as_mut().filter(|connection| Arc::ptr_eq(&connection.mailbox, &self.mailbox)) {
            connection.sessions -= 1;
        }
        close_if_idle(&mut slot);
        match reply {
            Ok(Reply::Ended(session)) => Ok(session.into_log()),
            _ => Err(Lost::HelperKilled),
        }
    }
}

impl Drop for Tracing {
    fn drop(&mut self) {
        if self.id.is_some() {
            own_work::unseen(|| drop(self.end()));
        }
    }
}

fn other_threads(caller: Tid) -> Option<Vec<Tid>> {
    process::wait_until_own_threads_are_named();
    let is_wanted = |&tid: &Tid| tid != caller && procfs::is_named(tid, process::OWN_THREAD_NAME) == Some(false);
    Some(procfs::threads()?.into_iter().filter(is_wanted).collect())
}

fn stack_tops() -> Vec<(Tid, u64)> {
    // The main thread is never pooled, and its control block is not on its stack.
    let threads = procfs::threads().unwrap_or_default().into_iter().filter(|&tid| tid as u32 != std::process::id());
    threads.filter_map(|tid| Some((tid, process::stack_top(tid)?))).collect()
}
