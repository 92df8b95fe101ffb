//! The structures in which calls take and give times.

use super::printer::{Fields, Printer};

pub fn timespec(p: &mut Printer<'_>, address: u64) {
    p.structure(address, time_fields);
}

pub fn time_fields(p: &mut Printer<'_>, time: Fields<16>) {
    put!(p, "{{tv_sec={}, tv_nsec={}}}", time.word(0) as i64, time.word(8));
}

pub fn timeval_fields(p: &mut Printer<'_>, time: Fields<16>) {
    put!(p, "{{tv_sec={}, tv_usec={}}}", time.word(0) as i64, time.word(8));
}
