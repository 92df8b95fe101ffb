//! The Ruby extension. `api` is what Ruby calls, `live` answers other processes, `requests` follows requests and jobs,
//! and `sampler` takes the samples. `vm` is all that touches CRuby's C API, and `platform`
//! all that the sampler asks of the system.

// The portable build leaves out callers, and with them the only use of some of what remains.
#![cfg_attr(not(feature = "linux"), allow(dead_code))]

mod api;
#[cfg(feature = "linux")]
mod live;
mod platform;
mod requests;
mod sampler;
#[allow(unsafe_code)]
mod vm;

use platform::spare_stack;

#[magnus::init]
fn init(ruby: &magnus::Ruby) -> Result<(), magnus::Error> {
    vm::check_version(ruby)?;
    spare_stack::prepare();
    sampler::on_load(ruby);
    api::define(ruby)
}
