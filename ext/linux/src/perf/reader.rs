//! The thread that empties the rings. It does nothing slow, so that reading a large binary elsewhere loses no sample.

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::Duration;

use super::order::TimeOrder;
use super::record::{Record, What};
use super::rings::Rings;
use super::within::Probes;
use crate::sys::{clock, perf_control, process};

const PAUSE: Duration = Duration::from_millis(20);
/// A call must last about this long for its return to be caught, the first time from each place.
const PAUSE_WITH_PROBES: Duration = Duration::from_millis(1);
/// Past this the rings are left to overflow, which the kernel counts.
const MOST_QUEUED_BYTES: usize = 256 << 20;

pub(super) struct Batch {
    /// In time order.
    pub records: Vec<Record>,
    /// Everything up to this time is in this batch or an earlier one.
    pub until_ns: u64,
    bytes: usize,
}

#[derive(Default)]
struct Shared {
    should_stop: AtomicBool,
    queued_bytes: AtomicUsize,
}

pub(super) struct Reader {
    batches: Receiver<Batch>,
    shared: Arc<Shared>,
}

impl Reader {
    pub fn start(rings: Rings, has_period: bool, probes: Option<Probes>) -> io::Result<Self> {
        let ((sender, batches), shared) = (mpsc::channel(), Arc::<Shared>::default());
        let theirs = Arc::clone(&shared);
        process::spawn_unsignalled(process::OWN_THREAD_NAME, move || read(rings, has_period, probes, sender, &theirs))?;
        Ok(Self { batches, shared })
    }

    pub fn next(&self, timeout: Duration) -> Result<Batch, RecvTimeoutError> {
        self.batches.recv_timeout(timeout).inspect(|batch| _ = self.shared.queued_bytes.fetch_sub(batch.bytes, Relaxed))
    }

    /// What is still queued or in the rings.
    pub fn stop(&self) -> impl Iterator<Item = Batch> {
        self.shared.should_stop.store(true, Release);
        self.batches.iter()
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        self.shared.should_stop.store(true, Release);
    }
}

fn bytes_of(record: &Record) -> usize {
    size_of::<Record>() + if let What::Sample(sample) = &record.what { sample.stack.len() } else { 0 }
}

fn read(mut rings: Rings, has_period: bool, mut probes: Option<Probes>, batches: Sender<Batch>, shared: &Shared) {
    let pause = probes.as_ref().map_or(PAUSE, |_| PAUSE_WITH_PROBES);
    probes.iter().for_each(|_| perf_control::hurry());
    let (mut order, mut sent_ns) = (TimeOrder::default(), 0);
    loop {
        rings.wait(pause);
        let is_last = shared.should_stop.load(Acquire);
        if !is_last && shared.queued_bytes.load(Relaxed) > MOST_QUEUED_BYTES {
            std::thread::sleep(pause);
            continue;
        }
        let began_ns = clock::monotonic();
        let mut records = rings.drain(has_period);
        probes.iter_mut().for_each(|probes| probes.follow(&mut records));
        let (records, until_ns) = order.release(records, if is_last { u64::MAX } else { began_ns });
        if records.is_empty() && !is_last && began_ns < sent_ns + PAUSE.as_nanos() as u64 {
            continue;
        }
        let bytes = records.iter().map(bytes_of).sum();
        shared.queued_bytes.fetch_add(bytes, Relaxed);
        sent_ns = began_ns;
        if batches.send(Batch { records, until_ns, bytes }).is_err() || is_last {
            return;
        }
    }
}
