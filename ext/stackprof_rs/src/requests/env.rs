//! What is read of a Rack env.

use magnus::value::Lazy;
use magnus::{RArray, RHash, RString, Ruby, Value, prelude::*};

use crate::vm::{self, plain};

macro_rules! keys {
    ($($name:ident = $text:literal,)*) => {
        $(pub static $name: Lazy<RString> = Lazy::new(|ruby| frozen(ruby, $text));)*

        /// Makes the keys now, so that reading an env allocates nothing.
        pub fn prepare(ruby: &Ruby) {
            $(Lazy::force(&$name, ruby);)*
        }
    };
}

keys! {
    VERB = "REQUEST_METHOD",
    SCRIPT_NAME = "SCRIPT_NAME",
    PATH_INFO = "PATH_INFO",
    QUERY = "QUERY_STRING",
    PROFILE_HEADER = "HTTP_X_PROFILE",
    REQUEST_START = "HTTP_X_REQUEST_START",
    QUEUE_START = "HTTP_X_QUEUE_START",
    BODY_WAIT_MS = "puma.request_body_wait",
    RESPONSE_FINISHED = "rack.response_finished",
    ENDPOINT = "stackprof_rs.endpoint",
    ENDPOINT_LABEL = "endpoint",
    SINATRA_ROUTE = "sinatra.route",
    RAILS_REQUEST_ID = "action_dispatch.request_id",
    RAILS_EXCEPTION = "action_dispatch.exception",
    REQUEST_ID_HEADER = "HTTP_X_REQUEST_ID",
}

fn frozen(ruby: &Ruby, text: &str) -> RString {
    let key = ruby.str_new(text);
    key.freeze();
    key
}

pub fn get(ruby: &Ruby, env: RHash, key: &Lazy<RString>) -> Option<Value> {
    Some(plain::entry(env, ruby.get_inner(key))).filter(|value| value.to_bool())
}

/// What is missing, or is no String, reads as empty.
pub fn with_bytes<T>(ruby: &Ruby, env: RHash, key: &Lazy<RString>, read: impl FnOnce(&[u8]) -> T) -> T {
    match get(ruby, env, key).and_then(RString::from_value) {
        Some(text) => vm::with_bytes(text, read),
        None => read(b""),
    }
}

/// With `?profile=1` or `X-Profile: 1`.
pub fn asks_for_profile(ruby: &Ruby, env: RHash) -> bool {
    with_bytes(ruby, env, &QUERY, |query| query.split(|&byte| byte == b'&').any(|pair| pair == b"profile=1"))
        || with_bytes(ruby, env, &PROFILE_HEADER, |value| value == b"1")
}

pub fn callbacks_after_response(ruby: &Ruby, env: RHash) -> Option<RArray> {
    get(ruby, env, &RESPONSE_FINISHED).and_then(RArray::from_value)
}

/// The name that the app or its router has put there.
pub fn chosen_endpoint(ruby: &Ruby, env: RHash) -> Option<Value> {
    get(ruby, env, &ENDPOINT).or_else(|| get(ruby, env, &SINATRA_ROUTE))
}
