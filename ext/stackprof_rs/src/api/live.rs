//! Listening for the commands that look into a running process.

use std::path::PathBuf;

use magnus::{Error, RModule, Ruby, Value, function, prelude::*};

use super::{in_sampler, json};
use crate::live;
use crate::platform::Doorbell;

pub fn define(native: RModule) -> Result<(), Error> {
    native.define_singleton_method("listen", function!(listen, 1))?;
    native.define_singleton_method("stop_listening", function!(|ruby: &Ruby| in_sampler(ruby, live::stop), 0))?;
    native.define_singleton_method("socket_path", function!(|ruby: &Ruby| in_sampler(ruby, live::socket_path), 0))?;
    native.define_singleton_method("free_signal", function!(Doorbell::free_signal, 0))?;
    native.define_singleton_method("doorbell=", function!(live::set_doorbell, 1))?;
    native.define_singleton_method("take_order", function!(take_order, 0))
}

/// Takes the folders to try in turn, and says why each that was tried would not do.
fn listen(ruby: &Ruby, bases: Vec<PathBuf>) -> Result<Vec<String>, Error> {
    in_sampler(ruby, || live::start(bases))
}

/// A client's descriptor, which is the caller's to close, and what it asks for.
fn take_order(ruby: &Ruby) -> Result<Option<(i32, Value)>, Error> {
    in_sampler(ruby, live::take_order)?.map(|(fd, order)| Ok((fd, json::to_ruby(ruby, &order)?))).transpose()
}
