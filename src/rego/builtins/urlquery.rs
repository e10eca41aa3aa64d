//! Query strings, as Go's `net/url` writes and reads them.

use std::collections::BTreeMap;

use regorus::Value;

use super::{Builtin, text};
use crate::rego::limits::{self, ENTRY_BYTES};
use crate::rego::{bytes, value};

pub const ALL: &[Builtin] = &[
    ("urlquery.encode", 1, |arguments| Some(encode(text(arguments, 0)?).into())),
    ("urlquery.decode", 1, |arguments| decode(text(arguments, 0)?)),
    ("urlquery.encode_object", 1, encode_object),
    ("urlquery.decode_object", 1, decode_object),
];

fn encode(text: &str) -> String {
    let escaped = bytes::from_text(text).into_iter().map(|byte| match byte {
        b' ' => "+".into(),
        _ if byte.is_ascii_alphanumeric() || b"-_.~".contains(&byte) => char::from(byte).to_string(),
        _ => format!("%{byte:02X}"),
    });
    escaped.collect()
}

fn decode(text: &str) -> Option<Value> {
    let (mut decoded, mut rest) = (Vec::new(), text.bytes());
    while let Some(byte) = rest.next() {
        let mut digit = || char::from(rest.next()?).to_digit(16);
        decoded.push(match byte {
            b'%' => (digit()? * 16 + digit()?) as u8,
            b'+' => b' ',
            _ => byte,
        });
    }
    Some(bytes::to_text(&decoded).into())
}

fn encode_object(arguments: &[Value]) -> Option<Value> {
    let mut pairs = Vec::new();
    for (key, field) in arguments.first()?.as_object().ok()?.iter_sorted() {
        for each in value::entries(field).unwrap_or_else(|| Box::new(std::iter::once(field))) {
            pairs.push([encode(key.as_string().ok()?), encode(each.as_string().ok()?)].join("="));
            limits::reserve(0)?;
        }
    }
    Some(pairs.join("&").into())
}

fn decode_object(arguments: &[Value]) -> Option<Value> {
    let query = text(arguments, 0).filter(|query| !query.contains(';'))?;
    limits::reserve(query.len() * ENTRY_BYTES)?;
    let mut values = BTreeMap::<Value, Vec<Value>>::new();
    for pair in query.split('&').filter(|pair| !pair.is_empty()) {
        let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
        values.entry(decode(key)?).or_default().push(decode(value)?);
    }
    Some(values.into_iter().map(|(key, values)| (key, values.into())).collect::<BTreeMap<_, Value>>().into())
}
