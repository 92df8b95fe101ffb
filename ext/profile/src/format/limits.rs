//! How much a file may ask of us. A few bytes on disk can stand for far more in memory, which `task` limits.

use super::ReadError;
use crate::model::{Function, Stacks};

pub const MAX_BYTES: usize = 1 << 30;

fn at_most(limit: usize, in_words: &'static str, count: usize) -> Result<(), ReadError> {
    if count > limit { Err(ReadError::TooLarge(in_words)) } else { Ok(()) }
}

pub fn check_bytes(count: usize) -> Result<(), ReadError> {
    at_most(MAX_BYTES, "1 GiB unpacked", count)
}

pub fn check_records(count: usize) -> Result<(), ReadError> {
    at_most(20_000_000, "20 million records", count)
}

pub fn check_values(count: usize) -> Result<(), ReadError> {
    at_most(50_000_000, "50 million values", count)
}

pub fn check_metrics(count: usize) -> Result<(), ReadError> {
    at_most(1000, "1,000 sample types", count)
}

pub fn check_depth(frames: usize) -> Result<(), ReadError> {
    at_most(1_000_000, "a million frames a stack", frames)
}

pub fn check_stacks(stacks: &Stacks<Function>) -> Result<(), ReadError> {
    at_most(50_000_000, "50 million distinct calls", stacks.node_count())
}
