//! What the readers of other viewers' JSON share: stacks that each have one weight, in their thread's unit.

use serde_json::Value;

use super::ReadError;
use super::limits::{check_records, check_stacks};
use crate::footprint::text_bytes;
use crate::model::{Function, FunctionId, LabelSetId, Metric, Profile, Sample, SampleKey, Samples, StackId, Thread};
use crate::task;

#[derive(Clone, Copy)]
pub enum Unit {
    Count,
    /// A count that has fractions.
    Thousandths,
    Bytes,
    /// Of so many nanoseconds. The files do not say whether it is CPU time or wall time.
    Time(f64),
}

impl Unit {
    pub fn counting<'a>(mut weights: impl Iterator<Item = &'a Value>) -> Self {
        if weights.any(|it| it.as_f64().is_some_and(|it| it.fract() != 0.0)) { Self::Thousandths } else { Self::Count }
    }

    /// With what a weight of 1 is in it.
    fn metric(self) -> (Metric, f64) {
        match self {
            Self::Count => (Metric::new(Metric::SAMPLES, Metric::COUNT), 1.0),
            Self::Thousandths => (Metric::new("thousandths", Metric::COUNT), 1000.0),
            Self::Bytes => (Metric::new(Metric::BYTES, Metric::BYTES), 1.0),
            Self::Time(ns) => (Metric::new("time", Metric::NANOSECONDS), ns),
        }
    }
}

pub struct Weighted {
    pub profile: Profile,
    /// The latest thread's metric, and what a weight of 1 is in it.
    column: (usize, f64),
}

impl Weighted {
    /// Takes the unit of each thread.
    pub fn new(units: &[Unit]) -> Result<Self, ReadError> {
        let mut metrics = Vec::new();
        for (metric, _) in units.iter().map(|unit| unit.metric()) {
            if !metrics.contains(&metric) {
                metrics.push(metric);
            }
        }
        if metrics.is_empty() {
            return Err(ReadError::Empty);
        }
        Ok(Self {
            profile: Profile { samples: Samples::new(metrics.len()), metrics, ..Profile::default() },
            column: (0, 1.0),
        })
    }

    /// The samples that follow are this thread's.
    pub fn begin_thread(&mut self, name: &Value, tid: &Value, unit: Unit) {
        let name = name.as_str().filter(|name| !name.is_empty());
        task::claim(2 * size_of::<Thread>() + name.map_or(0, text_bytes));
        self.profile.threads.push(Thread { tid: small_number(tid), name: name.map(Into::into) });
        let (metric, scale) = unit.metric();
        self.column = (self.profile.metrics.iter().take_while(|known| **known != metric).count(), scale);
    }

    pub fn function(&mut self, name: Option<&str>, file: Option<&str>, line: Option<u32>) -> FunctionId {
        let name = name.filter(|name| !name.is_empty()).unwrap_or(Function::UNNAMED);
        // Vernier's and rbspy's file names for a method in C.
        let file = file.filter(|file| !["", "<cfunc>", "(unknown)"].contains(file));
        task::step(1 + (name.len() + file.map_or(0, str::len)) / 8);
        self.profile.stacks.intern_named(&Function { file: file.map(Into::into), line, ..Function::synthetic(name) })
    }

    pub fn call(&mut self, caller: StackId, (function, line): (FunctionId, Option<u32>)) -> Result<StackId, ReadError> {
        task::step(1);
        let stack = self.profile.stacks.push_call(caller, function, line);
        check_stacks(&self.profile.stacks).map(|()| stack)
    }

    pub fn add(&mut self, stack: StackId, labels: LabelSetId, weight: Option<f64>) -> Result<(), ReadError> {
        let (mut values, (column, scale)) = ([0; 4], self.column);
        let value = weight.map(|weight| (weight * scale).round()).filter(|it| (0.0..i64::MAX as f64).contains(it));
        values[column] = value.ok_or_else(|| corrupt("a weight is missing, negative or too large"))? as i64;
        if values[column] > 0 {
            let key = SampleKey { stack, thread: self.profile.threads.len() as u32 - 1, labels, state: None };
            self.profile.samples.push(Sample { key, time_ns: None, values: &values[..self.profile.metrics.len()] });
        }
        check_records(self.profile.samples.len())
    }
}

pub fn corrupt(cause: &str) -> ReadError {
    ReadError::Corrupt(cause.into())
}

pub fn list<'a>(owner: &'a Value, name: &str) -> Result<&'a [Value], ReadError> {
    owner[name].as_array().map(Vec::as_slice).ok_or_else(|| ReadError::Corrupt(format!("it has no list of {name}")))
}

/// The row of a table that an index in the file names.
pub fn row<'a, T>(table: &'a [T], index: &Value, what: &str) -> Result<&'a T, ReadError> {
    let found = index.as_u64().and_then(|index| table.get(usize::try_from(index).ok()?));
    found.ok_or_else(|| ReadError::Corrupt(format!("it names a {what} that it does not have")))
}

/// A line or an id. The files have 0 or less for none.
pub fn small_number(value: &Value) -> Option<u32> {
    value.as_u64().and_then(|number| u32::try_from(number).ok()).filter(|&number| number > 0)
}
