//! Between [`Json`] and regorus's values.

use std::cell::RefCell;
use std::collections::HashMap;

use regorus::Value;
use regorus::value::Object;
use serde_json::Number;

use super::reach::Reach;
use super::{Error, bytes};
use crate::json::{Json, MAX_DEPTH, View};
use crate::message::Message;

/// Arrays and objects that were converted, by the address of their entries. Holding the [`Json`] keeps that address
/// from being reused, and makes whoever writes to it copy it first.
#[derive(Default)]
pub struct Memo(RefCell<HashMap<usize, (Json, Value)>>);

impl Memo {
    /// So many levels of a value are remembered, as other policies read its parts, or it again after a small change.
    const LEVELS: usize = 3;

    /// Converts what can be reached, and leaves out the rest.
    pub fn convert(&self, json: &Json, reach: &Reach) -> Result<Value, Error> {
        match json.view() {
            View::Object(_) if !reach.is_whole => {
                let present = reach.fields.iter().filter_map(|(key, reach)| Some((key, json.get(key)?, reach)));
                object(present.map(|(key, field, reach)| Ok((key.as_str().into(), self.convert(field, reach)?))))
            }
            _ => self.whole(json, Self::LEVELS),
        }
    }

    fn whole(&self, json: &Json, levels: usize) -> Result<Value, Error> {
        let address = match json.view() {
            View::Array(items @ [_, ..]) => items.as_ptr().addr(),
            View::Object(fields @ [_, ..]) => fields.as_ptr().addr(),
            _ => return from_json(json),
        };
        if let Some((_, value)) = self.0.borrow().get(&address) {
            return Ok(value.clone());
        }
        let value = if levels > 1 && json.is_object() {
            one_level(json, |part| self.whole(part, levels - 1))
        } else {
            from_json(json)
        }?;
        self.0.borrow_mut().insert(address, (json.clone(), value.clone()));
        Ok(value)
    }
}

pub fn from_json(json: &Json) -> Result<Value, Error> {
    one_level(json, from_json)
}

fn one_level(json: &Json, part: impl Fn(&Json) -> Result<Value, Error>) -> Result<Value, Error> {
    Ok(match json.view() {
        View::Null => Value::Null,
        View::Bool(value) => value.into(),
        View::Number(number) => (number.as_i64().map(Value::from))
            .or_else(|| number.as_u64().map(Value::from))
            .unwrap_or_else(|| number.as_f64().unwrap_or_default().into()),
        View::String(text) => Value::from(&**text),
        View::Array(items) => items.iter().map(part).collect::<Result<Vec<_>, _>>()?.into(),
        View::Object(fields) => object(fields.iter().map(|(key, field)| Ok((Value::from(&**key), part(field)?))))?,
        View::Opaque(_) => {
            return Err(Error::policy(Message::new(
                "Rego cannot read a value that is nested over {} levels deep, or a number out of range",
                &[&usize::from(MAX_DEPTH)],
            )));
        }
    })
}

fn object(fields: impl Iterator<Item = Result<(Value, Value), Error>>) -> Result<Value, Error> {
    fields.collect::<Result<Object, Error>>().map(Value::from)
}

/// The entries of an array or a set.
pub fn entries(value: &Value) -> Option<Box<dyn Iterator<Item = &Value> + '_>> {
    match value {
        Value::Array(items) => Some(Box::new(items.iter())),
        Value::Set(items) => Some(Box::new(items.iter_sorted())),
        _ => None,
    }
}

/// The nearest float, also to an integer that has no exact one.
pub fn float(value: &Value) -> Option<f64> {
    let number = value.as_number().ok()?;
    number.as_f64().or_else(|| number.format_decimal().parse().ok())
}

/// For a value that `limits::size` has accepted. As in OPA, a key that is not a string becomes its JSON text.
pub fn to_json(value: &Value) -> Json {
    match value {
        Value::Null | Value::Undefined => Json::NULL,
        Value::Bool(value) => (*value).into(),
        Value::Number(number) => (number.as_i64().map(Number::from))
            .or_else(|| number.as_u64().map(Number::from))
            .or_else(|| float(value).and_then(Number::from_f64))
            .map_or(Json::NULL, Json::from),
        Value::String(text) => Json::from(&*bytes::replaced(text)),
        Value::Array(_) | Value::Set(_) => entries(value).into_iter().flatten().map(to_json).collect(),
        Value::Object(fields) => Json::object(fields.iter_sorted().map(|(key, field)| {
            (
                key.as_string().map_or_else(|_| to_json(key).to_string(), |key| bytes::replaced(key).into()),
                to_json(field),
            )
        })),
    }
}
