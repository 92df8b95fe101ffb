//! Reads speedscope's own format, which rbspy and py-spy write. Each of a file's profiles becomes a thread.

use serde_json::Value;

use super::ReadError;
use super::limits::check_depth;
use super::weighted::{Unit, Weighted, corrupt, list, row, small_number};
use crate::model::{FunctionId, LabelSetId, Profile, StackId};
use crate::task;

type Call = (FunctionId, Option<u32>);

pub fn is_one(file: &Value) -> bool {
    file["profiles"].is_array() && file["shared"]["frames"].is_array()
}

pub fn read(file: &Value) -> Result<Profile, ReadError> {
    let (parts, frames) = (list(file, "profiles")?, list(&file["shared"], "frames")?);
    task::claim(size_of::<Unit>() * parts.len() + size_of::<Call>() * frames.len());
    let units = parts.iter().map(unit_of).collect::<Result<Vec<_>, _>>()?;
    let mut out = Weighted::new(&units)?;
    // rbspy and py-spy give the line that was running, so one function has many frames.
    let call = |it: &Value| (out.function(it["name"].as_str(), it["file"].as_str(), None), small_number(&it["line"]));
    let calls: Vec<Call> = frames.iter().map(call).collect();
    for (part, &unit) in parts.iter().zip(&units) {
        out.begin_thread(&part["name"], &Value::Null, unit);
        match part["type"].as_str() {
            Some("sampled") => add_samples(&mut out, part, &calls)?,
            Some("evented") => add_events(&mut out, part, &calls)?,
            _ => return Err(corrupt("a profile is neither sampled nor evented")),
        }
    }
    Ok(out.profile)
}

fn unit_of(part: &Value) -> Result<Unit, ReadError> {
    let all = |name| part[name].as_array().into_iter().flatten();
    Ok(match part["unit"].as_str() {
        Some("none") => Unit::counting(all("weights").chain(all("events").map(|event| &event["at"]))),
        Some("bytes") => Unit::Bytes,
        Some("nanoseconds") => Unit::Time(1.0),
        Some("microseconds") => Unit::Time(1e3),
        Some("milliseconds") => Unit::Time(1e6),
        Some("seconds") => Unit::Time(1e9),
        _ => return Err(corrupt("a profile has no known unit")),
    })
}

fn add_samples(out: &mut Weighted, part: &Value, calls: &[Call]) -> Result<(), ReadError> {
    let (samples, weights) = (list(part, "samples")?, list(part, "weights")?);
    if samples.len() != weights.len() {
        return Err(corrupt("its samples and weights differ in number"));
    }
    samples.iter().zip(weights).try_for_each(|(sample, weight)| {
        let frames = sample.as_array().ok_or_else(|| corrupt("a sample is not a list of frames"))?;
        check_depth(frames.len())?;
        let stack = frames.iter().try_fold(StackId::EMPTY, |stack, it| out.call(stack, *row(calls, it, "frame")?))?;
        out.add(stack, LabelSetId::EMPTY, weight.as_f64())
    })
}

/// The time between two events goes to the frames that are open.
fn add_events(out: &mut Weighted, part: &Value, calls: &[Call]) -> Result<(), ReadError> {
    let events = list(part, "events")?;
    task::claim(size_of::<(StackId, Call)>() * events.len());
    let (mut open, mut last) = (Vec::<(StackId, Call)>::new(), f64::MIN);
    for event in events {
        let at = event["at"].as_f64().filter(|&at| at >= last).ok_or_else(|| corrupt("its events are out of order"))?;
        let (call, inner) = (*row(calls, &event["frame"], "frame")?, open.last().copied());
        inner.map_or(Ok(()), |(stack, _)| out.add(stack, LabelSetId::EMPTY, Some(at - last)))?;
        match event["type"].as_str() {
            Some("O") => open.push((out.call(inner.map_or(StackId::EMPTY, |it| it.0), call)?, call)),
            Some("C") if open.pop().is_some_and(|it| it.1 == call) => {}
            _ => return Err(corrupt("an event neither opens a frame nor closes the innermost")),
        }
        check_depth(open.len())?;
        last = at;
    }
    if open.is_empty() { Ok(()) } else { Err(ReadError::Truncated) }
}
