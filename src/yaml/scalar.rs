//! What kubectl makes of an unquoted scalar: YAML 1.1 as go-yaml reads it, then a trip through JSON.

use serde_json::Number;

use crate::json::{Json, Text};

#[derive(Clone, Copy, PartialEq)]
pub enum Plain {
    Null,
    Bool(bool),
    Integer(i64),
    Float(f64),
    String,
}

impl Plain {
    pub fn parse(text: &str) -> Self {
        match text {
            "" | "~" | "null" | "Null" | "NULL" => Self::Null,
            "y" | "Y" | "yes" | "Yes" | "YES" | "true" | "True" | "TRUE" | "on" | "On" | "ON" => Self::Bool(true),
            "n" | "N" | "no" | "No" | "NO" | "false" | "False" | "FALSE" | "off" | "Off" | "OFF" => Self::Bool(false),
            _ if text.starts_with(|first| matches!(first, '0'..='9' | '+' | '-' | '.')) => number(text),
            _ => Self::String,
        }
    }

    /// `None` for infinity and NaN, which JSON cannot hold.
    pub fn to_json(self, text: &Text) -> Option<Json> {
        Some(match self {
            Self::Null => Json::NULL,
            Self::Bool(value) => value.into(),
            Self::Integer(value) => value.into(),
            // Go writes 1.0 as `1`, so the API server sees an integer.
            Self::Float(value) => {
                let whole = value.to_string().parse().ok().and_then(Number::from_i128);
                whole.or_else(|| Number::from_f64(value))?.into()
            }
            Self::String => text.clone().into(),
        })
    }

    /// The string that this becomes as the key of a map. `None` for null, which kubectl refuses.
    pub fn to_key(self, text: Text) -> Option<Text> {
        Some(match self {
            Self::Null => return None,
            Self::Bool(value) => value.to_string().into(),
            Self::Integer(value) => value.to_string().into(),
            Self::Float(value) => float_key(value as f32).into(),
            Self::String => text,
        })
    }
}

fn number(text: &str) -> Plain {
    match text {
        ".inf" | ".Inf" | ".INF" | "+.inf" | "+.Inf" | "+.INF" => Plain::Float(f64::INFINITY),
        "-.inf" | "-.Inf" | "-.INF" => Plain::Float(f64::NEG_INFINITY),
        ".nan" | ".NaN" | ".NAN" => Plain::Float(f64::NAN),
        // After a leading point, Go takes an underscore only between digits.
        _ if text.starts_with('.') && !has_digits_around_underscores(text) => Plain::String,
        _ if text.contains('_') => digits(&text.replace('_', "")),
        _ => digits(text),
    }
}

fn has_digits_around_underscores(text: &str) -> bool {
    let is_digit = |at: usize| text.as_bytes().get(at).is_some_and(u8::is_ascii_digit);
    text.match_indices('_').all(|(at, _)| is_digit(at.wrapping_sub(1)) && is_digit(at + 1))
}

fn digits(text: &str) -> Plain {
    if let Some(whole) = integer(text) {
        return i64::try_from(whole).map_or(Plain::Float(whole as f64), Plain::Integer);
    }
    // Rust's syntax for floats is YAML's, but for the words `inf` and `nan`.
    text.parse().ok().filter(|value: &f64| value.is_finite()).map_or(Plain::String, Plain::Float)
}

fn integer(text: &str) -> Option<i128> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let (radix, digits) = match unsigned.split_at_checked(2) {
        Some(("0x" | "0X", digits)) => (16, digits),
        Some(("0o" | "0O", digits)) => (8, digits),
        Some(("0b" | "0B", digits)) => (2, digits),
        _ => (if unsigned.starts_with('0') { 8 } else { 10 }, unsigned),
    };
    let magnitude = i128::from(u64::from_str_radix(digits, radix).ok().filter(|_| !digits.starts_with('+'))?);
    Some(if text.starts_with('-') { -magnitude } else { magnitude })
}

/// Go's `%g`, with the precision of 32 bits that kubectl gives to keys.
fn float_key(value: f32) -> String {
    let scientific = format!("{value:e}");
    let parts = scientific.split_once('e').and_then(|(digits, exponent)| Some((digits, exponent.parse::<i32>().ok()?)));
    match parts {
        Some((_, -4..6)) => value.to_string(),
        Some((digits, exponent)) => format!("{digits}e{exponent:+03}"),
        None => scientific.to_lowercase().replace("inf", ".inf").replace("nan", ".nan"),
    }
}
