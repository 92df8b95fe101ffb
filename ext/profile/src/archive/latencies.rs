//! How long an endpoint's requests took, in buckets that add up over windows and workers.
//!
//! Each power of two has 64 buckets, so a bucket's middle is within 0.8% of any time in it. hdrhistogram and
//! sketches-ddsketch keep their empty buckets too, which comes to kilobytes for each of 1,000 endpoints in each window,
//! and their encodings would become part of our file format.

const SPLITS_LOG: u32 = 6;
const LAST_BUCKET: u16 = bucket_of(u64::MAX);

const fn bucket_of(ns: u64) -> u16 {
    let shift = (u64::BITS - ns.leading_zeros()).saturating_sub(SPLITS_LOG + 1);
    (((shift as u64) << SPLITS_LOG) + (ns >> shift)) as u16
}

fn middle_of(bucket: u16) -> u64 {
    let shift = u32::from(bucket >> SPLITS_LOG).saturating_sub(1);
    let lowest = (u64::from(bucket) - (u64::from(shift) << SPLITS_LOG)) << shift;
    lowest + (1 << shift) / 2
}

/// Each bucket that is not empty, with its count, in order.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Latencies(Vec<(u16, u32)>);

impl Latencies {
    pub fn record(&mut self, ns: u64) {
        self.add_to(bucket_of(ns), 1);
    }

    fn add_to(&mut self, bucket: u16, count: u32) {
        match self.0.binary_search_by_key(&bucket, |&(own, _)| own) {
            Ok(index) => self.0[index].1 = self.0[index].1.saturating_add(count),
            Err(index) => self.0.insert(index, (bucket, count)),
        }
    }

    pub fn add(&mut self, more: &Self) {
        more.0.iter().for_each(|&(bucket, count)| self.add_to(bucket, count));
    }

    pub fn count(&self) -> u64 {
        self.0.iter().map(|&(_, count)| u64::from(count)).sum()
    }

    /// The shortest time that at least this many in a hundred did not exceed.
    pub fn percentile_ns(&self, percent: u64) -> Option<u64> {
        let (rank, mut seen) = ((self.count() * percent).div_ceil(100), 0);
        let reached = self.0.iter().find(|&&(_, count)| {
            seen += u64::from(count);
            seen >= rank
        });
        reached.map(|&(bucket, _)| middle_of(bucket))
    }

    /// In turn: a bucket's number less that of the one before, and its count.
    pub fn to_steps(&self) -> Vec<u32> {
        let mut last = 0;
        let step = |&(bucket, count): &(u16, u32)| [u32::from(bucket - std::mem::replace(&mut last, bucket)), count];
        self.0.iter().flat_map(step).collect()
    }

    pub fn from_steps(mut steps: impl Iterator<Item = Option<u64>>) -> Option<Self> {
        let (mut latencies, mut bucket) = (Self::default(), 0u16);
        while let Some(step) = steps.next() {
            bucket = bucket.checked_add(step?.try_into().ok()?).filter(|&it| it <= LAST_BUCKET)?;
            latencies.add_to(bucket, steps.next()??.try_into().ok()?);
        }
        Some(latencies)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn percentiles_of_stored_parts_are_within_one_percent_of_the_sorted_times() {
        let mut random = fastrand::Rng::with_seed(1);
        for count in [1usize, 2, 19, 20, 101, 5000] {
            let mut times: Vec<u64> = (0..count).map(|_| random.u64(..) >> random.u32(..64)).collect();
            let mut all = Latencies::default();
            for window in times.chunks(7) {
                let mut part = Latencies::default();
                window.iter().for_each(|&ns| part.record(ns));
                all.add(&Latencies::from_steps(part.to_steps().into_iter().map(|it| Some(it.into()))).unwrap());
            }
            times.sort_unstable();
            for percent in [50, 95, 99, 100] {
                let exact = times[(count * percent).div_ceil(100) - 1];
                assert!(all.percentile_ns(percent as u64).unwrap().abs_diff(exact) <= exact / 125, "{count} {percent}");
            }
        }
        assert_eq!(Latencies::default().percentile_ns(50), None);
    }

    #[test]
    fn damaged_steps_are_refused() {
        for steps in [&[Some(5)][..], &[Some(5), None], &[Some(60_000), Some(1)], &[Some(1), Some(u64::MAX)]] {
            assert_eq!(Latencies::from_steps(steps.iter().copied()), None);
        }
    }
}
