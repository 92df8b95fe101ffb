//! Puts the records of many rings in time order.
//!
//! A sample can only be read with the mappings that were made before it, perhaps on another CPU. Whatever led to a
//! record was in its ring before that record got its time. So once all rings have been emptied, each record from before
//! the emptying began has its causes at hand. Later ones wait for the next round.

use super::record::Record;

#[derive(Default)]
pub(super) struct TimeOrder {
    held: Vec<Record>,
    /// Of the earlier rounds. In a time namespace our clock is not perf's, and this keeps records moving.
    latest_ns: u64,
}

impl TimeOrder {
    /// The records that are safe to read, and the time up to which they go.
    pub fn release(&mut self, mut records: Vec<Record>, began_ns: u64) -> (Vec<Record>, u64) {
        let horizon_ns = began_ns.max(self.latest_ns);
        records.splice(0..0, self.held.drain(..));
        records.sort_by_key(|record| record.time_ns);
        self.latest_ns = self.latest_ns.max(records.last().map_or(0, |record| record.time_ns));
        self.held = records.split_off(records.partition_point(|record| record.time_ns <= horizon_ns));
        (records, horizon_ns)
    }
}

#[cfg(test)]
mod tests {
    use super::super::record::What;
    use super::*;

    fn round(order: &mut TimeOrder, times: &[u64], began_ns: u64) -> Vec<u64> {
        let records = times.iter().map(|&time_ns| Record { time_ns, pid: 1, tid: 1, what: What::Exited });
        order.release(records.collect(), began_ns).0.iter().map(|record| record.time_ns).collect()
    }

    #[test]
    fn a_record_written_during_a_round_waits_for_the_rings_that_were_read_before_it() {
        let mut order = TimeOrder::default();
        assert_eq!(round(&mut order, &[3, 8, 1, 14], 10), [1, 3, 8]);
        assert_eq!(round(&mut order, &[12, 19], 20), [12, 14, 19]);
    }

    #[test]
    fn records_come_a_round_late_if_our_clock_is_behind() {
        let mut order = TimeOrder::default();
        assert_eq!(round(&mut order, &[1005, 1001], 10), [0; 0]);
        assert_eq!(round(&mut order, &[1003, 1015], 20), [1001, 1003, 1005]);
    }
}
