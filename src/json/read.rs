//! Text to [`Json`], a few levels at a time. serde_json does the parsing; it skips values without recursion.

use std::fmt;
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use serde::de::{Deserialize, DeserializeSeed, Deserializer, Error, MapAccess, SeqAccess, Visitor};
use serde_json::Number;
use serde_json::value::RawValue;

use super::{Json, MAX_DEPTH, Repr, Text, Unread};

/// Opening a level scans everything below it. Past the depth of ordinary objects many levels open at once, so
/// that a large value at the bottom of a deep one is scanned a few times instead of a hundred.
const ORDINARY_DEPTH: u16 = 12;
const DEEP_STRIDE: u16 = 32;

impl Json {
    /// Checks the syntax of the whole text and reads its first level.
    pub fn parse(text: impl Into<Text>) -> serde_json::Result<Self> {
        read(&text.into(), 0, 1)
    }

    /// Like [`Json::parse`], but reads `levels` levels in the one pass, for a caller that is sure to look there.
    pub fn parse_levels(bytes: Bytes, levels: u16) -> serde_json::Result<Self> {
        read(&Text::try_from(bytes).map_err(serde_json::Error::custom)?, 0, levels)
    }

    /// The first value of the text, as one that is too deep to be read, and how many bytes it has.
    pub fn opaque_prefix(text: &Text) -> Option<(Self, usize)> {
        let raw = <&RawValue>::deserialize(&mut serde_json::Deserializer::from_str(text)).ok()?.get();
        Some((Reader { buffer: text, depth: MAX_DEPTH, levels: 0 }.leaf(raw), raw.len()))
    }
}

impl Unread {
    pub(super) fn open(&self) -> Option<&Json> {
        let levels = if self.depth < ORDINARY_DEPTH { 1 } else { DEEP_STRIDE };
        let levels = levels.min(MAX_DEPTH.saturating_sub(self.depth));
        self.opened.get_or_init(|| (levels > 0).then(|| read(&self.text, self.depth, levels).ok()).flatten()).as_ref()
    }
}

fn read(buffer: &Text, depth: u16, levels: u16) -> serde_json::Result<Json> {
    let mut parser = serde_json::Deserializer::from_str(buffer);
    let value = Reader { buffer, depth, levels }.deserialize(&mut parser)?;
    parser.end()?;
    Ok(value)
}

#[derive(Clone, Copy)]
struct Reader<'de> {
    buffer: &'de Text,
    depth: u16,
    levels: u16,
}

impl Reader<'_> {
    fn nested(self) -> Self {
        Self { depth: self.depth + 1, levels: self.levels - 1, ..self }
    }

    fn leaf(self, raw: &str) -> Json {
        let plain_string = raw.strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
        if let Some(plain) = plain_string.filter(|inner| !inner.contains('\\')) {
            return self.buffer.slice_ref(plain).into();
        }
        let scalar = (!raw.starts_with(['{', '[']))
            .then(|| Self { levels: 1, ..self }.deserialize(&mut serde_json::Deserializer::from_str(raw)).ok());
        scalar.flatten().unwrap_or_else(|| {
            let text = self.buffer.slice_ref(raw);
            Json(Repr::Unread(Arc::new(Unread { text, depth: self.depth, opened: OnceLock::new() })))
        })
    }
}

impl<'de> DeserializeSeed<'de> for Reader<'de> {
    type Value = Json;

    fn deserialize<D: Deserializer<'de>>(self, parser: D) -> Result<Json, D::Error> {
        if self.levels > 0 {
            parser.deserialize_any(self)
        } else {
            <&RawValue>::deserialize(parser).map(|raw| self.leaf(raw.get()))
        }
    }
}

impl<'de> Visitor<'de> for Reader<'de> {
    type Value = Json;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a JSON value")
    }

    fn visit_unit<E>(self) -> Result<Json, E> {
        Ok(Json::NULL)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Json, E> {
        Ok(value.into())
    }

    fn visit_i64<E>(self, value: i64) -> Result<Json, E> {
        Ok(value.into())
    }

    fn visit_u64<E>(self, value: u64) -> Result<Json, E> {
        Ok(Number::from(value).into())
    }

    fn visit_f64<E: Error>(self, value: f64) -> Result<Json, E> {
        Number::from_f64(value).map(Json::from).ok_or_else(|| E::custom("number out of range"))
    }

    fn visit_borrowed_str<E>(self, value: &'de str) -> Result<Json, E> {
        Ok(self.buffer.slice_ref(value).into())
    }

    fn visit_str<E>(self, value: &str) -> Result<Json, E> {
        Ok(value.into())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut entries: A) -> Result<Json, A::Error> {
        let mut items = Vec::new();
        while let Some(item) = entries.next_element_seed(self.nested())? {
            items.push(item);
        }
        Ok(items.into())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Json, A::Error> {
        let mut fields = Vec::new();
        while let Some(key) = entries.next_key_seed(self)? {
            let Repr::String(key) = key.0 else { return Err(A::Error::custom("key must be a string")) };
            fields.push((key, entries.next_value_seed(self.nested())?));
        }
        Ok(Json(Repr::Object(Arc::new(fields))))
    }
}
