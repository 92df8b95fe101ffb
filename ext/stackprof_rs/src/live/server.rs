//! The socket and its clients, of which none can hold up another.

use std::collections::BTreeMap;
use std::os::fd::{AsRawFd, RawFd};
use std::path::PathBuf;

use serde_json::Value;

use super::client::{Client, Progress};
use super::dump::Question;
use crate::platform::Doorbell;
use crate::platform::local_socket::LocalSocket;
use crate::platform::readiness::Interest;

/// Each takes one of the host's descriptors. A newcomer pushes out the oldest, a silent one if there is any.
const MOST_CLIENTS: usize = 8;

pub struct Server {
    /// The folders to try, in turn.
    bases: Vec<PathBuf>,
    /// `None` while it cannot be opened again.
    socket: Option<LocalSocket>,
    clients: BTreeMap<u64, Client>,
    clients_ever: u64,
}

impl Server {
    /// With why each folder that was tried would not do.
    pub fn open(bases: Vec<PathBuf>) -> (Option<Self>, Vec<String>) {
        let mut server = Self { bases, socket: None, clients: BTreeMap::new(), clients_ever: 0 };
        let troubles = server.open_socket();
        (server.socket.is_some().then_some(server), troubles)
    }

    fn open_socket(&mut self) -> Vec<String> {
        let mut troubles = Vec::new();
        self.socket = None;
        self.socket = self.bases.iter().find_map(|base| {
            LocalSocket::open(base).map_err(|error| troubles.push(format!("{}: {error}", base.display()))).ok()
        });
        troubles
    }

    pub fn into_bases(self) -> Vec<PathBuf> {
        self.bases
    }

    pub fn path(&self) -> Option<PathBuf> {
        self.socket.as_ref().map(|socket| socket.path().into())
    }

    pub fn interests(&self) -> Vec<Interest> {
        let listener = self.socket.as_ref().and_then(|socket| socket.get()).map(|it| Interest::Reading(it.as_raw_fd()));
        self.clients.values().filter_map(Client::interest).chain(listener).collect()
    }

    /// Does all that can be done without waiting, and gives the questions that have come.
    pub fn exchange(&mut self, doorbell: Option<Doorbell>) -> Vec<(u64, Question)> {
        if !self.socket.as_ref().is_some_and(LocalSocket::is_in_order) {
            self.open_socket();
        }
        if let Some(stream) = self.socket.as_ref().and_then(LocalSocket::accept) {
            let leaving = self.clients.iter().min_by_key(|(_, client)| !client.is_asking()).map(|(&id, _)| id);
            if let Some(id) = leaving.filter(|_| self.clients.len() >= MOST_CLIENTS) {
                self.clients.remove(&id);
            }
            self.clients_ever += 1;
            self.clients.insert(self.clients_ever, Client::new(stream));
        }
        let mut questions = Vec::new();
        self.clients.retain(|&id, client| {
            let progress = client.advance(doorbell);
            if let Progress::Asks(question) = progress {
                questions.push((id, question));
            }
            !matches!(progress, Progress::Done)
        });
        questions
    }

    pub fn answer(&mut self, id: u64, answer: &str) {
        if let Some(client) = self.clients.get_mut(&id) {
            client.send("dump", answer);
        }
    }

    pub fn take_order(&mut self) -> Option<(RawFd, Value)> {
        let id = self.clients.iter().find(|(_, client)| client.is_ordering()).map(|(&id, _)| id)?;
        self.clients.remove(&id)?.into_order()
    }
}
