//! A receipt as text: a first line with the version and a digest of the rest, then one line for each entry.

use std::fmt::{self, Write};

use super::{Action, Digest, Entry, MOST_ENTRIES, Original, Receipt, is_plain};
use crate::field_path::{Path, Segment};
use crate::json::{Json, Text};

const VERSION: &str = "v1 ";
const TEMPLATE: &str = "template (";

impl Receipt {
    /// `None` for any text but a whole receipt of this version. One that was cut short could name a parent of
    /// usher's field, which is the author's.
    pub fn parse(text: &str) -> Option<Self> {
        let (digest, lines) = text.strip_prefix(VERSION)?.split_once('\n')?;
        if Digest::parse(digest)? != Digest::of_bytes(lines.as_bytes()) {
            return None;
        }
        let mut receipt = Self::default();
        for line in lines.split('\n') {
            let (kind, rest) = line.split_once(": ").filter(|(kind, _)| is_plain(kind))?;
            match rest.strip_prefix(TEMPLATE) {
                Some(rest) => receipt.templates.push((kind.into(), Digest::parse(rest.strip_suffix(')')?)?)),
                None => receipt.entries.push(entry(kind, rest)?),
            }
            if receipt.entries.len() > MOST_ENTRIES {
                return None;
            }
        }
        Some(receipt)
    }

    /// `None` if it has no entry, or more than a reader takes.
    pub fn to_text(&self) -> Option<String> {
        if self.entries.is_empty() || self.entries.len() > MOST_ENTRIES {
            return None;
        }
        let mut lines = String::with_capacity(96 * self.entries.len());
        for entry in &self.entries {
            write!(lines, "\n{entry}").ok()?;
        }
        for (kind, digest) in &self.templates {
            write!(lines, "\n{kind}: {TEMPLATE}{digest})").ok()?;
        }
        Some(format!("{VERSION}{}{lines}", Digest::of_bytes(lines.as_bytes().get(1..)?)))
    }
}

fn entry(kind: &str, text: &str) -> Option<Entry> {
    let (policy, rest) = match text.starts_with('"') {
        true => {
            let mut names = serde_json::Deserializer::from_str(text).into_iter::<String>();
            (Text::from(names.next()?.ok()?), text.get(names.byte_offset()..)?.strip_prefix(' ')?)
        }
        false => text.split_once(' ').filter(|(name, _)| is_plain(name)).map(|(name, rest)| (name.into(), rest))?,
    };
    let (word, rest) = rest.split_once(' ')?;
    let action = Action::ALL.into_iter().find(|action| action.word() == word)?;
    // A path never ends in a bracket of this shape, since a key that has one is quoted.
    let (field, notes) = rest.strip_suffix(')').map_or(Some((rest, "")), |rest| rest.rsplit_once(" ("))?;
    let field = Path::parse(field).ok().filter(|path| !path.0.is_empty() && path.0.iter().all(is_definite))?;
    let mut entry = Entry {
        kind: kind.into(),
        policy,
        action,
        field,
        digest: None,
        was: Original::Unrecorded,
        under: None,
        is_immutable: false,
    };
    for note in notes.split(", ").filter(|_| !notes.is_empty()) {
        match note.split_once(' ') {
            None if note == "immutable" => entry.is_immutable = true,
            None => entry.digest = Some(Digest::parse(note)?),
            Some(("under", key)) if is_plain(key) => entry.under = Some(key.into()),
            Some(("was", "default")) => entry.was = Original::Default,
            Some(("was", digests)) => {
                entry.was = match digests.split_once('/') {
                    Some((part, all)) => {
                        Original::InPart { part: Digest::parse(part)?, with_value: Digest::parse(all)? }
                    }
                    None => Original::Value(Digest::parse(digests)?),
                }
            }
            Some(_) => return None,
        }
    }
    Some(entry)
}

fn is_definite(segment: &Segment) -> bool {
    match segment {
        Segment::Key(key) => super::is_writable_key(key),
        Segment::Keyed { key, value } => is_plain(key) && is_plain(value),
        Segment::Index(_) => true,
        Segment::Every | Segment::EveryKey => false,
    }
}

impl fmt::Display for Entry {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match is_plain(&self.policy) {
            true => write!(out, "{}: {} ", self.kind, self.policy)?,
            false => write!(out, "{}: {} ", self.kind, Json::from(self.policy.clone()))?,
        }
        write!(out, "{} {}", self.action.word(), self.field)?;
        let mut has_notes = false;
        let mut note = |note: fmt::Arguments<'_>| {
            write!(out, "{}{note}", if std::mem::replace(&mut has_notes, true) { ", " } else { " (" })
        };
        self.digest.iter().try_for_each(|digest| note(format_args!("{digest}")))?;
        match self.was {
            Original::Unrecorded => {}
            Original::Default => note(format_args!("was default"))?,
            Original::Value(digest) => note(format_args!("was {digest}"))?,
            Original::InPart { part, with_value } => note(format_args!("was {part}/{with_value}"))?,
        }
        self.under.iter().try_for_each(|key| note(format_args!("under {key}")))?;
        if self.is_immutable {
            note(format_args!("immutable"))?;
        }
        if has_notes { out.write_char(')') } else { Ok(()) }
    }
}
