//! What a profile says is wrong, as plain values and in words.

use magnus::{Error, RArray, RModule, RString, Ruby, function, prelude::*};
use stackprof_profile::findings::{self, Place};
use stackprof_profile::format::slow_call::SlowCall;

use super::profile::NativeProfile;
use crate::vm;

const WHAT: &str = "diagnose the profile";

pub fn define(native: RModule) -> Result<(), Error> {
    native.define_singleton_method("findings", function!(list_findings, 2))?;
    native.define_singleton_method("queries", function!(list_queries, 1))?;
    native.define_singleton_method("cause", function!(cause, 2))?;
    native.define_singleton_method("call_report", function!(call_report, 3))?;
    native
        .define_singleton_method("queued_ns", function!(|of: &NativeProfile| findings::queued_ns(of.profile()), 1))?;
    native.define_singleton_method(
        "preempted_ns",
        function!(|of: &NativeProfile| findings::preempted_ns(of.profile()), 1),
    )
}

fn seconds(ns: u64) -> f64 {
    ns as f64 / 1e9
}

fn file_and_line(place: Option<Place>) -> (Option<String>, Option<u32>) {
    place.map_or((None, None), |place| (Some(place.file), place.line))
}

fn text(ruby: &Ruby, text: Option<RString>) -> Option<String> {
    text.map(|text| vm::from_ruby_text(ruby, text))
}

/// Each has the members of a `Finding`, in order.
fn list_findings(ruby: &Ruby, of: &NativeProfile, base_folder: Option<RString>) -> Result<RArray, Error> {
    let base_folder = text(ruby, base_folder);
    let findings = of.query(ruby, WHAT, || findings::findings(of.profile(), base_folder.as_deref()))?;
    Ok(ruby.ary_from_iter(findings.into_iter().map(|it| {
        let culprit = it.culprit.map(|culprit| {
            let (file, line) = file_and_line(culprit.place);
            (culprit.name, file, line, seconds(culprit.ns))
        });
        let (kind, (file, line)) = (ruby.sym_new(it.kind.name()), file_and_line(it.place));
        (kind, seconds(it.ns), it.share, it.count, file, line, culprit, it.summary, it.remedy)
    })))
}

/// Each has the members of a `Query`, in order.
fn list_queries(ruby: &Ruby, of: &NativeProfile) -> Result<RArray, Error> {
    let queries = of.query(ruby, WHAT, || findings::queries(of.profile()))?;
    Ok(ruby.ary_from_iter(queries.into_iter().map(|query| {
        let (calls, (file, line)) = (query.count(), file_and_line(query.place));
        (query.sql, calls, seconds(query.ns), file, line)
    })))
}

fn cause(ruby: &Ruby, of: &NativeProfile, base_folder: Option<RString>) -> Result<Option<String>, Error> {
    let base_folder = text(ruby, base_folder);
    of.query(ruby, WHAT, || SlowCall::new(of.profile(), base_folder.as_deref()).cause())
}

fn call_report(ruby: &Ruby, of: &NativeProfile, title: RString, base_folder: Option<RString>) -> Result<String, Error> {
    let (title, base_folder) = (vm::from_ruby_text(ruby, title), text(ruby, base_folder));
    of.query(ruby, WHAT, || SlowCall::new(of.profile(), base_folder.as_deref()).report(&title).to_string())
}
