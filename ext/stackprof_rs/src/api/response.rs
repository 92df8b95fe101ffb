//! The parts of a Rack response that run after the app has returned: a streaming body, and the callbacks in
//! `rack.response_finished`. Each is wrapped, so that it runs as part of its request. Nothing here calls a Ruby method.

use std::sync::OnceLock;

use magnus::value::{LazyId, Opaque};
use magnus::{IntoValue, RArray, RClass, RHash, Ruby, Value, prelude::*};

use crate::requests;
use crate::vm::plain;

static BODY_CLASS: OnceLock<Opaque<RClass>> = OnceLock::new();
static CALLBACK_CLASS: OnceLock<Opaque<RClass>> = OnceLock::new();

pub fn set_wrappers(ruby: &Ruby, body: RClass, callback: RClass) {
    for (kept, class) in [(&BODY_CLASS, body), (&CALLBACK_CLASS, callback)] {
        ruby.gc_register_mark_object(class);
        kept.get_or_init(|| class.into());
    }
}

/// The response to give to the server, with a wrapper that ends the request. `None` if the request can end now.
pub fn follow(ruby: &Ruby, request: u64, env: RHash, response: RArray) -> Option<RArray> {
    let has_callbacks = wrap_callbacks(ruby, request, env).is_some();
    let [status, headers, body] = [0, 1, 2].map(|index| plain::element(response, index));
    if body.is_nil() || plain::is_plain_array(ruby, body) {
        return has_callbacks.then_some(response);
    }
    let body = wrap(ruby, ruby.get_inner(*BODY_CLASS.get()?), body, request, !has_callbacks);
    Some(ruby.ary_new_from_values(&[status, headers, body]))
}

/// From 8.1, Rails finishes a request in such a callback. Servers call them from last to first.
fn wrap_callbacks(ruby: &Ruby, request: u64, env: RHash) -> Option<()> {
    let class = ruby.get_inner(*CALLBACK_CLASS.get()?);
    let callbacks = requests::callbacks_after_response(ruby, env).filter(|it| !it.is_empty() && !it.is_frozen())?;
    for index in 0..callbacks.len() {
        plain::set_element(callbacks, index, wrap(ruby, class, plain::element(callbacks, index), request, index == 0));
    }
    Some(())
}

fn wrap(ruby: &Ruby, class: RClass, wrapped: Value, request: u64, ends_request: bool) -> Value {
    static NAMES: [LazyId; 3] = [LazyId::new("@wrapped"), LazyId::new("@request"), LazyId::new("@ends_request")];
    let values = [wrapped, request.into_value_with(ruby), ends_request.into_value_with(ruby)];
    plain::make(class, &[0, 1, 2].map(|index| (LazyId::get_inner_with(&NAMES[index], ruby), values[index])))
}
