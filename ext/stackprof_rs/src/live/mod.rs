//! Answers `ps`, `dump`, `top` and `attach` on a Unix socket, from a native thread that never takes the GVL.
//!
//! A client sends one line of JSON, and gets messages that each start with a line of their kind and length. A dump is
//! answered here. A recording needs Ruby, so its client is left as an order, and a signal makes a trap handler fetch it.
//! No Ruby thread waits for that, since one would turn off Ruby's deadlock error.

mod client;
mod dump;
mod server;

use std::os::fd::RawFd;
use std::path::PathBuf;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, PoisonError};
use std::thread::JoinHandle;
use std::time::Duration;

use serde_json::Value;
use server::Server;

use crate::platform::{self, Doorbell, local_socket, readiness};
use crate::sampler::{self, callbacks};

/// The listening thread wakes this often to see that its socket is still in order.
const LONGEST_WAIT: Duration = Duration::from_secs(1);
/// A pause after each round, so that an endless stream of clients cannot keep the thread on a CPU.
const REST: Duration = Duration::from_millis(2);

struct Listening {
    server: Option<(Server, JoinHandle<()>)>,
    doorbell: Option<Doorbell>,
    /// `sampler::fork_count` in the process that the server and its thread belong to.
    forks: u64,
}

static LISTENING: Mutex<Listening> = Mutex::new(Listening { server: None, doorbell: None, forks: 0 });

fn locked<T>(work: impl FnOnce(&mut Listening) -> T) -> T {
    sampler::holding_off_forks(|| work(&mut LISTENING.lock().unwrap_or_else(PoisonError::into_inner)))
}

fn with_server<T>(work: impl FnOnce(&mut Server, Option<Doorbell>) -> T) -> Option<T> {
    locked(|listening| Some(work(&mut listening.server.as_mut()?.0, listening.doorbell)))
}

impl Listening {
    fn start(&mut self, bases: Vec<PathBuf>) -> Vec<String> {
        let (server, mut troubles) = Server::open(bases);
        match server.map(|server| platform::spawn_unsignalled(platform::OWN_THREAD_NAME, run).map(|it| (server, it))) {
            Some(Err(error)) => troubles.push(format!("cannot start a thread: {error}")),
            started => (self.server, self.forks) = (started.and_then(Result::ok), sampler::fork_count()),
        }
        troubles
    }

    /// In a forked child, closes its copies of the parent's descriptors, and gives the folders to try.
    fn drop_inherited(&mut self) -> Option<Vec<PathBuf>> {
        let (server, thread) = self.server.take_if(|_| self.forks != sampler::fork_count())?;
        std::mem::forget(thread);
        Some(server.into_bases())
    }
}

/// Says why each folder that was tried would not do. A roster must be running.
pub fn start(bases: Vec<PathBuf>) -> Vec<String> {
    callbacks::AT_EXIT.get_or_init(|| stop);
    callbacks::AT_SAFE_POINT.get_or_init(|| follow_fork);
    locked(|listening| {
        listening.drop_inherited();
        if listening.server.is_some() { Vec::new() } else { listening.start(bases) }
    })
}

fn follow_fork() {
    static FOLLOWED: AtomicU64 = AtomicU64::new(0);
    if FOLLOWED.swap(sampler::fork_count(), Relaxed) != sampler::fork_count() {
        locked(|listening| listening.drop_inherited().map(|bases| listening.start(bases)));
    }
}

pub fn stop() {
    let stopped = locked(|listening| {
        listening.drop_inherited();
        listening.server.take().map(|(_closed, thread)| thread)
    });
    if let Some(thread) = stopped {
        drop(thread.join());
    }
}

pub fn socket_path() -> Option<PathBuf> {
    follow_fork();
    with_server(|server, _| server.path())?
}

/// Ruby has just trapped this signal for us.
pub fn set_doorbell(signal: i32) {
    locked(|listening| listening.doorbell = Doorbell::new(signal));
}

/// The program is about to trap this signal.
pub fn give_up_signal(signal: i32) {
    if callbacks::AT_EXIT.get().is_some() {
        locked(|listening| listening.doorbell.take_if(|doorbell| doorbell.signal() == signal));
    }
}

pub fn take_order() -> Option<(RawFd, Value)> {
    follow_fork();
    with_server(|server, _| server.take_order())?
}

fn run() {
    crate::vm::walk::prepare_thread();
    if let Some(folder) = with_server(|server, _| server.path()).flatten().as_deref().and_then(|path| path.parent()) {
        local_socket::sweep(folder);
    }
    while let Some(interests) = with_server(|server, _| server.interests()) {
        let was_ready = readiness::wait(&interests, LONGEST_WAIT);
        let Some(questions) = with_server(Server::exchange) else { return };
        for (client, question) in questions {
            let answer = dump::answer(question);
            with_server(|server, _| server.answer(client, &answer));
        }
        if was_ready {
            std::thread::sleep(REST);
        }
    }
}
