//! JSON, YAML, base64 and hashes.

use base64::alphabet::{Alphabet, STANDARD, URL_SAFE};
use base64::engine::{GeneralPurpose, GeneralPurposeConfig};
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE, BASE64_URL_SAFE_NO_PAD, Engine};
use regex::Captures;
use regorus::Value;
use ring::{digest, hmac};
use serde::de::IgnoredAny;

use super::{Builtin, go_pattern, go_yaml, text};
use crate::diagnostic::{Diagnostic, SourceFile};
use crate::json::Json;
use crate::rego::limits::{self, ENTRY_BYTES};
use crate::rego::{bytes, value};
use crate::text::hex;
use crate::yaml;

pub const ALL: &[Builtin] = &[
    ("json.marshal", 1, marshal),
    ("json.unmarshal", 1, |arguments| {
        value::from_json(&parse(up_to_a_following_null(text(arguments, 0)?))?).map_or_else(limits::stop, Some)
    }),
    ("json.is_valid", 1, |arguments| Some(text(arguments, 0).and_then(parse).is_some().into())),
    ("yaml.marshal", 1, |arguments| {
        // Indentation makes it longer than JSON.
        limits::reserve(limits::size(arguments.first()?)?.saturating_mul(8))?;
        Some(go_yaml::to_string(&value::to_json(arguments.first()?)).into())
    }),
    ("yaml.unmarshal", 1, |arguments| value::from_json(&parse_yaml(arguments)?).map_or_else(limits::stop, Some)),
    ("yaml.is_valid", 1, |arguments| Some(parse_yaml(arguments).is_some().into())),
    ("base64.decode", 1, |arguments| Some(bytes::to_text(&base64(&STANDARD, text(arguments, 0)?)?).into())),
    ("base64.is_valid", 1, |arguments| {
        Some(text(arguments, 0).and_then(|text| base64(&STANDARD, text)).is_some().into())
    }),
    ("base64url.decode", 1, |arguments| {
        let text = text(arguments, 0)?;
        let padding = if text.ends_with('=') { "" } else { ["", "===", "==", "="].get(text.len() % 4)? };
        Some(bytes::to_text(&base64(&URL_SAFE, &[text, padding].concat())?).into())
    }),
    ("base64.encode", 1, |arguments| Some(BASE64_STANDARD.encode(binary(arguments, 0)?).into())),
    ("base64url.encode", 1, |arguments| Some(BASE64_URL_SAFE.encode(binary(arguments, 0)?).into())),
    ("base64url.encode_no_pad", 1, |arguments| Some(BASE64_URL_SAFE_NO_PAD.encode(binary(arguments, 0)?).into())),
    ("hex.encode", 1, |arguments| Some(hex(&binary(arguments, 0)?).into())),
    ("hex.decode", 1, |arguments| {
        let digit = |byte: &u8| char::from(*byte).to_digit(16);
        let pairs = text(arguments, 0)?.as_bytes().chunks(2);
        let decoded = pairs.map(|pair| Some((digit(pair.first()?)? * 16 + digit(pair.get(1)?)?) as u8));
        Some(bytes::to_text(&decoded.collect::<Option<Vec<u8>>>()?).into())
    }),
    ("crypto.sha1", 1, |arguments| hash(&digest::SHA1_FOR_LEGACY_USE_ONLY, arguments)),
    ("crypto.sha256", 1, |arguments| hash(&digest::SHA256, arguments)),
    ("crypto.hmac.sha1", 2, |arguments| sign(hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY, arguments)),
    ("crypto.hmac.sha256", 2, |arguments| sign(hmac::HMAC_SHA256, arguments)),
    ("crypto.hmac.sha512", 2, |arguments| sign(hmac::HMAC_SHA512, arguments)),
    ("crypto.hmac.equal", 2, |arguments| Some((text(arguments, 0)? == text(arguments, 1)?).into())),
];

/// With the escapes that Go adds for HTML's sake.
fn marshal(arguments: &[Value]) -> Option<Value> {
    let mut escaped = String::new();
    limits::reserve(limits::size(arguments.first()?)?)?;
    for character in value::to_json(arguments.first()?).to_string().chars() {
        match character {
            '<' | '>' | '&' | '\u{2028}' | '\u{2029}' => escaped += &format!("\\u{:04x}", u32::from(character)),
            _ => escaped.push(character),
        }
    }
    Some(escaped.into())
}

fn binary(arguments: &[Value], index: usize) -> Option<Vec<u8>> {
    text(arguments, index).map(bytes::from_text)
}

/// Go skips line ends, and does not mind stray bits in the last character.
fn base64(alphabet: &Alphabet, text: &str) -> Option<Vec<u8>> {
    let engine = GeneralPurpose::new(alphabet, GeneralPurposeConfig::new().with_decode_allow_trailing_bits(true));
    engine.decode(text.replace(['\r', '\n'], "")).ok()
}

/// OPA looks at one token after the value, and takes `null` there for the end.
fn up_to_a_following_null(text: &str) -> &str {
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>();
    values.next();
    let parts = text.split_at_checked(values.byte_offset());
    parts.filter(|(_, rest)| rest.trim_start().starts_with("null")).map_or(text, |(first, _)| first)
}

fn parse(text: &str) -> Option<Json> {
    limits::reserve(text.len() + text.matches([',', '[', '{']).count() * 4 * ENTRY_BYTES)?;
    // Go reads half of a surrogate pair as a replacement character.
    let escapes = go_pattern(r"(?i)\\ud[89ab]..\\ud[c-f]..|(\\ud[89a-f][0-9a-f]{2})|\\.")?;
    let mended = |found: &Captures<'_>| {
        found.get(1).map_or_else(|| found.get_match().as_str().to_owned(), |_| "\u{fffd}".into())
    };
    Json::parse(escapes.replace_all(text, mended).into_owned()).ok()
}

/// The first document. OPA reads YAML as kubectl does.
fn parse_yaml(arguments: &[Value]) -> Option<Json> {
    let (text, mut first) = (text(arguments, 0)?, None);
    limits::reserve(text.len().saturating_mul(2 * ENTRY_BYTES))?;
    let problems = yaml::for_each_manifest(&SourceFile::new("", text.into()), |document| {
        first.get_or_insert_with(|| document.to_json());
    });
    (!problems.iter().any(Diagnostic::is_error)).then(|| first.unwrap_or_default())
}

fn hash(algorithm: &'static digest::Algorithm, arguments: &[Value]) -> Option<Value> {
    Some(hex(digest::digest(algorithm, &binary(arguments, 0)?).as_ref()).into())
}

fn sign(algorithm: hmac::Algorithm, arguments: &[Value]) -> Option<Value> {
    let key = hmac::Key::new(algorithm, &binary(arguments, 1)?);
    Some(hex(hmac::sign(&key, &binary(arguments, 0)?).as_ref()).into())
}
