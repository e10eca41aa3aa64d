//! Durations as Go reads them, with the days, weeks and years that OPA adds.

use regorus::Value;

use super::{Builtin, text};

const HOUR: u64 = 3_600_000_000_000;

pub const ALL: &[Builtin] = &[("time.parse_duration_ns", 1, |arguments| parse(text(arguments, 0)?).map(Value::from))];

fn parse(text: &str) -> Option<i64> {
    let mut rest = text.strip_prefix(['-', '+']).unwrap_or(text);
    if matches!(rest, "" | "0") {
        return (rest == "0").then_some(0);
    }
    let is_of_number = |character: char| character.is_ascii_digit() || character == '.';
    let mut total = 0_u64;
    while !rest.is_empty() {
        let (number, after) = rest.split_at_checked(rest.find(|character| !is_of_number(character))?)?;
        let (unit, after) = after.split_at_checked(after.find(is_of_number).unwrap_or(after.len()))?;
        let in_hours = |hours: f64| nanoseconds(&(number.parse::<f64>().ok()? * hours).to_string(), HOUR);
        total = total.checked_add(match unit {
            "ns" => nanoseconds(number, 1),
            "us" | "\u{b5}s" | "\u{3bc}s" => nanoseconds(number, 1_000),
            "ms" => nanoseconds(number, 1_000_000),
            "s" => nanoseconds(number, HOUR / 3_600),
            "m" => nanoseconds(number, HOUR / 60),
            "h" => nanoseconds(number, HOUR),
            "d" => in_hours(24.0),
            "w" => in_hours(7.0 * 24.0),
            "y" => in_hours(365.0 * 24.0),
            _ => None,
        }?)?;
        rest = after;
    }
    (if text.starts_with('-') { -i128::from(total) } else { total.into() }).try_into().ok()
}

/// The fraction goes through a float, as in Go.
fn nanoseconds(number: &str, unit: u64) -> Option<u64> {
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    if fraction.contains('.') || (whole.is_empty() && fraction.is_empty()) {
        return None;
    }
    let (mut digits, mut scale) = (0_i64, 1.0);
    for digit in fraction.bytes() {
        let Some(longer) = digits.checked_mul(10).and_then(|tens| tens.checked_add((digit - b'0').into())) else {
            break;
        };
        (digits, scale) = (longer, scale * 10.0);
    }
    let whole: u64 = if whole.is_empty() { 0 } else { whole.parse().ok()? };
    whole.checked_mul(unit)?.checked_add((digits as f64 * (unit as f64 / scale)) as u64)
}
