//! Numbers from text, and ranges.

use regorus::Value;

use super::{Builtin, integer};
use crate::rego::limits::{self, ENTRY_BYTES};

pub const ALL: &[Builtin] = &[
    ("to_number", 1, to_number),
    ("numbers.range", 2, |bounds| range(bounds, 1)),
    ("numbers.range_step", 3, |bounds| range(bounds, integer(bounds, 2)?)),
];

/// Accepts what Go's `ParseFloat` does, such as `007`, `+1` and `.5`.
fn to_number(arguments: &[Value]) -> Option<Value> {
    match arguments.first()? {
        Value::Null | Value::Bool(false) => Some(0_u64.into()),
        Value::Bool(true) => Some(1_u64.into()),
        number @ Value::Number(_) => Some(number.clone()),
        Value::String(text) => text.parse::<i128>().map(Value::from).ok().or_else(|| {
            let float = text.parse::<f64>().ok().filter(|float| float.is_finite())?;
            Some(if float.fract() == 0.0 && float.abs() < 1e15 { (float as i64).into() } else { float.into() })
        }),
        _ => None,
    }
}

fn range(bounds: &[Value], step: i64) -> Option<Value> {
    let (first, last) = (integer(bounds, 0)?, integer(bounds, 1)?);
    let steps = first.abs_diff(last).checked_div(u64::try_from(step).ok()?)?;
    limits::reserve(usize::try_from(steps).unwrap_or(usize::MAX).saturating_mul(ENTRY_BYTES))?;
    let step = if first <= last { step } else { -step };
    let numbers = std::iter::successors(Some(first), |number| number.checked_add(step));
    Some(numbers.take(usize::try_from(steps).ok()? + 1).map(Value::from).collect::<Vec<_>>().into())
}
