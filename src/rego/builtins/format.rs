//! `sprintf`, as Go does it: a mistake in the format shows in the message, and never makes the message vanish.

use regorus::Value;

use super::{Builtin, text};
use crate::rego::{limits, value};
use crate::text::hex;

/// Go's limit on a width or a precision.
const WIDEST: usize = 1_000_000;

pub const ALL: &[Builtin] = &[("sprintf", 2, sprintf)];

/// A value as OPA hands it to Go.
enum Argument {
    Integer(i128),
    Float(f64),
    Text(String),
}

/// What stands between `%` and the verb.
#[derive(Default)]
struct Style<'a> {
    flags: &'a str,
    width: usize,
    precision: Option<usize>,
}

fn sprintf(arguments: &[Value]) -> Option<Value> {
    let (mut rest, values) = (text(arguments, 0)?, arguments.get(1)?.as_array().ok()?);
    limits::reserve(limits::size(arguments.get(1)?)?)?;
    let values: Vec<Argument> = values.iter().map(Argument::of).collect();
    let (mut result, mut next, mut is_reordered) = (String::new(), 0, false);
    while let Some((literal, directive)) = rest.split_once('%') {
        result += literal;
        rest = directive.trim_start_matches(['+', '-', '#', ' ', '0']);
        let flags = directive.strip_suffix(rest)?;
        let width = take_number(&mut rest).unwrap_or(0);
        let precision = take(&mut rest, '.').then(|| take_number(&mut rest).unwrap_or(0));
        if take(&mut rest, '[') {
            next = take_number(&mut rest).and_then(|position| position.checked_sub(1)).unwrap_or(usize::MAX);
            is_reordered = take(&mut rest, ']');
        }
        let Some(verb) = rest.chars().next() else {
            result += "%!(NOVERB)";
            break;
        };
        take(&mut rest, verb);
        match values.get(next) {
            _ if verb == '%' => result.push('%'),
            Some(value) => {
                result += &value.formatted(verb, &Style { flags, width, precision });
                next += 1;
            }
            None => result += &format!("%!{verb}({})", if is_reordered { "BADINDEX" } else { "MISSING" }),
        }
        limits::reserve(0)?;
    }
    result += rest;
    if let Some(extra @ [_, ..]) = values.get(next..).filter(|_| !is_reordered) {
        result += &format!("%!(EXTRA {})", extra.iter().map(Argument::with_type).collect::<Vec<_>>().join(", "));
    }
    Some(result.into())
}

fn take(text: &mut &str, wanted: char) -> bool {
    text.strip_prefix(wanted).map(|rest| *text = rest).is_some()
}

fn take_number(text: &mut &str) -> Option<usize> {
    let rest = text.trim_start_matches(|c: char| c.is_ascii_digit());
    let digits = std::mem::replace(text, rest).strip_suffix(rest)?;
    digits.parse().ok().filter(|number| *number <= WIDEST)
}

impl Argument {
    fn of(value: &Value) -> Self {
        match value {
            Value::String(text) => Self::Text(text.to_string()),
            Value::Number(number) => {
                number.as_i128().map_or_else(|| Self::Float(value::float(value).unwrap_or_default()), Self::Integer)
            }
            _ => Self::Text(as_rego(value)),
        }
    }

    fn with_type(&self) -> String {
        format!("{}={}", self.type_name(), self.formatted('v', &Style::default()))
    }

