//! The order of values. regorus has OPA's, except that it puts a set before an object.

use std::cmp::Ordering;

use regorus::Value;

use super::Builtin;
use crate::rego::{limits, value};

pub const ALL: &[Builtin] = &[
    ("lt", 2, |operands| Some(of_pair(operands)?.is_lt().into())),
    ("lte", 2, |operands| Some(of_pair(operands)?.is_le().into())),
    ("gt", 2, |operands| Some(of_pair(operands)?.is_gt().into())),
    ("gte", 2, |operands| Some(of_pair(operands)?.is_ge().into())),
    ("max", 1, |arguments| entries(arguments)?.max_by(|left, right| compare(left, right)).cloned()),
    ("min", 1, |arguments| entries(arguments)?.min_by(|left, right| compare(left, right)).cloned()),
    ("sort", 1, |arguments| Some(sorted(entries(arguments)?).into_iter().cloned().collect::<Vec<_>>().into())),
];

fn of_pair(operands: &[Value]) -> Option<Ordering> {
    let [left, right] = operands else { return None };
    limits::size(left).and(limits::size(right)).map(|_| compare(left, right))
}

fn entries(arguments: &[Value]) -> Option<impl Iterator<Item = &Value>> {
    arguments.first().filter(|collection| limits::size(collection).is_some()).and_then(value::entries)
}

fn sorted<'a>(values: impl Iterator<Item = &'a Value>) -> Vec<&'a Value> {
    let mut values: Vec<&Value> = values.collect();
    values.sort_by(|left, right| compare(left, right));
    values
}

/// For values that [`limits::size`] has accepted.
fn compare(left: &Value, right: &Value) -> Ordering {
    fn parts(collection: &Value) -> Vec<&Value> {
        match collection {
            Value::Object(fields) => fields.iter_sorted().flat_map(|(key, field)| [key, field]).collect(),
            Value::Set(items) => sorted(items.iter()),
            _ => value::entries(collection).into_iter().flatten().collect(),
        }
    }
    match (left, right) {
        (Value::Object(_), Value::Set(_)) => Ordering::Less,
        (Value::Set(_), Value::Object(_)) => Ordering::Greater,
        (Value::Array(_), Value::Array(_)) | (Value::Set(_), Value::Set(_)) | (Value::Object(_), Value::Object(_)) => {
            let (left, right) = (parts(left), parts(right));
            let mut orders = left.iter().zip(&right).map(|(left, right)| compare(left, right));
            orders.find(|order| order.is_ne()).unwrap_or(left.len().cmp(&right.len()))
        }
        _ => left.cmp(right),
    }
}
