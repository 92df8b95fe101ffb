//! The Ruby extension. `api` is what Ruby calls, `sampler` does the work, and `vm` is all that touches CRuby's C API.

mod api;
mod sampler;
#[allow(unsafe_code)]
mod vm;

use stackprof_linux::sys::spare_stack;

#[magnus::init]
fn init(ruby: &magnus::Ruby) -> Result<(), magnus::Error> {
    vm::check_version(ruby)?;
    spare_stack::prepare();
    sampler::on_load(ruby);
    api::define(ruby)
}
