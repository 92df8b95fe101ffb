//! Stacks for a dump that has only each function's own samples and its calls to others.
//!
//! Each stack is a walk from a leaf to a root that uses up the counts of the calls it takes. Own counts come out
//! exact, and so do totals where nothing recurses. Which caller led to which callee is not in the file.

use std::cmp::Reverse;
use std::collections::VecDeque;

use crate::format::ReadError;
use crate::task;

const MOST_STEPS: usize = 200_000_000;

struct Call {
    caller: usize,
    left: i64,
    /// The last walk that took it.
    walk: usize,
}

pub struct CallGraph {
    /// By callee.
    calls: Vec<Vec<Call>>,
    /// Each function's total, and how near the root it is.
    ranks: Vec<(i64, Reverse<usize>)>,
    /// The last walk that each function was in.
    visits: Vec<usize>,
    walk: usize,
    steps: usize,
}

impl CallGraph {
    /// Takes each function's total, and its callees with their counts.
    pub fn new(functions: &[(i64, Vec<(usize, i64)>)]) -> Self {
        let mut calls: Vec<_> = functions.iter().map(|_| Vec::new()).collect();
        for (caller, (_, callees)) in functions.iter().enumerate() {
            callees.iter().for_each(|&(callee, left)| calls[callee].push(Call { caller, left, walk: 0 }));
        }
        let is_root = |&id: &usize| calls[id].iter().all(|call| call.caller == id);
        let mut waiting: VecDeque<_> = (0..calls.len()).filter(is_root).map(|root| (root, 0)).collect();
        let mut depths = vec![None; calls.len()];
        while let Some((id, depth)) = waiting.pop_front() {
            if depths[id].is_none() {
                depths[id] = Some(depth);
                waiting.extend(functions[id].1.iter().map(|&(callee, _)| (callee, depth + 1)));
            }
        }
        let ranks = functions.iter().zip(depths).map(|(it, depth)| (it.0, Reverse(depth.unwrap_or(0)))).collect();
        Self { visits: vec![0; calls.len()], calls, ranks, walk: 0, steps: 0 }
    }

    /// A stack, leaf first, and how many of the `wanted` samples it has: at least one.
    pub fn take_stack(&mut self, leaf: usize, wanted: i64) -> Result<(Vec<usize>, i64), ReadError> {
        self.walk += 1;
        let (mut stack, mut taken, mut count, mut callee) = (vec![leaf], Vec::new(), wanted, leaf);
        loop {
            self.visits[callee] = self.walk;
            self.steps += 1 + self.calls[callee].len();
            task::step(1 + self.calls[callee].len());
            if self.steps > MOST_STEPS {
                return Err(ReadError::TooLarge("200 million steps to rebuild its stacks; record with raw: true"));
            }
            // The least of the callers is the furthest from the root, and would be left out if it did not come first.
            let open = self.calls[callee].iter_mut().enumerate().filter(|(_, it)| it.left > 0 && it.walk != self.walk);
            let best = open.min_by_key(|(_, it)| (self.visits[it.caller] == self.walk, self.ranks[it.caller]));
            if let Some((index, call)) = best {
                taken.push((callee, index));
                (call.walk, count, callee) = (self.walk, count.min(call.left), call.caller);
            } else {
                // Recursion can use up the way out, and the stack still had a root.
                let callers = self.calls[callee].iter().map(|call| call.caller);
                let nearer = callers.filter(|&it| self.ranks[it].1 > self.ranks[callee].1);
                let Some(nearer) = nearer.max_by_key(|&it| self.ranks[it].0) else { break };
                callee = nearer;
            }
            stack.push(callee);
        }
        taken.into_iter().for_each(|(callee, index)| self.calls[callee][index].left -= count);
        Ok((stack, count))
    }
}
