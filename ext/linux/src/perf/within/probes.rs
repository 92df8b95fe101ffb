//! The reader's side of the probes: it empties the probed threads' rings, and tells the placer what has changed.

use std::sync::mpsc::Sender;

use super::super::record::{Record, What};
use super::super::{Failure, Settings};
use super::Within;
use super::placer::{Job, Placed, Placer};
use super::probed_thread::ProbedThreads;

pub struct Probes {
    threads: ProbedThreads,
    placer: Sender<Job>,
}

impl Probes {
    /// Returns once the target's present threads have their uprobes.
    pub fn start(within: &Within, settings: &Settings) -> Result<(Self, Placed), Failure> {
        if !settings.event.is_clock() {
            return Err(Failure::Usage(format!("--within shows time, so it cannot sample {}", settings.event.name())));
        }
        let threads = ProbedThreads::default();
        let (placer, placed) = Placer::start(within, &settings.target, threads.clone())?;
        Ok((Self { threads, placer }, placed))
    }

    /// Acts on the CPUs' records, and adds those of the probes.
    pub fn follow(&mut self, records: &mut Vec<Record>) {
        let (mut threads, of_the_cpus) = (self.threads.lock(), records.len());
        threads.iter_mut().for_each(|(&tid, thread)| thread.drain(tid, records));
        for &Record { pid, tid, ref what, .. } in &records[..of_the_cpus] {
            match what {
                What::Forked { .. } => _ = self.placer.send(Job::Look(pid)),
                What::Mapped(mapped) if mapped.is_file() => _ = self.placer.send(Job::Look(pid)),
                What::Exited => _ = self.placer.send(Job::Forget(tid)),
                What::Named { is_exec: true, .. } => {
                    threads.entry(tid).and_modify(|thread| thread.forget_calls());
                }
                _ => {}
            }
        }
    }
}
