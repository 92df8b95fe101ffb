//! The threads that one recording counts, and what their clocks say that each has used.

use foldhash::HashMap;
use stackprof_profile::model::{Thread, ThreadId};
use stackprof_profile::recorder::{Recorder, ThreadUsage};

use super::thinners::Thinners;
use crate::platform::Tid;
use crate::sampler::threads::{Clocks, SampledThread};

#[derive(Clone, Default)]
pub struct Member {
    row: Option<ThreadId>,
    /// The clocks when the recording began to count them. `None` while it is stopped.
    since: Option<Clocks>,
    thinners: Thinners,
}

impl Member {
    pub fn row(&mut self, recorder: &mut Recorder) -> ThreadId {
        *self.row.get_or_insert_with(|| recorder.open_thread())
    }

    pub fn thinners(&mut self) -> &mut Thinners {
        &mut self.thinners
    }
}

#[derive(Clone, Default)]
pub struct Members(HashMap<Tid, Member>);

impl Members {
    pub fn contains(&self, tid: Tid) -> bool {
        self.0.contains_key(&tid)
    }

    pub fn join(&mut self, tid: Tid, clocks: Clocks) {
        let member = self.0.entry(tid).or_default();
        (member.since, member.thinners) = (Some(clocks), Thinners::new(clocks.wall_ns));
    }

    pub fn remove(&mut self, tid: Tid) {
        self.0.remove(&tid);
    }

    /// The member and when its count began, if that was before `time_ns`.
    pub fn counted(&mut self, tid: Tid, time_ns: u64) -> Option<(&mut Member, u64)> {
        let member = self.0.get_mut(&tid)?;
        let since = member.since?.wall_ns;
        (since < time_ns).then_some((member, since))
    }

    /// Ends the thread's count, and returns its CPU time.
    pub fn bill(&mut self, recorder: &mut Recorder, thread: &SampledThread, clocks: Clocks) -> u64 {
        let Some(member) = self.0.get_mut(&thread.tid()) else { return 0 };
        let Some(since) = member.since.take() else { return 0 };
        let cpu_ns = clocks.cpu_ns.saturating_sub(since.cpu_ns);
        let usage = ThreadUsage {
            thread: Thread { tid: Some(thread.tid() as u32), name: thread.name().map(String::from) },
            cpu_ns,
            // The two clocks are not read at the same instant.
            wall_ns: clocks.wall_ns.saturating_sub(since.wall_ns).max(cpu_ns),
            preempted_ns: clocks.preempted_ns.saturating_sub(since.preempted_ns),
            counted_waits_ns: None,
            ended: thread.slot().has_ended(),
        };
        member.row = Some(recorder.close_thread(member.row, usage));
        cpu_ns
    }
}
