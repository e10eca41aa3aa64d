//! A Secret's `stringData`. The API server merges it into `data` before it calls a webhook, and again afterwards, so no
//! review has it and a patch to it would overwrite `data` unseen.

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::json::Json;

pub const STRING_DATA: &str = "stringData";
pub const DATA: &str = "data";

/// A value of `stringData` as it stands in `data`.
pub fn encoded(value: &Json) -> Json {
    value.as_str().map_or_else(|| value.clone(), |text| BASE64_STANDARD.encode(text).into())
}

fn decoded(value: &Json) -> Option<Vec<u8>> {
    BASE64_STANDARD.decode(value.as_str()?).ok()
}

/// The Secret with all of its `data` in `stringData` too, for a patch that is written in those terms.
pub fn spelled_out(secret: &Json) -> Json {
    let text = |value| String::from_utf8_lossy(&decoded(value).unwrap_or_default()).into_owned().into();
    let fields = secret.field(DATA).fields().iter().map(|(key, value)| (key.clone(), text(value)));
    let mut spelled_out = secret.clone();
    spelled_out.set_at(&[STRING_DATA], Json::object(fields));
    spelled_out
}

/// The Secret with these keys of its `data` in `stringData` too, for code that asks for them there.
pub fn with_keys<'a>(secret: &Json, keys: impl Iterator<Item = &'a str>) -> Json {
    let mut result = secret.clone();
    for (key, bytes) in keys.filter_map(|key| Some((key, decoded(secret.at(&[DATA, key]))?))) {
        result.set_at(&[STRING_DATA, key], String::from_utf8_lossy(&bytes).into_owned().into());
    }
    result
}

/// The Secret without `stringData`. The values in it that differ from those in `original` go into `data`.
pub fn merged(secret: &Json, original: &Json) -> Json {
    let mut merged = secret.clone();
    for (key, value) in merged.remove_at(&[STRING_DATA]).unwrap_or_default().fields() {
        if original.at(&[STRING_DATA, key]) != value {
            merged.set_at(&[DATA, key], encoded(value));
        }
    }
    merged
}

/// A result with the keys back in `stringData` that its manifest had there.
pub fn spelled_as(manifest: &Json, result: &Json) -> Json {
    let Some(written) = manifest.get(STRING_DATA) else { return result.clone() };
    let mut secret = result.clone();
    secret.set_at(&[STRING_DATA], written.clone());
    for (key, _) in written.fields() {
        match decoded(result.at(&[DATA, key])).and_then(|bytes| String::from_utf8(bytes).ok()) {
            Some(text) => {
                secret.set_at(&[STRING_DATA, key], text.into());
                match manifest.field(DATA).get(key) {
                    Some(hidden) => drop(secret.set_at(&[DATA, key], hidden.clone())),
                    None => drop(secret.remove_at(&[DATA, key])),
                }
            }
            None => drop(secret.remove_at(&[STRING_DATA, key])),
        }
    }
    if manifest.get(DATA).is_none() && secret.field(DATA).is_unset() {
        secret.remove_at(&[DATA]);
    }
    secret
}
