//! Parts of threads' time that have clocks of their own: an endpoint's requests, or the first phase of a call.
//!
//! A part's samples are scaled to its clocks, and each thread's other samples to what is left of the thread's. So a
//! timer that favours long requests cannot move time from one endpoint to another.

use std::collections::BTreeMap;

use super::ThreadUsage;
use crate::OrderedMap;
use crate::model::{LabelSet, Profile, Requests, ThreadId};

pub const ENDPOINT_LABEL: &str = "endpoint";

/// Until the profile is finished, a sample's thread from here on stands for a thread and a part.
const FIRST_MEMBER: ThreadId = 1 << 31;

#[derive(Clone, Debug, Default)]
struct Part {
    usage: ThreadUsage,
    requests: Requests,
    /// A thread that worked for it, which is given the time that no sample explains.
    thread: Option<ThreadId>,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Parts {
    /// By endpoint. The part without one is the first phase.
    parts: OrderedMap<Option<String>, Part>,
    /// By thread and part: what that thread used for that part.
    members: OrderedMap<(ThreadId, usize), ThreadUsage>,
}

/// What samples are scaled to: a part, or the rest of a thread.
pub(super) struct Account {
    pub usage: ThreadUsage,
    pub thread: ThreadId,
    pub labels: LabelSet,
}

impl Parts {
    fn member(&mut self, thread: ThreadId, endpoint: Option<&str>) -> (usize, usize) {
        let part = self.parts.entry(endpoint.map(String::from));
        let index = part.index();
        part.or_default().thread.get_or_insert(thread);
        let member = self.members.entry((thread, index));
        let member_index = member.index();
        member.or_default();
        (index, member_index)
    }

    /// What to put in place of `thread` in the samples of that part.
    pub fn row(&mut self, thread: ThreadId, endpoint: Option<&str>) -> ThreadId {
        FIRST_MEMBER + self.member(thread, endpoint).1 as ThreadId
    }

    pub fn bill(&mut self, thread: ThreadId, endpoint: Option<&str>, usage: &ThreadUsage, ended: Option<[u64; 2]>) {
        let (part, member) = self.member(thread, endpoint);
        ended.into_iter().for_each(|times_ns| self.parts[part].requests.count_one(times_ns));
        self.parts[part].usage.absorb(usage);
        self.members[member].absorb(usage);
    }

    pub fn requests(&self) -> BTreeMap<String, Requests> {
        let counted = self.parts.iter().filter(|(_, part)| part.requests.count > 0);
        counted.filter_map(|(endpoint, part)| Some((endpoint.clone()?, part.requests.clone()))).collect()
    }

    pub fn heap_bytes(&self) -> usize {
        self.parts.len() * 2 * size_of::<Part>() + self.members.len() * 2 * size_of::<ThreadUsage>()
    }

    /// Gives samples their threads back. Returns the accounts, and the index of each sample's.
    pub fn resolve(self, profile: &mut Profile, threads: super::Accounts) -> (Vec<Account>, Vec<u32>) {
        let Self { mut parts, members } = self;
        let part_of_sample = profile.samples.keys_mut().iter_mut().map(|key| {
            let (&(thread, part), _) = members.get_index(key.thread.checked_sub(FIRST_MEMBER)? as usize)?;
            key.thread = thread;
            Some(part as u32)
        });
        let part_of_sample: Vec<Option<u32>> = part_of_sample.collect();
        let mut member_threads: Vec<ThreadId> = members.keys().map(|&(thread, _)| thread).collect();
        let rows = member_threads.iter_mut().chain(parts.values_mut().filter_map(|part| part.thread.as_mut()));
        let mut usages = threads.merge_into(profile, rows);
        for (thread, used) in member_threads.into_iter().zip(members.values()) {
            usages[thread as usize].deduct(used);
        }

        let first_part = usages.len() as u32;
        let own = |(usage, thread)| Account { usage, thread, labels: LabelSet::new() };
        let mut accounts: Vec<Account> = usages.into_iter().zip(0..).map(own).collect();
        accounts.extend(parts.into_iter().map(|(endpoint, part)| Account {
            usage: part.usage,
            thread: part.thread.unwrap_or(0),
            labels: endpoint.map(|name| (ENDPOINT_LABEL.into(), name)).into_iter().collect(),
        }));
        let samples = profile.samples.iter().zip(part_of_sample);
        (accounts, samples.map(|(sample, part)| part.map_or(sample.key.thread, |part| first_part + part)).collect())
    }
}
