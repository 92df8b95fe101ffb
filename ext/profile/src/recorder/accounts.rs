//! The threads of one recording, and what the OS clocks say that each used.

use crate::model::{Profile, Thread, ThreadId};

/// Past this many ended threads, short ones share a row: a program may start millions.
const OWN_ROWS_FOR_ENDED_THREADS: usize = 256;
const SHORT_THREAD_NS: u64 = 1_000_000_000;
const SHARED_ROW_NAME: &str = "(short threads)";

#[derive(Clone, Debug, Default)]
pub struct ThreadUsage {
    pub thread: Thread,
    pub cpu_ns: u64,
    pub wall_ns: u64,
    /// Runnable without a CPU. Needed only where waits are not measured.
    pub preempted_ns: u64,
    /// Time blocked, and time waiting for the GVL, where the source has kept count of every wait.
    pub counted_waits_ns: Option<[u64; 2]>,
    pub ended: bool,
}

impl ThreadUsage {
    pub fn absorb(&mut self, other: &Self) {
        self.cpu_ns += other.cpu_ns;
        self.wall_ns += other.wall_ns;
        self.preempted_ns += other.preempted_ns;
        if let Some([blocked, gvl]) = other.counted_waits_ns {
            let sums = self.counted_waits_ns.unwrap_or_default();
            self.counted_waits_ns = Some([sums[0] + blocked, sums[1] + gvl]);
        }
    }

    pub(super) fn deduct(&mut self, part: &Self) {
        self.cpu_ns = self.cpu_ns.saturating_sub(part.cpu_ns);
        self.wall_ns = self.wall_ns.saturating_sub(part.wall_ns).max(self.cpu_ns.min(self.wall_ns));
        self.preempted_ns = self.preempted_ns.saturating_sub(part.preempted_ns);
        if let Some((waits, part)) = self.counted_waits_ns.as_mut().zip(part.counted_waits_ns) {
            *waits = [waits[0].saturating_sub(part[0]), waits[1].saturating_sub(part[1])];
        }
    }
}

#[derive(Clone, Debug, Default)]
struct Account {
    usage: ThreadUsage,
    in_shared_row: bool,
    last_sample: Option<usize>,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Accounts {
    rows: Vec<Account>,
    shared: Option<ThreadId>,
    ended: usize,
}

impl Accounts {
    pub fn open(&mut self) -> ThreadId {
        self.rows.push(Account::default());
        self.rows.len() as ThreadId - 1
    }

    pub fn shared_row(&mut self) -> ThreadId {
        let row = self.shared.unwrap_or_else(|| self.open());
        self.rows[row as usize].usage.thread.name.get_or_insert_with(|| SHARED_ROW_NAME.into());
        *self.shared.insert(row)
    }

    pub fn close(&mut self, row: Option<ThreadId>, usage: ThreadUsage, has_room: bool) -> ThreadId {
        self.ended += usize::from(usage.ended);
        let one_of_many = usage.ended && usage.wall_ns < SHORT_THREAD_NS && self.ended > OWN_ROWS_FOR_ENDED_THREADS;
        let lacks_a_row = if row.is_some() { row == self.shared } else { !has_room };
        if one_of_many || lacks_a_row {
            let shared = self.shared_row();
            self.rows[shared as usize].usage.absorb(&usage);
            if let Some(own) = row.filter(|&own| own != shared) {
                self.rows[own as usize].in_shared_row = true;
            }
            shared
        } else {
            let row = row.unwrap_or_else(|| self.open());
            self.rows[row as usize].usage.absorb(&usage);
            self.rows[row as usize].usage.thread = usage.thread;
            row
        }
    }

    pub fn last_sample(&self, row: ThreadId) -> Option<usize> {
        self.rows[row as usize].last_sample
    }

    pub fn set_last_sample(&mut self, row: ThreadId, index: usize) {
        self.rows[row as usize].last_sample = Some(index);
    }

    pub fn heap_bytes(&self) -> usize {
        size_of_val(self.rows.as_slice())
    }

    /// Fills `profile.threads`, points samples, spans and `other_rows` at them, and returns each one's usage.
    pub fn merge_into<'a>(
        self,
        profile: &'a mut Profile,
        other_rows: impl Iterator<Item = &'a mut ThreadId>,
    ) -> Vec<ThreadUsage> {
        let mut usages = Vec::new();
        let own: Vec<Option<ThreadId>> = (self.rows.into_iter())
            .map(|account| {
                (!account.in_shared_row).then(|| {
                    usages.push(account.usage);
                    usages.len() as ThreadId - 1
                })
            })
            .collect();
        let shared = self.shared.and_then(|row| own[row as usize]).unwrap_or(0);
        let rows = profile.samples.keys_mut().iter_mut().map(|key| &mut key.thread);
        for row in rows.chain(profile.spans.iter_mut().map(|span| &mut span.thread)).chain(other_rows) {
            *row = own[*row as usize].unwrap_or(shared);
        }
        profile.threads = usages.iter().map(|usage| usage.thread.clone()).collect();
        usages
    }
}
