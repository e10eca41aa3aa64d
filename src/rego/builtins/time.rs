//! Times and durations, as Go reads them.

use regorus::Value;

use super::{Builtin, go_pattern, go_regex, guard, text};

const HOUR: u64 = 3_600_000_000_000;

pub const ALL: &[Builtin] = &[
    ("time.parse_duration_ns", 1, |arguments| duration(text(arguments, 0)?).map(Value::from)),
    ("time.parse_ns", 2, |arguments| parse(text(arguments, 0)?, text(arguments, 1)?)),
    ("time.parse_rfc3339_ns", 1, |arguments| parse("RFC3339", text(arguments, 0)?)),
];

/// The parts of a layout, each before those that it starts with, and what Go takes for them.
const LAYOUT_PARTS: [(&str, &str); 31] = [
    ("January", "[A-Za-z]+"),
    ("Monday", "[A-Za-z]+"),
    ("Jan", "[A-Za-z]{3}"),
    ("Mon", "[A-Za-z]{3}"),
    ("MST", r"[-+A-Za-z\d]+"),
    ("2006", r"\d{4}"),
    ("_2006", r"_\d{4}"),
    ("__2", r" *\d{1,3}"),
    ("_2", r" ?\d\d?"),
    ("002", r"\d{3}"),
    ("01", r"\d\d"),
    ("02", r"\d\d"),
    ("03", r"\d\d"),
    ("04", r"\d\d"),
    ("05", r"[0-5]\d(?:[.,]\d+)?"),
    ("06", r"\d\d"),
    ("15", r"\d\d?"),
    ("1", r"\d\d?"),
    ("2", r"\d\d?"),
    ("3", r"\d\d?"),
    ("4", r"\d\d?"),
    ("5", r"[0-5]?\d(?:[.,]\d+)?"),
    ("PM", "[AP]M"),
    ("pm", "[ap]m"),
    ("Z07:00", r"(?:Z|[-+]\d\d:\d\d)"),
    ("Z0700", r"(?:Z|[-+]\d{4})"),
    ("Z07", r"(?:Z|[-+]\d\d)"),
    ("-07:00", r"[-+]\d\d:\d\d"),
    ("-0700", r"[-+]\d{4}"),
    ("-07", r"[-+]\d\d"),
    (" ", " +"),
];

/// regorus reads the time, but would take more than Go does: a month of one digit, a leap second, a small `z`.
fn parse(layout: &str, text: &str) -> Option<Value> {
    let layout = if layout.starts_with("RFC3339") { "2006-01-02T15:04:05Z07:00" } else { layout };
    let (mut rest, mut form) = (layout, String::new());
    while let Some(first) = rest.chars().next() {
        let known = LAYOUT_PARTS.iter().find_map(|(part, form)| Some((rest.strip_prefix(part)?, (*form).to_owned())));
        let (after, part) = known.unwrap_or((rest.get(first.len_utf8()..)?, go_regex::literal(first)));
        // Seconds bring their own fraction.
        let digits =
            after.strip_prefix(['.', ',']).filter(|digits| part.contains("[.,]") && digits.starts_with(['0', '9']));
        let after_fraction = digits.map(|digits| digits.trim_start_matches(['0', '9']));
        rest = after_fraction.filter(|rest| !rest.starts_with(|next: char| next.is_ascii_digit())).unwrap_or(after);
        form += &part;
    }
    let is_named = ["ANSIC", "UnixDate", "RubyDate", "RFC"].iter().any(|name| layout.starts_with(name));
    if !is_named && !go_pattern(&format!("^{form}$"))?.is_match(text) {
        return None;
    }
    let text = if layout.contains(',') || is_named { text.into() } else { text.replace(',', ".") };
    guard::call_by_name("time.parse_ns", &[layout.into(), text.into()])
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
