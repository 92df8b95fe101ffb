//! pprof's label, which both samples and our spans use. Text fields are indexes into the string table.

use prost::Message;

#[derive(Clone, PartialEq, Eq, Hash, Message)]
pub struct Label {
    #[prost(int64, tag = "1")]
    pub key: i64,
    #[prost(int64, tag = "2")]
    pub text: i64,
    #[prost(int64, optional, tag = "3")]
    pub number: Option<i64>,
}
