//! Bytes that are not UTF-8 within Rego's strings, which in OPA can hold any. Each stands as one of the last 128 code
//! points, which are for private use. So binary data can be decoded, compared, hashed and encoded again.

use std::borrow::Cow;

const OFFSET: u32 = 0x10_ff00;
/// How UTF-8 starts those code points.
const LEAD: u8 = 0xf4;

pub fn to_text(bytes: &[u8]) -> String {
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        text += chunk.valid();
        text.extend(chunk.invalid().iter().filter_map(|byte| char::from_u32(OFFSET + u32::from(*byte))));
    }
    text
}

pub fn from_text(text: &str) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(text.len());
    for character in text.chars() {
        match byte_of(character) {
            Some(byte) => bytes.push(byte),
            None => bytes.extend(character.encode_utf8(&mut [0; 4]).as_bytes()),
        }
    }
    bytes
}

/// For leaving Rego. As in Go's JSON, each such byte becomes a replacement character.
pub fn replaced(text: &str) -> Cow<'_, str> {
    if text.as_bytes().contains(&LEAD) {
        text.replace(|each| byte_of(each).is_some(), "\u{fffd}").into()
    } else {
        text.into()
    }
}

fn byte_of(character: char) -> Option<u8> {
    u8::try_from(u32::from(character).checked_sub(OFFSET)?).ok().filter(|byte| !byte.is_ascii())
}
