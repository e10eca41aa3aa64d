//! Numbers from text, and ranges.

use regorus::Value;

use super::{Builtin, guard};
use crate::rego::limits::{self, ENTRY_BYTES};
use crate::rego::value;

pub const ALL: &[Builtin] = &[
    ("to_number", 1, to_number),
    ("ceil", 1, |arguments| rounded(arguments, f64::ceil)),
    ("floor", 1, |arguments| rounded(arguments, f64::floor)),
    ("numbers.range", 2, |bounds| range(bounds, 1)),
    ("numbers.range_step", 3, |bounds| range(bounds, bound(bounds, 2)?)),
];

/// OPA loses the sign of a number between -1 and 0, so there `ceil` is 1 and `floor` is 0.
fn rounded(arguments: &[Value], round: fn(f64) -> f64) -> Option<Value> {
    let number = arguments.first()?;
    if number.as_number().ok()?.is_integer() {
        return Some(number.clone());
    }
    let fraction = value::float(number)?;
    Some((round(if fraction > -1.0 { fraction.abs() } else { fraction }) as i64).into())
}

/// Accepts what Go's `ParseFloat` does, such as `007`, `+1` and `.5`.
fn to_number(arguments: &[Value]) -> Option<Value> {
    match arguments.first()? {
        Value::Null | Value::Bool(false) => Some(0_u64.into()),
        Value::Bool(true) => Some(1_u64.into()),
        number @ Value::Number(_) => Some(number.clone()),
        Value::String(text) => {
            let text = without_underscores(text)?;
            let float = hexadecimal(&text).or_else(|| text.parse().ok()).filter(|float: &f64| float.is_finite())?;
            let is_whole = float.fract() == 0.0 && float.abs() < 1e15;
            let is_integer = text.bytes().skip(1).all(|byte| byte.is_ascii_digit());
            let exact = is_integer.then(|| Value::from_numeric_string(&text).ok()).flatten();
            Some(exact.unwrap_or(if is_whole { (float as i64).into() } else { float.into() }))
        }
        _ => None,
    }
}

/// An underscore may stand between digits, and after `0x`.
fn without_underscores(text: &str) -> Option<String> {
    let radix = if text.contains(['x', 'X']) { 16 } else { 10 };
    let is_digit = |character: char| character.is_digit(radix);
    let parts: Vec<&str> = text.split('_').collect();
    let is_sound = parts.windows(2).all(|pair| {
        matches!(pair, [before, after] if (before.ends_with(is_digit) || before.ends_with(['x', 'X'])) && after.starts_with(is_digit))
    });
    is_sound.then(|| parts.concat())
}

/// Such as `0x1.8p3`. The exponent is required.
fn hexadecimal(text: &str) -> Option<f64> {
    let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text).to_ascii_lowercase();
    let (digits, exponent) = unsigned.strip_prefix("0x")?.split_once('p')?;
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    let mut digits = whole.chars().chain(fraction.chars()).peekable();
    digits.peek()?;
    let mantissa = digits.try_fold(0.0, |total, digit| Some(total * 16.0 + f64::from(digit.to_digit(16)?)))?;
    let exponent = f64::from(exponent.parse::<i32>().ok()?) - 4.0 * fraction.len() as f64;
    let size = if mantissa == 0.0 { 0.0 } else { mantissa * exponent.exp2() };
    Some(if text.starts_with('-') { -size } else { size })
}

/// OPA counts inexactly beyond 64 bits.
fn bound(arguments: &[Value], index: usize) -> Option<i64> {
    let number = arguments.get(index)?.as_number().ok().filter(|number| number.is_integer())?;
    number.as_i64().or_else(|| guard::too_large("numbers.range"))
}

fn range(bounds: &[Value], step: i64) -> Option<Value> {
    let (first, last) = (bound(bounds, 0)?, bound(bounds, 1)?);
    let steps = first.abs_diff(last).checked_div(u64::try_from(step).ok()?)?;
    limits::reserve(usize::try_from(steps).unwrap_or(usize::MAX).saturating_mul(ENTRY_BYTES))?;
    let step = if first <= last { step } else { -step };
    let numbers = std::iter::successors(Some(first), |number| number.checked_add(step));
    Some(numbers.take(usize::try_from(steps).ok()? + 1).map(Value::from).collect::<Vec<_>>().into())
}
