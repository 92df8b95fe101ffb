//! Functions ranked by one metric.

use std::cmp::Reverse;

use crate::model::{Function, Preorder, Profile};
use crate::task;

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
    task::claim(size_of::<i128>() * profile.stacks.node_count());
    let mut by_stack = vec![0; profile.stacks.node_count() + 1];
    for sample in profile.samples.iter() {
        by_stack[sample.key.stack.0 as usize] += i128::from(sample.values[metric]);
    }
    by_stack
}

/// The `limit` functions with the greatest self value, then total value. In a difference, a fall ranks like a rise.
pub fn top(profile: &Profile, metric: usize, limit: usize) -> Vec<TopRow<'_>> {
    let stacks = &profile.stacks;
    task::claim(2 * size_of::<TopRow<'_>>() * stacks.functions().len() + size_of::<(u32, u32)>() * stacks.node_count());
    let mut rows: Vec<_> =
        stacks.functions().iter().map(|function| TopRow { function, self_value: 0, total_value: 0 }).collect();
    let mut values = values_by_stack(profile, metric);
    let Preorder { ranks, sizes } = stacks.preorder();
    let mut in_preorder = vec![(0u32, 0); ranks.len()];
    for (stack, (_, frame)) in (1..).zip(stacks.nodes()) {
        let function = stacks.frame(frame).function;
        rows[function as usize].self_value += values[stack as usize];
        in_preorder[ranks[stack as usize] as usize] = (stack, function);
    }
    for (index, (caller, _)) in stacks.nodes().enumerate().rev() {
        values[caller.0 as usize] += values[index + 1];
    }
    // A call within another of the same function is in that one's value already.
    let mut counted_up_to = vec![0; rows.len()];
    for (rank, &(stack, function)) in (1..).zip(&in_preorder[1..]) {
        task::step_at(rank as usize);
        let (stack, function) = (stack as usize, function as usize);
        if rank >= counted_up_to[function] {
            rows[function].total_value += values[stack];
            counted_up_to[function] = rank + sizes[stack];
        }
    }

    rows.retain(|row| row.self_value != 0 || row.total_value != 0);
    rows.sort_by_key(|row| (Reverse(row.self_value.abs()), Reverse(row.total_value.abs()), &row.function.name));
    rows.truncate(limit);
    rows
}