    fn type_name(&self) -> &'static str {
        match self {
            Self::Integer(_) => "int",
            Self::Float(_) => "float64",
            Self::Text(_) => "string",
        }
    }

    fn formatted(&self, verb: char, style: &Style) -> String {
        // Rust's formatting takes no more.
        let digits = style.precision.unwrap_or(6).min(u16::MAX.into());
        let (is_negative, body) = match (self, verb) {
            (_, 'T') => (None, self.type_name().into()),
            (Self::Text(text), 'v') if style.flags.contains('#') => (None, quoted(text)),
            (Self::Text(text), 's' | 'v') => (None, text.chars().take(style.precision.unwrap_or(usize::MAX)).collect()),
            (Self::Text(text), 'q') => (None, quoted(text)),
            (Self::Text(text), 'x' | 'X') => (None, hex(text.as_bytes())),
            (Self::Integer(number), 'd' | 'v') => (Some(*number < 0), number.unsigned_abs().to_string()),
            (Self::Integer(number), 's') if i64::try_from(*number).is_err() => (None, number.to_string()),
            (Self::Integer(number), 'x' | 'X') => (Some(*number < 0), format!("{:x}", number.unsigned_abs())),
            (Self::Integer(number), 'o') => (Some(*number < 0), format!("{:o}", number.unsigned_abs())),
            (Self::Integer(number), 'b') => (Some(*number < 0), format!("{:b}", number.unsigned_abs())),
            (Self::Integer(number), 'c') => {
                (None, u32::try_from(*number).ok().and_then(char::from_u32).unwrap_or('\u{fffd}').into())
            }
            (Self::Float(number), 'f' | 'F') => (Some(*number < 0.0), format!("{:.digits$}", number.abs())),
            (Self::Float(number), 'e' | 'E') => {
                (Some(*number < 0.0), go_exponent(&format!("{:.digits$e}", number.abs())))
            }
            (Self::Float(number), 'v' | 'g' | 'G') => (Some(*number < 0.0), shortest(number.abs())),
            _ => return format!("%!{verb}({}={})", self.type_name(), self.formatted('v', style)),
        };
        let is_integer = is_negative.is_some() && matches!(self, Self::Integer(_));
        let zeros = style.precision.filter(|_| is_integer).map_or(0, |digits| digits.saturating_sub(body.len()));
        let body = "0".repeat(zeros) + &body;
        let body = if matches!(verb, 'X' | 'E' | 'G') { body.to_uppercase() } else { body };
        let sign = match is_negative {
            Some(true) => "-",
            Some(false) if style.flags.contains('+') && verb != 'v' => "+",
            _ => "",
        };
        let padding = style.width.saturating_sub(sign.len() + body.chars().count());
        if style.flags.contains('-') {
            [sign, &body, &" ".repeat(padding)].concat()
        } else if style.flags.contains('0') && !(is_integer && style.precision.is_some()) {
            [sign, &"0".repeat(padding), &body].concat()
        } else {
            [&" ".repeat(padding), sign, &body].concat()
        }
    }
}

fn shortest(number: f64) -> String {
    if (1e-4..1e6).contains(&number) { number.to_string() } else { go_exponent(&format!("{number:e}")) }
}

/// `1.5e3` as `1.5e+03`.
fn go_exponent(text: &str) -> String {
    let (digits, exponent) = text.split_once('e').unwrap_or((text, "0"));
    format!("{digits}e{:+03}", exponent.parse::<i32>().unwrap_or_default())
}

fn quoted(text: &str) -> String {
    let mut result = String::from('"');
    for character in text.chars() {
        match character {
            '"' | '\\' | '\n' | '\r' | '\t' => result.extend(character.escape_default()),
            _ if character.is_ascii_control() => result += &format!("\\x{:02x}", u32::from(character)),
            _ => result.push(character),
        }
    }
    result + "\""
}

/// A value as it is written in Rego.
fn as_rego(value: &Value) -> String {
    let entries = || value::entries(value).into_iter().flatten().map(as_rego).collect::<Vec<_>>().join(", ");
    match value {
        Value::String(text) => quoted(text),
        Value::Array(_) => format!("[{}]", entries()),
        Value::Set(items) if items.is_empty() => "set()".into(),
        Value::Set(_) => format!("{{{}}}", entries()),
        Value::Object(fields) => {
            let fields = fields.iter_sorted().map(|(key, field)| format!("{}: {}", as_rego(key), as_rego(field)));
            format!("{{{}}}", fields.collect::<Vec<_>>().join(", "))
        }
        _ => value::to_json(value).to_string(),
    }
}
