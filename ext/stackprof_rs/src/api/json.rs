//! Metadata between Ruby and JSON. Ruby's own `json` is a gem, whose version is the app's to choose.

use magnus::r_hash::ForEach;
use magnus::{Error, Float, Integer, IntoValue, RArray, RHash, RString, Ruby, Value, prelude::*};
use serde_json::{Map, Value as Json};

use crate::vm;

/// Takes what `Metadata.plain` makes: String keys, and values that JSON holds.
pub fn object_from_ruby(ruby: &Ruby, hash: RHash) -> Result<Map<String, Json>, Error> {
    let mut object = Map::new();
    hash.foreach(|key: RString, value: Value| {
        object.insert(vm::from_ruby_text(ruby, key), from_ruby(ruby, value)?);
        Ok(ForEach::Continue)
    })?;
    Ok(object)
}

pub fn from_ruby(ruby: &Ruby, value: Value) -> Result<Json, Error> {
    Ok(if let Some(hash) = RHash::from_value(value) {
        object_from_ruby(ruby, hash)?.into()
    } else if let Some(array) = RArray::from_value(value) {
        array.into_iter().map(|element| from_ruby(ruby, element)).collect::<Result<_, _>>()?
    } else if let Some(string) = RString::from_value(value) {
        vm::from_ruby_text(ruby, string).into()
    } else if let Some(integer) = Integer::from_value(value) {
        integer.to_i64()?.into()
    } else if let Some(float) = Float::from_value(value) {
        float.to_f64().into()
    } else if value.is_nil() {
        Json::Null
    } else {
        value.to_bool().into()
    })
}

pub fn object_to_ruby(ruby: &Ruby, object: &Map<String, Json>) -> Result<RHash, Error> {
    let hash = ruby.hash_new();
    for (key, value) in object {
        hash.aset(vm::dynamic_symbol(ruby, key), to_ruby(ruby, value)?)?;
    }
    Ok(hash)
}

pub fn to_ruby(ruby: &Ruby, json: &Json) -> Result<Value, Error> {
    Ok(match json {
        Json::Null => ruby.qnil().as_value(),
        Json::Bool(flag) => flag.into_value_with(ruby),
        Json::Number(number) => match number.as_i64() {
            Some(integer) => integer.into_value_with(ruby),
            None => number.as_f64().into_value_with(ruby),
        },
        Json::String(text) => text.as_str().into_value_with(ruby),
        Json::Array(elements) => ruby.ary_try_from_iter(elements.iter().map(|json| to_ruby(ruby, json)))?.as_value(),
        Json::Object(object) => object_to_ruby(ruby, object)?.as_value(),
    })
}
