//! The first 32 bits of a value's SHA-256, in a form that the API server's respelling does not change.

use std::fmt;
use std::ops::BitXor;

use ring::digest::{SHA256, digest};

use crate::json::{Json, Text, View};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Digest(u32);

impl Digest {
    pub fn of(value: &Json) -> Self {
        Self::of_all(&[value], &[])
    }

    /// Of these values together, without the fields of these names at any depth.
    pub fn of_all(values: &[&Json], left_out: &[&str]) -> Self {
        let mut bytes = Vec::with_capacity(128);
        values.iter().for_each(|value| write(value, left_out, &mut bytes));
        Self::of_bytes(&bytes)
    }

    pub fn of_bytes(bytes: &[u8]) -> Self {
        Self(digest(&SHA256, bytes).as_ref().first_chunk().map_or(0, |start| u32::from_be_bytes(*start)))
    }

    pub(super) fn parse(text: &str) -> Option<Self> {
        let is_digit = |byte: u8| matches!(byte, b'0'..=b'9' | b'a'..=b'f');
        (text.len() == 8 && text.bytes().all(is_digit)).then(|| u32::from_str_radix(text, 16).ok().map(Self))?
    }
}

impl BitXor for Digest {
    type Output = Self;

    fn bitxor(self, other: Self) -> Self {
        Self(self.0 ^ other.0)
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:08x}", self.0)
    }
}

/// Fields are sorted, and those that are null, `""`, `[]` or `{}` do not count. No text holds the byte that ends one.
fn write(value: &Json, left_out: &[&str], out: &mut Vec<u8>) {
    const END: u8 = 0xff;
    match value.view() {
        View::Array(items) => {
            out.push(b'[');
            items.iter().for_each(|item| write(item, left_out, out));
        }
        View::Object(fields) => {
            let counts = |(key, field): &&(Text, Json)| {
                !field.is_unset() && field.as_str() != Some("") && !left_out.contains(&key.as_str())
            };
            let mut fields: Vec<_> = fields.iter().filter(counts).collect();
            fields.sort_by_key(|(key, _)| key);
            out.push(b'{');
            for (key, field) in fields {
                out.extend_from_slice(key.as_bytes());
                out.push(END);
                write(field, left_out, out);
            }
        }
        View::String(text) => {
            out.push(b'"');
            out.extend_from_slice(text.as_bytes());
        }
        _ => out.extend(value.to_string().bytes()),
    }
    out.push(END);
}
