//! The greatest branches of a profile's stacks.

use std::cmp::Reverse;

use foldhash::HashMap;

use super::top::{TopRow, values_by_stack};
use crate::footprint::RECORD_BYTES;
use crate::model::{Profile, StackId};
use crate::task;

/// The `limit` stacks with the greatest totals, each with its depth and after its caller. Values must not be negative.
pub fn call_tree(profile: &Profile, metric: usize, limit: usize) -> Vec<(usize, TopRow<'_>)> {
    let (stacks, own) = (&profile.stacks, values_by_stack(profile, metric));
    task::claim((size_of::<i128>() + RECORD_BYTES) * stacks.node_count());
    let mut totals = own.clone();
    for (index, (caller, _)) in stacks.nodes().enumerate().rev() {
        totals[caller.0 as usize] += totals[index + 1];
    }
    let mut greatest: Vec<_> = (1..).zip(stacks.nodes()).filter(|&(stack, _)| totals[stack] > 0).collect();
    // A caller has the lower id, so the stable sort never keeps a stack without its caller.
    greatest.sort_by_key(|&(stack, _)| Reverse(totals[stack]));
    greatest.truncate(limit);

    let mut callees = HashMap::<usize, Vec<_>>::default();
    for &(stack, (caller, frame)) in greatest.iter().rev() {
        callees.entry(caller.0 as usize).or_default().push((stack, frame));
    }
    let mut under = |stack, depth| callees.remove(&stack).unwrap_or_default().into_iter().map(move |it| (depth, it));
    let (mut waiting, mut rows): (Vec<_>, _) = (under(StackId::EMPTY.0 as usize, 0).collect(), Vec::new());
    while let Some((depth, (stack, frame))) = waiting.pop() {
        task::step_at(rows.len());
        let function = &stacks.functions()[stacks.frame(frame).function as usize];
        rows.push((depth, TopRow { function, self_value: own[stack], total_value: totals[stack] }));
        waiting.extend(under(stack, depth + 1));
    }
    rows
}
