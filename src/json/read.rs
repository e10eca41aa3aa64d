//! Text to [`Json`], a few levels at a time. serde_json reads numbers and escapes, and words the errors.

use std::borrow::Cow;
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use serde::de::{Error, IgnoredAny};
use serde_json::Value;

use super::scan::Scanner;
use super::{Json, MAX_DEPTH, Repr, Text, Unread};

/// Opening a level scans everything below it. Past the depth of ordinary objects many levels open at once, so
/// that a large value at the bottom of a deep one is scanned a few times instead of a hundred.
const ORDINARY_DEPTH: u16 = 12;
const DEEP_STRIDE: u16 = 32;

impl Json {
    /// Checks the syntax of the whole text and reads its first level.
    pub fn parse(text: impl Into<Text>) -> serde_json::Result<Self> {
        checked(&text.into(), 1)
    }

    /// Like [`Json::parse`], but reads `levels` levels in the one pass, for a caller that is sure to look there.
    pub fn parse_levels(bytes: Bytes, levels: u16) -> serde_json::Result<Self> {
        checked(&Text::try_from(bytes).map_err(serde_json::Error::custom)?, levels)
    }

    /// The first value of the text, as one that is too deep to be read, and how many bytes it has.
    pub fn opaque_prefix(text: &Text) -> Option<(Self, usize)> {
        let raw = Scanner::new(text).value()?;
        Some((leaf(text, raw, MAX_DEPTH), raw.len()))
    }

    /// The text of an array or an object that was left unread at first, and has not been written to.
    pub fn source_text(&self) -> Option<&Text> {
        if let Repr::Unread(unread) = &self.0 { Some(&unread.text) } else { None }
    }

    /// For reading the next level once. What is read stays with the result, and this value stays as small as it is.
    pub fn opened_apart(&self) -> Cow<'_, Json> {
        match &self.0 {
            Repr::Unread(unread) if unread.opened.get().is_none() => {
                unread.read().map_or(Cow::Borrowed(self), Cow::Owned)
            }
            _ => Cow::Borrowed(self),
        }
    }
}

impl Unread {
    pub(super) fn open(&self) -> Option<&Json> {
        self.opened.get_or_init(|| self.read()).as_ref()
    }

    fn read(&self) -> Option<Json> {
        let levels = if self.depth < ORDINARY_DEPTH { 1 } else { DEEP_STRIDE };
        let levels = levels.min(MAX_DEPTH.saturating_sub(self.depth));
        (levels > 0).then(|| read(&self.text, self.depth, levels)).flatten()
    }
}

fn checked(buffer: &Text, levels: u16) -> serde_json::Result<Json> {
    read(buffer, 0, levels).ok_or_else(|| {
        let of_syntax = serde_json::from_str::<IgnoredAny>(buffer).err();
        let error = of_syntax.or_else(|| serde_json::from_str::<Value>(buffer).err());
        error.unwrap_or_else(|| serde_json::Error::custom("invalid JSON"))
    })
}

fn read(buffer: &Text, depth: u16, levels: u16) -> Option<Json> {
    let mut reader = Reader { buffer, scanner: Scanner::new(buffer), unread_depth: depth.saturating_add(levels) };
    reader.value(depth).filter(|_| reader.scanner.peek().is_none())
}

struct Reader<'a> {
    buffer: &'a Text,
    scanner: Scanner<'a>,
    unread_depth: u16,
}

impl Reader<'_> {
    fn value(&mut self, depth: u16) -> Option<Json> {
        let is_read = depth < self.unread_depth;
        match self.scanner.peek()? {
            b'{' if is_read => {
                let fields = self.entries([b'{', b'}'], |reader| reader.field(depth + 1))?;
                Some(Json(Repr::Object(Arc::new(fields.into()))))
            }
            b'[' if is_read => self.entries([b'[', b']'], |reader| reader.value(depth + 1)).map(Json::from),
            b'"' if is_read => self.string().map(Json::from),
            _ if is_read => scalar(self.scanner.value()?),
            _ => Some(leaf(self.buffer, self.scanner.value()?, depth)),
        }
    }

    fn entries<T>(&mut self, [opener, closer]: [u8; 2], entry: impl Fn(&mut Self) -> Option<T>) -> Option<Vec<T>> {
        let mut entries = Vec::new();
        let mut has_more = self.scanner.eat(opener) && !self.scanner.eat(closer);
        while has_more {
            entries.push(entry(self)?);
            has_more = self.scanner.has_more(closer)?;
        }
        Some(entries)
    }

    fn field(&mut self, depth: u16) -> Option<(Text, Json)> {
        let key = self.string().filter(|_| self.scanner.eat(b':'))?;
        Some((key, self.value(depth)?))
    }

    fn string(&mut self) -> Option<Text> {
        match self.scanner.string()? {
            (quoted, true) => Some(self.buffer.slice_ref(quoted.get(1..quoted.len() - 1)?)),
            (quoted, false) => serde_json::from_str::<String>(quoted).ok().map(Text::from),
        }
    }
}

/// A value of a level that is not read. A scalar that cannot be represented stays text, like an array or an object.
fn leaf(buffer: &Text, raw: &str, depth: u16) -> Json {
    let plain_string = raw.strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
    if let Some(plain) = plain_string.filter(|inner| !inner.contains('\\')) {
        return buffer.slice_ref(plain).into();
    }
    (!raw.starts_with(['{', '['])).then(|| scalar(raw)).flatten().unwrap_or_else(|| {
        Json(Repr::Unread(Arc::new(Unread { text: buffer.slice_ref(raw), depth, opened: OnceLock::new() })))
    })
}

/// The scanner has checked its syntax. `-0` is no integer to serde_json.
fn scalar(raw: &str) -> Option<Json> {
    match (raw, raw.parse::<i64>()) {
        ("null", _) => Some(Json::NULL),
        ("true" | "false", _) => Some((raw == "true").into()),
        (_, Ok(integer)) if raw != "-0" => Some(integer.into()),
        _ => serde_json::from_str::<Value>(raw).ok().map(Json::from),
    }
}
