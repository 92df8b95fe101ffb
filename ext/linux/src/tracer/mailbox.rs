//! Requests to the helper, one at a time. Whatever was allocated goes back in the reply, for the asker to free.
//!
//! The state says whose turn it is, so neither side ever waits for a lock.

use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex};

use super::session::Session;
use super::{Log, Refusal};
use crate::Tid;
use crate::sys::helper_process::{Absence, Life};
use crate::sys::own_work::Flag;
use crate::sys::{OutOfMemory, clock};

const IDLE: u8 = 0;
const POSTED: u8 = 1;
const TAKEN: u8 = 2;
const ANSWERED: u8 = 3;
const RING_AGAIN_NS: u64 = 500_000;

pub enum Request {
    Begin { session: Box<Session>, caller: Tid, flag: Flag },
    Copy(usize),
    End(usize),
    Quit,
}

pub enum Reply {
    Begun(usize),
    Refused { errno: i32, _session: Box<Session> },
    Copied(Result<Log, OutOfMemory>),
    Ended(Box<Session>),
    Nothing,
}

#[derive(Default)]
pub struct Mailbox {
    life: Arc<Life>,
    state: AtomicU8,
    request: Mutex<Option<Request>>,
    reply: Mutex<Option<Reply>>,
}

fn swap<T>(slot: &Mutex<Option<T>>, new: Option<T>) -> Option<T> {
    std::mem::replace(&mut *slot.try_lock().ok()?, new)
}

impl Mailbox {
    pub fn life(&self) -> Arc<Life> {
        Arc::clone(&self.life)
    }

    pub fn is_abandoned(&self) -> bool {
        self.life.absence().is_some()
    }

    pub fn ask(&self, request: Request, timeout_ns: Option<u64>) -> Result<Reply, Refusal> {
        let deadline = timeout_ns.map_or(u64::MAX, |timeout| clock::monotonic().saturating_add(timeout));
        swap(&self.request, Some(request));
        self.state.store(POSTED, SeqCst);
        loop {
            let (ticket, absence) = (self.life.news.ticket(), self.life.absence());
            if self.change(ANSWERED, IDLE) {
                return swap(&self.reply, None).ok_or(Refusal::HelperKilled);
            }
            match absence {
                Some(Absence::NotStarted(cause)) => return Err(Refusal::NoHelper(cause)),
                Some(Absence::Ended) => return Err(Refusal::HelperKilled),
                None if clock::monotonic() > deadline && self.change(POSTED, IDLE) => {
                    swap(&self.request, None);
                    return Err(Refusal::TimedOut);
                }
                None => self.life.ring(),
            }
            self.life.news.sleep(ticket, RING_AGAIN_NS);
        }
    }

    /// In the helper, which must then `answer`.
    pub fn take(&self) -> Option<Request> {
        (self.state.load(SeqCst) == POSTED && self.change(POSTED, TAKEN)).then(|| swap(&self.request, None))?
    }

    pub fn answer(&self, reply: Reply) {
        swap(&self.reply, Some(reply));
        self.state.store(ANSWERED, SeqCst);
        self.life.news.wake();
    }

    /// In the helper: sleeps until the doorbell rings.
    pub fn nap(&self, longest_ns: u64) {
        self.life.news.sleep(self.life.news.ticket(), longest_ns);
    }

    fn change(&self, from: u8, to: u8) -> bool {
        self.state.compare_exchange(from, to, SeqCst, SeqCst).is_ok()
    }
}
