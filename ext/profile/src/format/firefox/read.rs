//! Reads the samples of a processed profile, as Vernier and Pf2 write it.

use serde_json::Value;

use super::NS_IN_A_MS;
use crate::format::ReadError;
use crate::format::limits::check_depth;
use crate::format::weighted::{Unit, Weighted, corrupt, list, row, small_number};
use crate::model::{FunctionId, LabelSetId, Profile, StackId};
use crate::task;

/// From the next on, file names and then the tables move out of the threads.
const NEWEST_VERSION: u64 = 57;
/// Vernier and Pf2 each write a fixed interval, whatever their rate was.
const ONLY_COUNTS: &str = "This Firefox Profiler file counts samples, and its interval is not trusted to give times.";
const OTHER_TABLES: &str = "This Firefox Profiler file also has allocations, which were not read.";

/// A function, a line and the label of its category.
type Call = (FunctionId, Option<u32>, LabelSetId);

pub fn is_one(file: &Value) -> bool {
    file["threads"].is_array() && file["meta"]["preprocessedProfileVersion"].is_u64()
}

pub fn read(file: &Value) -> Result<Profile, ReadError> {
    if file["meta"]["preprocessedProfileVersion"].as_u64() > Some(NEWEST_VERSION) {
        return Err(ReadError::Recognized(
            "a Firefox Profiler file after version 57; use the one that your profiler wrote",
        ));
    }
    let threads = list(file, "threads")?;
    let categories = file["meta"]["categories"].as_array().map_or(&[][..], Vec::as_slice);
    task::claim(size_of::<Unit>() * threads.len() + size_of::<LabelSetId>() * categories.len());
    let units = threads.iter().map(|thread| unit_of(&thread["samples"])).collect::<Result<Vec<_>, _>>()?;
    let mut out = Weighted::new(&units)?;
    let mut label = |name: &str| out.profile.label_sets.intern(&[("category".into(), name.into())]);
    let categories: Vec<_> =
        categories.iter().map(|it| it["name"].as_str().map_or(LabelSetId::EMPTY, &mut label)).collect();

    for (thread, &unit) in threads.iter().zip(&units) {
        out.begin_thread(&thread["name"], &thread["tid"], unit);
        let strings = list(thread, "stringArray").or_else(|_| list(&file["shared"], "stringArray"))?;
        let calls = calls_of(&mut out, thread, strings, &categories)?;
        let (stacks, samples) = (stacks_of(&mut out, &thread["stackTable"], &calls)?, &thread["samples"]);
        for (index, stack) in list(samples, "stack")?.iter().enumerate() {
            let (stack, labels, _) = if stack.is_null() { NO_STACK } else { *row(&stacks, stack, "stack")? };
            let weight = if samples["weight"].is_null() { Some(1.0) } else { samples["weight"][index].as_f64() };
            out.add(stack, labels, weight)?;
        }
    }
    let has_allocations =
        |thread: &Value| thread["jsAllocations"].is_object() || thread["nativeAllocations"].is_object();
    let notes = &mut out.profile.stats.notes;
    notes.extend(units.iter().any(|unit| matches!(unit, Unit::Count)).then(|| ONLY_COUNTS.into()));
    notes.extend(threads.iter().any(has_allocations).then(|| OTHER_TABLES.into()));
    Ok(out.profile)
}

fn unit_of(samples: &Value) -> Result<Unit, ReadError> {
    match samples["weightType"].as_str() {
        None | Some("samples") => Ok(Unit::counting(samples["weight"].as_array().into_iter().flatten())),
        Some("tracing-ms") => Ok(Unit::Time(NS_IN_A_MS)),
        Some("bytes") => Ok(Unit::Bytes),
        Some(_) => Err(corrupt("a thread has no known type of weight")),
    }
}

/// By the index of each frame.
fn calls_of(
    out: &mut Weighted,
    thread: &Value,
    strings: &[Value],
    categories: &[LabelSetId],
) -> Result<Vec<Call>, ReadError> {
    let (functions, frames) = (&thread["funcTable"], &thread["frameTable"]);
    let (names, of_frames) = (list(functions, "name")?, list(frames, "func")?);
    task::claim(size_of::<FunctionId>() * names.len() + size_of::<Call>() * of_frames.len());
    let function = |(index, name): (usize, &Value)| {
        let file = row(strings, &functions["fileName"][index], "string").ok().and_then(Value::as_str);
        Ok(out.function(row(strings, name, "string")?.as_str(), file, small_number(&functions["lineNumber"][index])))
    };
    let ids = names.iter().enumerate().map(function).collect::<Result<Vec<_>, ReadError>>()?;
    let call = |(index, function): (usize, &Value)| {
        let category = row(categories, &frames["category"][index], "category").map_or(LabelSetId::EMPTY, |it| *it);
        Ok((*row(&ids, function, "function")?, small_number(&frames["line"][index]), category))
    };
    of_frames.iter().enumerate().map(call).collect()
}

/// A stack, the label of its innermost frame's category, and its depth.
type Stack = (StackId, LabelSetId, usize);

const NO_STACK: Stack = (StackId::EMPTY, LabelSetId::EMPTY, 0);

/// By index. A caller comes before its callees.
fn stacks_of(out: &mut Weighted, table: &Value, calls: &[Call]) -> Result<Vec<Stack>, ReadError> {
    let (frames, callers) = (list(table, "frame")?, list(table, "prefix")?);
    task::claim(size_of::<Stack>() * frames.len());
    let mut stacks = Vec::with_capacity(frames.len());
    for (frame, caller) in frames.iter().zip(callers) {
        let (caller, _, depth) = if caller.is_null() { NO_STACK } else { *row(&stacks, caller, "caller")? };
        let &(function, line, category) = row(calls, frame, "frame")?;
        check_depth(depth + 1)?;
        stacks.push((out.call(caller, (function, line))?, category, depth + 1));
    }
    Ok(stacks)
}
