//! One file for each kind of trouble.

mod code_loading;
mod cpu_starved;
mod gc;
mod gvl_wait;
mod hot_code;
mod lock_wait;
mod many_records;
mod n_plus_one;
mod partials;
mod pool_wait;
mod queued;
mod slow_query;
mod waits;

use super::case::Case;
use super::finding::Finding;

/// The particular come before the general, which leave out the moments that those have explained.
pub const ALL: [fn(&mut Case<'_>) -> Vec<Finding>; 13] = [
    queued::find,
    cpu_starved::find,
    code_loading::find,
    n_plus_one::find,
    many_records::find,
    slow_query::find,
    pool_wait::find,
    lock_wait::find,
    gvl_wait::find,
    waits::find,
    partials::find,
    gc::find,
    hot_code::find,
];
