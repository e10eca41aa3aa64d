//! [`Json`] to text.

use std::fmt;

use serde::ser::{Error, Serialize, Serializer};
use serde_json::value::RawValue;

use super::{Json, Text, View};

impl Serialize for Json {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        match self.view() {
            View::Null => out.serialize_unit(),
            View::Bool(value) => out.serialize_bool(value),
            View::Number(value) => value.serialize(out),
            View::String(value) => out.serialize_str(value),
            View::Array(items) => out.collect_seq(items),
            View::Object(fields) => out.collect_map(fields.iter().map(|(key, value)| (key.as_str(), value))),
            View::Opaque(text) => serde_json::from_str::<&RawValue>(text).map_err(S::Error::custom)?.serialize(out),
        }
    }
}

/// Compact JSON.
impl fmt::Display for Json {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&serde_json::to_string(self).map_err(|_| fmt::Error)?)
    }
}

impl fmt::Debug for Json {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}

impl Json {
    /// One short line for a message: `{key: pool, value: batch}`. Anything but a simple word is quoted.
    pub fn brief(&self) -> String {
        let mut out = String::new();
        self.write_brief(&mut out);
        if out.len() > BRIEF_BYTES {
            out.truncate(out.floor_char_boundary(BRIEF_BYTES));
            out.push('…');
        }
        out
    }

    fn write_brief(&self, out: &mut String) {
        match self.view() {
            View::String(text) => write_word(text, out),
            View::Array(items) => write_brief_list(items, ['[', ']'], out, Json::write_brief),
            View::Object(fields) => write_brief_list(fields, ['{', '}'], out, |(key, value), out| {
                write_word(key, out);
                out.push_str(": ");
                value.write_brief(out);
            }),
            View::Opaque(_) => out.push('…'),
            _ => out.push_str(&self.to_string()),
        }
    }
}

const BRIEF_BYTES: usize = 160;

fn write_brief_list<T>(entries: &[T], [open, close]: [char; 2], out: &mut String, write: impl Fn(&T, &mut String)) {
    out.push(open);
    for (position, entry) in entries.iter().enumerate() {
        if out.len() > BRIEF_BYTES {
            return;
        }
        if position > 0 {
            out.push_str(", ");
        }
        write(entry, out);
    }
    out.push(close);
}

fn write_word(text: &Text, out: &mut String) {
    if !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_./".contains(&byte)) {
        out.push_str(text);
    } else {
        out.push_str(&Json::from(text.clone()).to_string());
    }
}
