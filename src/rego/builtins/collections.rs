//! Arrays, sets and objects.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Index;

use regorus::Value;

use super::{Builtin, guard};
use crate::rego::{limits, secret_data, value};

pub const ALL: &[Builtin] = &[
    ("any", 1, |values| Some(value::entries(values.first()?)?.any(is_true).into())),
    ("all", 1, |values| Some(value::entries(values.first()?)?.all(is_true).into())),
    ("cast_array", 1, |values| Some(value::entries(values.first()?)?.cloned().collect::<Vec<_>>().into())),
    ("cast_set", 1, |values| Some(value::entries(values.first()?)?.cloned().collect::<BTreeSet<_>>().into())),
    ("cast_string", 1, |values| values.first().filter(|value| matches!(value, Value::String(_))).cloned()),
    ("cast_boolean", 1, |values| values.first().filter(|value| matches!(value, Value::Bool(_))).cloned()),
    ("cast_null", 1, |values| values.first().filter(|value| matches!(value, Value::Null)).cloned()),
    ("cast_object", 1, |values| values.first().filter(|value| matches!(value, Value::Object(_))).cloned()),
    ("count", 1, count),
    ("array.flatten", 1, flatten),
    ("object.get", 3, get),
    ("object.subset", 2, subset),
    ("object.union", 2, union_of),
    ("object.union_n", 1, |values| union_of(values.first()?.as_array().ok()?.as_slice())),
];

fn is_true(value: &Value) -> bool {
    matches!(value, Value::Bool(true))
}

/// regorus would count a string's UTF-16 units.
fn count(arguments: &[Value]) -> Option<Value> {
    Some(Value::from(match arguments.first()? {
        Value::String(text) => text.chars().count(),
        Value::Array(items) => items.len(),
        Value::Set(items) => items.len(),
        Value::Object(fields) => fields.len(),
        _ => return None,
    }))
}

fn flatten(arguments: &[Value]) -> Option<Value> {
    let mut flat = Vec::new();
    for item in arguments.first()?.as_array().ok()?.iter() {
        flat.extend_from_slice(if let Value::Array(inner) = item {
            inner.as_slice()
        } else {
            std::slice::from_ref(item)
        });
        limits::reserve(0)?;
    }
    Some(flat.into())
}

fn get(arguments: &[Value]) -> Option<Value> {
    let [object @ Value::Object(_), key, default] = arguments else { return None };
    let path = if let Value::Array(path) = key { path.as_slice() } else { std::slice::from_ref(key) };
    let found =
        path.iter().fold(object, |part, key| if secret_data::is_withheld(part) { part } else { part.index(key) });
    if secret_data::is_withheld(found) {
        return limits::stop_for_secret_data();
    }
    Some(if matches!(found, Value::Undefined) { default } else { found }.clone())
}

fn subset(arguments: &[Value]) -> Option<Value> {
    use Value::{Array, Object, Set};
    let is_comparable = matches!(arguments, [Object(_), Object(_)] | [Array(_), Array(_) | Set(_)] | [Set(_), Set(_)]);
    is_comparable.then(|| guard::call_by_name("object.subset", arguments))?
}

fn union_of(objects: &[Value]) -> Option<Value> {
    objects.iter().try_fold(Value::new_object(), |merged, object| {
        limits::check_time()?;
        limits::size(object)?;
        matches!(object, Value::Object(_)).then(|| union(&merged, object))
    })
}

fn union(lower: &Value, upper: &Value) -> Value {
    let (Value::Object(lower), Value::Object(upper)) = (lower, upper) else { return upper.clone() };
    let mut merged: BTreeMap<_, _> = lower.iter().map(|(key, field)| (key.clone(), field.clone())).collect();
    for (key, field) in upper.iter() {
        merged.insert(key.clone(), lower.get(key).map_or_else(|| field.clone(), |own| union(own, field)));
    }
    merged.into()
}
