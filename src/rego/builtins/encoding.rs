//! JSON, YAML and hashes.

use regorus::Value;
use ring::{digest, hmac};

use super::{Builtin, go_yaml, text};
use crate::diagnostic::{Diagnostic, SourceFile};
use crate::json::Json;
use crate::rego::limits::{self, ENTRY_BYTES};
use crate::rego::value;
use crate::text::hex;
use crate::yaml;

pub const ALL: &[Builtin] = &[
    ("json.marshal", 1, marshal),
    ("json.unmarshal", 1, |arguments| value::from_json(&parse(arguments)?).map_or_else(limits::stop, Some)),
    ("json.is_valid", 1, |arguments| Some(parse(arguments).is_some().into())),
    ("yaml.marshal", 1, |arguments| {
        // Indentation makes it longer than JSON.
        limits::reserve(limits::size(arguments.first()?)?.saturating_mul(8))?;
        Some(go_yaml::to_string(&value::to_json(arguments.first()?)).into())
    }),
    ("yaml.unmarshal", 1, |arguments| value::from_json(&parse_yaml(arguments)?).map_or_else(limits::stop, Some)),
    ("yaml.is_valid", 1, |arguments| Some(parse_yaml(arguments).is_some().into())),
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
    for character in value::to_text(arguments.first()?)?.chars() {
        match character {
            '<' | '>' | '&' | '\u{2028}' | '\u{2029}' => escaped += &format!("\\u{:04x}", u32::from(character)),
            _ => escaped.push(character),
        }
    }
    Some(escaped.into())
}

fn parse(arguments: &[Value]) -> Option<Json> {
    let text = text(arguments, 0)?;
    limits::reserve(text.len() + text.matches([',', '[', '{']).count() * 4 * ENTRY_BYTES)?;
    Json::parse(text).ok()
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
    Some(hex(digest::digest(algorithm, text(arguments, 0)?.as_bytes()).as_ref()).into())
}

fn sign(algorithm: hmac::Algorithm, arguments: &[Value]) -> Option<Value> {
    let key = hmac::Key::new(algorithm, text(arguments, 1)?.as_bytes());
    Some(hex(hmac::sign(&key, text(arguments, 0)?.as_bytes()).as_ref()).into())
}
