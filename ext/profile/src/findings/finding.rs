//! One thing that made a profile slow.

use crate::model::{Function, short_path};
use crate::wording::printable;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    NPlusOne,
    SlowQuery,
    ManyRecords,
    Partials,
    Http,
    IoWait,
    Sleep,
    PoolWait,
    LockWait,
    GvlWait,
    Gc,
    CpuStarved,
    Queued,
    CodeLoading,
    HotCode,
}

impl Kind {
    pub fn name(self) -> &'static str {
        match self {
            Self::NPlusOne => "n_plus_one",
            Self::SlowQuery => "slow_query",
            Self::ManyRecords => "many_records",
            Self::Partials => "partials",
            Self::Http => "http",
            Self::IoWait => "io_wait",
            Self::Sleep => "sleep",
            Self::PoolWait => "pool_wait",
            Self::LockWait => "lock_wait",
            Self::GvlWait => "gvl_wait",
            Self::Gc => "gc",
            Self::CpuStarved => "cpu_starved",
            Self::Queued => "queued",
            Self::CodeLoading => "code_loading",
            Self::HotCode => "hot_code",
        }
    }
}

/// A line of the app.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Place {
    pub file: String,
    pub line: Option<u32>,
    /// `None` for a template, a block outside any method, and a query's call site.
    pub method: Option<String>,
}

impl Place {
    /// Where YJIT hides the line, it is the one on which the method begins.
    pub fn of(function: &Function, line: Option<u32>) -> Option<Self> {
        let is_method = function.template().is_none() && !function.name.ends_with('>');
        Some(Self {
            file: function.file.clone()?,
            line: line.or(function.line),
            method: is_method.then(|| function.name.clone()),
        })
    }

    /// `app/models/work.rb:15 in Work.valid?`
    pub fn in_words(&self, base_folder: Option<&str>) -> String {
        let line = self.line.map(|line| format!(":{line}")).unwrap_or_default();
        let method = self.method.as_ref().map(|name| format!(" in {name}")).unwrap_or_default();
        printable(&format!("{}{line}{method}", short_path(&self.file, base_folder)))
    }
}

/// Other work, which held what was waited for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Culprit {
    /// The culprit's endpoint, job or thread.
    pub name: String,
    pub place: Option<Place>,
    /// How much of the wait it was seen to hold it for.
    pub ns: u64,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Finding {
    pub kind: Kind,
    pub ns: u64,
    pub share: f64,
    pub count: Option<u64>,
    pub place: Option<Place>,
    pub culprit: Option<Culprit>,
    pub summary: String,
    pub remedy: &'static str,
}
