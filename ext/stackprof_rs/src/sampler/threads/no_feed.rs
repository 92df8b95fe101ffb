//! The portable build has none of the kernel's events.

use std::io;
use std::ops::Range;

use stackprof_profile::model::LabelSet;

use super::KernelSource;
use crate::platform::Tid;

pub enum Feed {}

impl Feed {
    pub fn open(_: KernelSource, _: Tid) -> io::Result<Self> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub fn source(&self) -> &KernelSource {
        match *self {}
    }

    pub fn drain(&mut self, _until_ns: Option<u64>, _visit: impl FnMut(Range<u64>, &LabelSet)) -> u64 {
        match *self {}
    }
}
