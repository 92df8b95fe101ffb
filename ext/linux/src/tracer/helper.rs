//! The helper's loop. Nothing here may allocate, wait for a lock or panic: see `sys::helper_process`.

use std::sync::Arc;

use syscalls::Errno;

use super::faults::{Moment, Verdict};
use super::mailbox::{Mailbox, Reply, Request};
use super::session::Session;
use super::tracees::{Sessions, Tracee, Tracees};
use super::waiter::Waiter;
use crate::Tid;
use crate::sys::own_work::{self, Flag};
use crate::sys::ptrace::{self, Call, Stop, SyscallStop, Waited};
use crate::sys::{MappedVec, clock, helper_process, tick_signal};

/// `wait` prefers the same thread each time, so once in this many stops every stopped thread gets its turn.
const STOPS_PER_ROUND: u64 = 16;
const NAP_NS: u64 = 100_000_000;

pub struct Helper {
    program: Tid,
    mailbox: Arc<Mailbox>,
    sessions: [Option<Box<Session>>; Sessions::MOST],
    tracees: Tracees,
    stops: u64,
    next_release_ns: Option<u64>,
    is_quitting: bool,
    program_is_gone: bool,
}

impl Helper {
    pub fn new(mailbox: Arc<Mailbox>) -> Self {
        Self {
            program: std::process::id() as Tid,
            mailbox,
            sessions: [const { None }; Sessions::MOST],
            tracees: Tracees::default(),
            stops: 0,
            next_release_ns: None,
            is_quitting: false,
            program_is_gone: false,
        }
    }

    pub fn run(&mut self) {
        let (mut waiter, mut round) = (Waiter::default(), MappedVec::default());
        loop {
            if let Some(request) = self.mailbox.take() {
                let reply = self.serve(request);
                self.mailbox.answer(reply);
            }
            // A call that was skipped must still be given its result.
            let is_done = self.is_quitting && self.tracees.all().iter().all(|tracee| tracee.result.is_none());
            if is_done || self.program_is_gone {
                return;
            }
            if self.next_release_ns.is_some_and(|due| clock::monotonic() >= due) {
                self.release_due();
            }
            match waiter.wait() {
                Waited::Stopped(tid, stop) => {
                    self.stops += 1;
                    while self.stops.is_multiple_of(STOPS_PER_ROUND) && round.reserve(1).is_ok() {
                        let Waited::Stopped(tid, stop) = ptrace::wait(false) else { break };
                        _ = round.push((tid, stop));
                    }
                    self.on_stop(tid, stop);
                    round.iter().for_each(|&(tid, stop)| self.on_stop(tid, stop));
                    round.truncate(0);
                }
                Waited::NoTracees if self.is_quitting || !helper_process::is_child_of(self.program as u32) => return,
                Waited::NoTracees => self.mailbox.nap(NAP_NS),
                Waited::Nothing => {}
            }
        }
    }

    fn serve(&mut self, request: Request) -> Reply {
        match request {
            Request::Begin { session, caller, flag } => self.begin(session, caller, flag),
            Request::Copy(id) => {
                self.sessions[id].as_ref().map_or(Reply::Nothing, |s| Reply::Copied(s.log().try_clone()))
            }
            Request::End(id) => self.end(id).map_or(Reply::Nothing, Reply::Ended),
            Request::Quit => {
                self.is_quitting = true;
                Reply::Nothing
            }
        }
    }

    fn begin(&mut self, mut session: Box<Session>, caller: Tid, flag: Flag) -> Reply {
        let free = self.sessions.iter().position(Option::is_none).ok_or(libc::EUSERS);
        let joined = free.and_then(|id| Ok((id, join(&mut self.tracees, (id, &mut session), self.program, caller)?)));
        let (id, seat) = match joined {
            Ok(joined) => joined,
            Err(errno) => return Reply::Refused { errno, _session: session },
        };
        self.tracees[seat].flag = Some(flag);
        for index in 0..session.others.len() {
            // It may have ended since it was listed.
            let tid = session.others[index];
            _ = join(&mut self.tracees, (id, &mut session), self.program, tid);
        }
        self.sessions[id] = Some(session);
        Reply::Begun(id)
    }

