//! Functions ranked by one metric.

use std::cmp::Reverse;

use crate::model::{Function, Profile, StackId};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TopRow<'a> {
    pub function: &'a Function,
    /// In samples whose leaf it is.
    pub self_value: i128,
    /// In samples that hold it anywhere. Recursion counts once.
    pub total_value: i128,
}

/// The metric's sum for each stack, by id.
pub(super) fn values_by_stack(profile: &Profile, metric: usize) -> Vec<i128> {
    let mut by_stack = vec![0; profile.stacks.node_count() + 1];
    for sample in profile.samples.iter() {
        by_stack[sample.key.stack.0 as usize] += i128::from(sample.values[metric]);
    }
    by_stack
}

/// The `limit` functions with the greatest self value, then total value. In a difference, a fall ranks like a rise.
pub fn top(profile: &Profile, metric: usize, limit: usize) -> Vec<TopRow<'_>> {
    let stacks = &profile.stacks;
    let by_stack = values_by_stack(profile, metric);
    let mut rows: Vec<_> =
        stacks.functions().iter().map(|function| TopRow { function, self_value: 0, total_value: 0 }).collect();
    let mut counted_in = vec![0; rows.len()];
    for (stack, &value) in by_stack.iter().enumerate().filter(|&(_, &value)| value != 0) {
        for (depth, frame) in stacks.walk(StackId(stack as u32)).enumerate() {
            let function = stacks.frame(frame).function as usize;
            if depth == 0 {
                rows[function].self_value += value;
            }
            if std::mem::replace(&mut counted_in[function], stack) != stack {
                rows[function].total_value += value;
            }
        }
    }

    rows.retain(|row| row.self_value != 0 || row.total_value != 0);
    rows.sort_by_key(|row| (Reverse(row.self_value.abs()), Reverse(row.total_value.abs()), &row.function.name));
    rows.truncate(limit);
    rows
}
