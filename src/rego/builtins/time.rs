//! Times and durations, as Go reads them.

use jiff::civil::Date;
use jiff::tz::{TimeZone, TimeZoneDatabase};
use jiff::{Span, Timestamp, ZonedDateTime};
use regorus::Value;

use super::{Builtin, integer, remembered, text, time_layout};
use crate::rego::limits;

const HOUR: u64 = 3_600_000_000_000;

pub const ALL: &[Builtin] = &[
    ("time.now_ns", 0, |_| remembered::once("time.now_ns", &[], || in_nanoseconds(Timestamp::now()))),
    ("time.parse_duration_ns", 1, |arguments| duration(text(arguments, 0)?).map(Value::from)),
    ("time.parse_ns", 2, |arguments| time_layout::parse(text(arguments, 0)?, text(arguments, 1)?).map(Value::from)),
    ("time.format", 1, format),
    ("time.date", 1, |arguments| {
        zoned(arguments.first()?).map(|time| numbers([time.year().into(), time.month().into(), time.day().into()]))
    }),
    ("time.clock", 1, |arguments| {
        zoned(arguments.first()?).map(|time| numbers([time.hour(), time.minute(), time.second()].map(i64::from)))
    }),
    ("time.weekday", 1, |arguments| Some(time_layout::format("Monday", &zoned(arguments.first()?)?).into())),
    ("time.diff", 2, diff),
    ("time.add_date", 4, add_date),
    ("time.parse_rfc3339_ns", 1, |arguments| time_layout::parse("RFC3339", text(arguments, 0)?).map(Value::from)),
];

/// An argument that is nanoseconds, or a list of those and a zone's name. `Local` is UTC, as in OPA's image, so that
/// a verdict does not depend on the machine.
fn zoned(argument: &Value) -> Option<ZonedDateTime> {
    let parts = argument.as_array().map_or(std::slice::from_ref(argument), |parts| parts.as_slice());
    let zone = match parts.get(1).map_or(Some(""), |_| text(parts, 1))? {
        "" | "Local" => TimeZone::UTC,
        // Unlike this database, Go minds the case of a name.
        name => TimeZoneDatabase::bundled().get(name).ok().filter(|zone| zone.iana_name() == Some(name))?,
    };
    Some(Timestamp::from_nanosecond(integer(parts, 0)?.into()).ok()?.to_zoned_datetime(zone))
}

fn in_nanoseconds(time: Timestamp) -> Option<Value> {
    i64::try_from(time.as_nanosecond()).ok().map(Value::from)
}

fn numbers(numbers: [i64; 3]) -> Value {
    Vec::from(numbers.map(Value::from)).into()
}

fn format(arguments: &[Value]) -> Option<Value> {
    let layout = match arguments.first()? {
        Value::Array(parts) if parts.len() > 2 => text(parts.as_slice(), 2)?,
        _ => "",
    };
    limits::reserve(layout.len() * 10)?;
    Some(
        time_layout::format(if layout.is_empty() { "RFC3339Nano" } else { layout }, &zoned(arguments.first()?)?).into(),
    )
}

/// Years, months, days, hours, minutes and seconds, by the clock of the first one's zone.
fn diff(arguments: &[Value]) -> Option<Value> {
    let first = zoned(arguments.first()?)?;
    let second = zoned(arguments.get(1)?)?.with_time_zone(first.time_zone().clone());
    let (earlier, later) = ((&first).min(&second), (&first).max(&second));
    let parts = |time: &ZonedDateTime| {
        [time.second(), time.minute(), time.hour(), time.day(), time.month()]
            .map(i16::from)
            .into_iter()
            .chain([time.year()])
    };
    let sizes = [60, 60, 24, earlier.days_in_month().into(), 12, 0];
    let (mut differences, mut borrowed) = (Vec::new(), 0);
    for ((from, to), size) in parts(earlier).zip(parts(later)).zip(sizes) {
        let difference = i64::from(to) - i64::from(from) - borrowed;
        borrowed = i64::from(difference < 0);
        differences.insert(0, Value::from(difference + borrowed * size));
    }
    Some(differences.into())
}

/// A day that the month lacks runs over into the next, so a month after 31 January is in March.
fn add_date(arguments: &[Value]) -> Option<Value> {
    let (time, [years, months, days]) = (zoned(arguments.first()?)?, [1, 2, 3].map(|index| integer(arguments, index)));
    let months = i64::from(time.year())
        .checked_add(years?)?
        .checked_mul(12)?
        .checked_add(i64::from(time.month()) - 1)?
        .checked_add(months?)?;
    let first = Date::new(months.div_euclid(12).try_into().ok()?, months.rem_euclid(12) as i8 + 1, 1).ok()?;
    let days = Span::new().try_days(days?.checked_add(i64::from(time.day()) - 1)?).ok()?;
    let local = first.checked_add(days).ok()?.to_datetime(time.time());
    // The second round settles a time near a change of the clocks.
    let by_offset_at = |near| time.time_zone().to_offset(near).to_timestamp(local).ok();
    in_nanoseconds(by_offset_at(by_offset_at(TimeZone::UTC.to_timestamp(local).ok()?)?)?)
}

/// With the days, weeks and years that OPA adds.
fn duration(text: &str) -> Option<i64> {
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
