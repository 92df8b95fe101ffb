//! A set of stretches of time, which tells quickly how much of another stretch it covers.

use std::ops::Range;

#[derive(Default)]
pub struct Intervals {
    /// In order and apart, each with the length of those before it.
    parts: Vec<(Range<u64>, u64)>,
}

impl FromIterator<Range<u64>> for Intervals {
    fn from_iter<T: IntoIterator<Item = Range<u64>>>(ranges: T) -> Self {
        let mut ranges: Vec<_> = ranges.into_iter().filter(|range| !range.is_empty()).collect();
        crate::task::claim(3 * size_of_val(ranges.as_slice()));
        ranges.sort_unstable_by_key(|range| range.start);
        let mut parts: Vec<(Range<u64>, u64)> = Vec::new();
        for range in ranges {
            match parts.last_mut() {
                Some((last, _)) if range.start <= last.end => last.end = last.end.max(range.end),
                Some(&mut (Range { start, end }, before)) => parts.push((range, before + (end - start))),
                None => parts.push((range, 0)),
            }
        }
        Self { parts }
    }
}

impl Intervals {
    fn last_from(&self, time: u64) -> Option<&(Range<u64>, u64)> {
        self.parts[..self.parts.partition_point(|(part, _)| part.start <= time)].last()
    }

    fn length_until(&self, time: u64) -> u64 {
        self.last_from(time).map_or(0, |(part, before)| before + (time.min(part.end) - part.start))
    }

    pub fn overlap(&self, range: &Range<u64>) -> u64 {
        self.length_until(range.end).saturating_sub(self.length_until(range.start))
    }

    pub fn contains(&self, time: u64) -> bool {
        self.last_from(time).is_some_and(|(part, _)| time <= part.end)
    }

    pub fn parts(&self) -> impl Iterator<Item = &Range<u64>> {
        self.parts.iter().map(|(part, _)| part)
    }

    pub fn length(&self) -> u64 {
        self.length_until(u64::MAX)
    }

    /// From the first start to the last end.
    pub fn extent(&self) -> Option<Range<u64>> {
        Some(self.parts.first()?.0.start..self.parts.last()?.0.end)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn overlaps_are_those_of_counting_each_instant() {
        let mut random = fastrand::Rng::with_seed(3);
        let mut range = || Some(random.u64(..90)).map(|start| start..start + random.u64(..10)).unwrap();
        for _ in 0..300 {
            let (ranges, asked): (Vec<_>, _) = ((0..8).map(|_| range()).collect(), range());
            let counted = asked.clone().filter(|time| ranges.iter().any(|range| range.contains(time))).count();
            assert_eq!(Intervals::from_iter(ranges).overlap(&asked), counted as u64);
        }
    }
}
