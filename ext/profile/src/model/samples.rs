//! Samples, stored by column so that each costs no allocation of its own.

use std::num::NonZeroU64;

use super::{LabelSetId, StackId, State, ThreadId};
use crate::task;

/// Everything about a sample except when it was taken and what it weighs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct SampleKey {
    pub stack: StackId,
    pub thread: ThreadId,
    pub labels: LabelSetId,
    pub state: Option<State>,
}

impl SampleKey {
    /// The thread, state and labels alone, which many samples share.
    pub fn without_stack(self) -> Self {
        Self { stack: StackId::EMPTY, ..self }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sample<'a> {
    pub key: SampleKey,
    /// CLOCK_MONOTONIC at the end of the time that it stands for. A sum of samples has none.
    pub time_ns: Option<u64>,
    /// One per metric.
    pub values: &'a [i64],
}

#[derive(Clone, Debug, Default)]
pub struct Samples {
    width: usize,
    keys: Vec<SampleKey>,
    times: Vec<Option<NonZeroU64>>,
    values: Vec<i64>,
}

impl Samples {
    pub fn new(width: usize) -> Self {
        Self { width, ..Self::default() }
    }

    pub fn width(&self) -> usize {
        self.width
    }

    pub fn len(&self) -> usize {
        self.keys.len()
    }

    pub fn is_empty(&self) -> bool {
        self.keys.is_empty()
    }

    pub fn push(&mut self, sample: Sample<'_>) {
        debug_assert_eq!(sample.values.len(), self.width);
        task::claim(size_of::<SampleKey>() + size_of::<u64>() + size_of_val(sample.values));
        self.keys.push(sample.key);
        self.times.push(sample.time_ns.and_then(NonZeroU64::new));
        self.values.extend_from_slice(sample.values);
    }

    pub fn get(&self, index: usize) -> Option<Sample<'_>> {
        Some(Sample {
            key: *self.keys.get(index)?,
            time_ns: self.times[index].map(NonZeroU64::get),
            values: &self.values[index * self.width..][..self.width],
        })
    }

    pub fn iter(&self) -> impl Iterator<Item = Sample<'_>> {
        (0..self.len()).inspect(|&index| task::step_at(index)).filter_map(|index| self.get(index))
    }

    pub fn keys_mut(&mut self) -> &mut [SampleKey] {
        &mut self.keys
    }

    pub fn values_mut(&mut self, index: usize) -> &mut [i64] {
        &mut self.values[index * self.width..][..self.width]
    }

    pub fn set_time(&mut self, index: usize, time_ns: u64) {
        self.times[index] = NonZeroU64::new(time_ns);
    }

    pub fn remove_column(&mut self, column: usize) {
        let mut columns = (0..self.width).cycle();
        self.values.retain(|_| columns.next() != Some(column));
        self.width -= 1;
    }

    pub fn heap_bytes(&self) -> usize {
        size_of_val(self.keys.as_slice()) + size_of_val(self.times.as_slice()) + size_of_val(self.values.as_slice())
    }
}
