//! `Native::Endpoints`: a process's sums by endpoint.

use std::sync::Arc;

use magnus::{Error, RModule, Ruby, TypedData, Value, function, method, prelude::*};

use super::json;
use crate::requests::{self, Endpoints};

#[magnus::wrap(class = "StackprofRs::Native::Endpoints", free_immediately)]
pub struct NativeEndpoints(pub Arc<Endpoints>);

pub fn define(ruby: &Ruby, native: RModule) -> Result<(), Error> {
    let class = native.define_class("Endpoints", ruby.class_object())?;
    // Looked up now, because `Native` is about to become a private constant.
    NativeEndpoints::class(ruby);
    class.define_singleton_method("new", function!(NativeEndpoints::new, 0))?;
    class.define_method("close", method!(|this: &NativeEndpoints| this.0.close(), 0))?;
    class.define_method("empty?", method!(|this: &NativeEndpoints| this.0.is_empty(), 0))?;
    class.define_method("requests", method!(|this: &NativeEndpoints| this.0.requests(), 0))?;
    class.define_method(
        "count_captured",
        method!(|this: &NativeEndpoints, name: String| this.0.count_captured(&name), 1),
    )?;
    class.define_method(
        "count_unwritten",
        method!(|this: &NativeEndpoints, name: String| this.0.count_unwritten(&name), 1),
    )?;
    class.define_method("take", method!(NativeEndpoints::take, 0))
}

impl NativeEndpoints {
    fn new(ruby: &Ruby) -> Self {
        requests::install(ruby);
        Self(Arc::new(Endpoints::new()))
    }

    fn take(ruby: &Ruby, this: &Self) -> Result<Value, Error> {
        json::to_ruby(ruby, &this.0.take())
    }
}