    /// A thread that is left in no session is let go at its next stop. Stopping it now could fail a call with EINTR.
    fn end(&mut self, id: usize) -> Option<Box<Session>> {
        for tracee in self.tracees.all() {
            if tracee.witnesses.contains(id) && self.sessions[id].as_ref().is_some_and(|s| s.faults.has_rules()) {
                tracee.held_until_ns = tracee.held_until_ns.and(Some(0));
            }
            tracee.sessions.set(id, false);
            tracee.witnesses.set(id, false);
        }
        self.release_due();
        self.sessions[id].take()
    }

    fn on_stop(&mut self, tid: Tid, stop: Stop) {
        if stop == Stop::Exec {
            self.follow_exec(tid);
        }
        self.program_is_gone |= tid == self.program && matches!(stop, Stop::Ended | Stop::Exec);
        let Some(seat) = self.tracees.find(tid) else {
            let mut newborn = Tracee::new(tid, tid, false);
            newborn.is_unclaimed = true;
            if stop != Stop::Ended && self.tracees.seat(newborn).is_err() {
                ptrace::detach(tid, 0);
            }
            return;
        };
        match stop {
            Stop::Ended => self.tracees.free(seat),
            Stop::Syscall => match ptrace::syscall_stop(tid) {
                Some(SyscallStop::Entry(call)) => self.on_entry(seat, call),
                Some(SyscallStop::Exit(result)) => self.on_exit(seat, result),
                None => self.resume(seat, 0),
            },
            Stop::Signal(signal) => self.on_signal(seat, signal),
            Stop::Spawned => self.on_spawn(seat),
            Stop::JobControl if self.tracees[seat].sessions != Sessions::NONE => ptrace::listen(tid),
            Stop::JobControl | Stop::Exec | Stop::Paused => self.resume(seat, 0),
        }
    }

    fn on_entry(&mut self, seat: usize, call: Call) {
        let tracee = &mut self.tracees[seat];
        tracee.witnesses = if tracee.enter(call) { tracee.sessions } else { Sessions::NONE };
        let mut verdict = Verdict::default();
        for id in tracee.witnesses.ids() {
            let Some(session) = &mut self.sessions[id] else { continue };
            session.record_entry(&mut self.tracees[seat]);
            session.faults.apply(Moment::Entry, &self.tracees[seat], &mut verdict);
            if let Some(woken) = session.woken_by(&self.tracees[seat]) {
                _ = join(&mut self.tracees, (id, session), self.program, woken);
            }
        }
        let tracee = &mut self.tracees[seat];
        if let Some(number) = verdict.replacement.or(verdict.result.and(Some(ptrace::SKIPPED_CALL))) {
            tracee.result = verdict.result;
            ptrace::replace_call(tracee.tid, number);
        }
        self.resume_after(seat, verdict.delay_ns);
    }

    fn on_exit(&mut self, seat: usize, result: i64) {
        let (tracee, now) = (&mut self.tracees[seat], clock::monotonic());
        let result = tracee.result.take().filter(|&given| ptrace::set_result(tracee.tid, given)).unwrap_or(result);
        let mut verdict = Verdict::default();
        for id in tracee.witnesses.ids() {
            self.sessions[id].iter_mut().for_each(|session| session.faults.apply(Moment::Exit, tracee, &mut verdict));
        }
        let end_ns = now.saturating_add(verdict.delay_ns);
        for id in tracee.witnesses.ids() {
            self.sessions[id].iter_mut().for_each(|session| session.record_exit(tracee, result, end_ns));
        }
        self.resume_after(seat, verdict.delay_ns);
    }

