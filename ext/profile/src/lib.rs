//! What a profile is, how observations become one, and how it is stored. Knows neither Ruby nor the kernel.

#![forbid(unsafe_code)]

pub mod archive;
pub mod findings;
mod footprint;
pub mod format;
pub mod model;
pub mod reading;
pub mod recorder;
pub mod source;
pub mod task;
pub mod transform;
mod wording;

/// A set whose members keep the index at which they were first inserted.
pub type Interner<T> = indexmap::IndexSet<T, foldhash::fast::RandomState>;
pub type OrderedMap<K, V> = indexmap::IndexMap<K, V, foldhash::fast::RandomState>;
