//! The real clocks. Test libraries replace `Time.now` and `Process.clock_gettime`, but cannot reach these.

use magnus::{Error, RModule, Ruby, function, prelude::*};

use crate::platform::clock;
use crate::platform::unseen;
use crate::vm;

pub fn define(ruby: &Ruby, native: RModule) -> Result<(), Error> {
    vm::ractor_safe(ruby, || {
        native.define_singleton_method("monotonic_ns", function!(clock::monotonic, 0))?;
        native.define_singleton_method("unix_ns", function!(clock::unix, 0))?;
        native.define_singleton_method("thread_cpu_ns", function!(|| unseen(|| clock::thread_cpu(0)), 0))?;
        native.define_singleton_method("process_cpu_ns", function!(|| unseen(clock::process_cpu), 0))
    })
}
