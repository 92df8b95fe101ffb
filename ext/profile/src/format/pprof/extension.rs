//! Field 1001: what pprof cannot hold. Other readers skip it.

use prost::Message;
use prost::encoding::{decode_varint, encode_varint};

use super::label::Label;
use crate::format::ReadError;
use crate::model::{ProcessMemory, Requests};

/// Raised only for a change that an older reader would get wrong. A new field that it can skip is not one.
pub const VERSION: u32 = 1;
pub const VERSION_FIELD: u32 = 1;
pub const METADATA_FIELD: u32 = 9;
pub const SPAN_FIELD: u32 = 11;
pub const EVENT_FORMAT_FIELD: u32 = 12;

#[derive(Message)]
pub struct Extension {
    #[prost(uint32, tag = "1")]
    pub version: u32,
    #[prost(uint64, tag = "2")]
    pub start_monotonic_ns: u64,
    #[prost(uint32, optional, tag = "3")]
    pub pid: Option<u32>,
    #[prost(double, optional, tag = "4")]
    pub requested_hz: Option<f64>,
    #[prost(double, optional, tag = "5")]
    pub reached_hz: Option<f64>,
    #[prost(uint64, optional, tag = "6")]
    pub overhead_ns: Option<u64>,
    #[prost(btree_map = "string, uint64", tag = "7")]
    pub lost: std::collections::BTreeMap<String, u64>,
    #[prost(string, repeated, tag = "8")]
    pub notes: Vec<String>,
    #[prost(string, tag = "9")]
    pub metadata_json: String,
    /// A packed `repeated sint64`, kept as bytes: a fifth of the memory.
    #[prost(bytes = "vec", tag = "10")]
    pub timeline: Vec<u8>,
    #[prost(message, repeated, tag = "11")]
    pub spans: Vec<Span>,
    #[prost(message, repeated, tag = "12")]
    pub event_formats: Vec<EventFormat>,
    #[prost(uint64, optional, tag = "13")]
    pub preempted_ns: Option<u64>,
    #[prost(message, optional, tag = "14")]
    pub process_memory: Option<ProcessMemory>,
    #[prost(message, optional, tag = "15")]
    pub requests: Option<Endpoints>,
    #[prost(bool, tag = "16")]
    pub gvl_waits_are_measured: bool,
}

#[derive(Message)]
pub struct Endpoints {
    #[prost(btree_map = "string, message", tag = "1")]
    pub by_name: std::collections::BTreeMap<String, Requests>,
}

#[derive(Message)]
pub struct EventFormat {
    #[prost(string, tag = "1")]
    pub system: String,
    #[prost(string, tag = "2")]
    pub text: String,
}

#[derive(Message)]
pub struct Span {
    #[prost(int64, tag = "1")]
    pub kind: i64,
    /// From the start of the profile.
    #[prost(sint64, tag = "2")]
    pub start_ns: i64,
    #[prost(uint64, tag = "3")]
    pub duration_ns: u64,
    #[prost(uint32, optional, tag = "4")]
    pub thread_id: Option<u32>,
    #[prost(int64, optional, tag = "5")]
    pub thread_name: Option<i64>,
    #[prost(message, repeated, tag = "6")]
    pub attributes: Vec<Label>,
}

pub fn push_sint(timeline: &mut Vec<u8>, value: i64) {
    encode_varint(((value << 1) ^ (value >> 63)) as u64, timeline);
}

pub fn take_sint(timeline: &mut &[u8]) -> Result<i64, ReadError> {
    let zigzag = decode_varint(timeline).map_err(|_| ReadError::Corrupt("the timeline ends within a row".into()))?;
    Ok((zigzag >> 1) as i64 ^ -((zigzag & 1) as i64))
}
