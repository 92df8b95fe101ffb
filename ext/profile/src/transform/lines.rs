//! Where a metric went, line by line.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::top::values_by_stack;
use crate::OrderedMap;
use crate::model::{Frame, Function, FunctionId, Profile, StackId};
use crate::reading::readings;

/// The app's lines, each with its own value and that of the gems and core methods that it calls. Greatest first.
pub fn app_lines(profile: &Profile, metric: usize) -> Vec<(Frame, i128)> {
    let stacks = &profile.stacks;
    let innermost = readings(profile, Function::origin).into_iter().map(|reading| reading.line);
    let mut sums = OrderedMap::<Frame, i128>::default();
    for (frame, value) in innermost.zip(values_by_stack(profile, metric)) {
        if let Some(frame) = frame {
            *sums.entry(stacks.frame(frame)).or_default() += value;
        }
    }
    ranked(sums)
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct LineValues {
    pub self_value: i128,
    pub total_value: i128,
}

/// One function's surroundings. A sample counts once for each line that it holds. Under recursion it counts for the
/// caller of the outermost call and the callee of the innermost, so that neither list adds up to more than the total.
#[derive(Debug, Default)]
pub struct Neighborhood {
    pub lines: BTreeMap<u32, LineValues>,
    pub callers: Vec<(FunctionId, i128)>,
    pub callees: Vec<(FunctionId, i128)>,
}

pub fn neighborhood(profile: &Profile, metric: usize, function: FunctionId) -> Neighborhood {
    let (mut lines, mut found) = (OncePerStack::default(), Neighborhood::default());
    let [mut callers, mut callees] = <[OrderedMap<FunctionId, i128>; 2]>::default();
    for (stack, value) in (0..).map(StackId).zip(values_by_stack(profile, metric)).filter(|&(_, value)| value != 0) {
        let (mut callee, mut caller, mut is_innermost) = (None, None, true);
        for frame in profile.stacks.walk(stack).map(|frame| profile.stacks.frame(frame)) {
            if frame.function == function {
                if let Some(callee) = callee.filter(|_| is_innermost) {
                    *callees.entry(callee).or_default() += value;
                }
                if let Some(line) = frame.line {
                    lines.add(line, stack, value);
                    found.lines.entry(line).or_default().self_value += if callee.is_none() { value } else { 0 };
                }
                (caller, is_innermost) = (None, false);
            } else if callee == Some(function) {
                caller = Some(frame.function);
            }
            callee = Some(frame.function);
        }
        if let Some(caller) = caller {
            *callers.entry(caller).or_default() += value;
        }
    }
    lines.sums().for_each(|(line, sum)| found.lines.entry(line).or_default().total_value = sum);
    Neighborhood { callers: ranked(callers), callees: ranked(callees), ..found }
}

#[derive(Default)]
struct OncePerStack(OrderedMap<u32, (StackId, i128)>);

impl OncePerStack {
    fn add(&mut self, key: u32, stack: StackId, value: i128) {
        let (last, sum) = self.0.entry(key).or_default();
        if std::mem::replace(last, stack) != stack {
            *sum += value;
        }
    }

    fn sums(self) -> impl Iterator<Item = (u32, i128)> {
        self.0.into_iter().map(|(key, (_, sum))| (key, sum))
    }
}

fn ranked<K>(sums: impl IntoIterator<Item = (K, i128)>) -> Vec<(K, i128)> {
    let mut rows: Vec<_> = sums.into_iter().filter(|&(_, sum)| sum != 0).collect();
    rows.sort_by_key(|&(_, sum)| Reverse(sum.abs()));
    rows
}