    fn on_signal(&mut self, seat: usize, signal: i32) {
        let tracee = &mut self.tracees[seat];
        if let Some(info) = ptrace::signal_info(tracee.tid).filter(|info| !tick_signal::is_tick(info)) {
            for id in tracee.sessions.ids() {
                self.sessions[id].iter_mut().for_each(|session| session.record_signal(tracee, signal, &info));
            }
        }
        self.resume(seat, signal);
    }

    fn on_spawn(&mut self, parent_seat: usize) {
        let mut parent = self.tracees[parent_seat];
        if let Some(tid) = ptrace::other_tid(parent.tid) {
            let is_thread = ptrace::send_signal(parent.pid, tid, 0) != Err(Errno::ESRCH);
            let has_stopped = self.tracees.find(tid).is_some_and(|seat| self.tracees[seat].is_unclaimed);
            let mut child =
                Tracee::new(if is_thread { parent.pid } else { tid }, tid, is_thread && parent.shares_memory);
            child.has_new_program = parent.has_new_program;
            child.flag = parent.flag.filter(|_| !is_thread);
            if let Ok(seat) = self.tracees.seat(child) {
                // A thread that is started by a call of ours is ours too, and that call has no witnesses.
                for id in parent.witnesses.ids() {
                    let follows =
                        |session: &&mut Box<Session>| if is_thread { session.new_threads } else { session.children };
                    let Some(session) = self.sessions[id].as_mut().filter(follows) else { continue };
                    let origin = if child.shares_memory { 0 } else { session.stack_of(&mut parent) };
                    self.tracees[seat].sessions.set(id, session.admit(seat, origin).is_ok());
                }
                if has_stopped {
                    self.resume(seat, 0);
                }
            }
        }
        self.resume(parent_seat, 0);
    }

    /// A thread that calls `exec` takes over the id of its process.
    fn follow_exec(&mut self, tid: Tid) {
        let Some(seat) = ptrace::other_tid(tid).and_then(|former| self.tracees.find(former)) else { return };
        if let Some(leader) = self.tracees.find(tid).filter(|&leader| leader != seat) {
            self.tracees.free(leader);
        }
        self.tracees[seat].tid = tid;
        self.tracees[seat].forget_program();
    }

    fn resume(&mut self, seat: usize, signal: i32) {
        let tracee = &self.tracees[seat];
        if tracee.sessions != Sessions::NONE || tracee.result.is_some() {
            ptrace::resume(tracee.tid, signal);
        } else if ptrace::detach(tracee.tid, signal) {
            self.tracees.free(seat);
        }
    }

    fn resume_after(&mut self, seat: usize, delay_ns: u64) {
        if delay_ns == 0 {
            return self.resume(seat, 0);
        }
        self.tracees[seat].held_until_ns = Some(clock::monotonic().saturating_add(delay_ns));
        self.release_due();
    }

    fn release_due(&mut self) {
        let now = clock::monotonic();
        for seat in 0..self.tracees.all().len() {
            if self.tracees[seat].held_until_ns.take_if(|until| *until <= now).is_some() {
                self.resume(seat, 0);
            }
        }
        self.next_release_ns = self.tracees.all().iter().filter_map(|tracee| tracee.held_until_ns).min();
        helper_process::set_alarm(self.next_release_ns.map(|due| due - now));
    }
}

/// Puts a thread of the program in a session, and returns its seat.
fn join(tracees: &mut Tracees, (id, session): (usize, &mut Session), program: Tid, tid: Tid) -> Result<usize, i32> {
    let seat = match tracees.find(tid) {
        Some(seat) => seat,
        None => {
            let seat = tracees.seat(Tracee::new(program, tid, true)).map_err(|_| libc::ENOMEM)?;
            ptrace::attach(tid).inspect_err(|_| tracees.free(seat))?;
            own_work::ask_threads_to_tell_again();
            seat
        }
    };
    if !tracees[seat].sessions.contains(id) {
        session.admit(seat, 0).map_err(|_| libc::ENOMEM)?;
        tracees[seat].sessions.set(id, true);
    }
    Ok(seat)
}
