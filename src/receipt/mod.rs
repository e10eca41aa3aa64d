//! The annotation `usher.dev/changes`, which says which policy changed which field. It is stored data: what a release
//! has written, every later one reads. docs/updates.md has the format.

mod digest;
mod text;

pub use digest::Digest;

use crate::field_path::{Path, Segment};
use crate::json::Text;

pub const ANNOTATION: &str = "usher.dev/changes";

/// Bounds the work that a forged receipt can cause.
pub const MOST_ENTRIES: usize = 2_048;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Receipt {
    pub entries: Vec<Entry>,
    /// By kind, a digest of the template that usher gave. It vouches for the entries without a digest of
    /// their own, and makes the receipts of two templates differ.
    pub templates: Vec<(Text, Digest)>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Entry {
    /// The kind that it was written for. Children inherit annotations, and on them it only explains.
    pub kind: Text,
    pub policy: Text,
    pub action: Action,
    /// From the object or the template that has the annotation.
    pub field: Path,
    /// Of usher's value, if anyone may read that.
    pub digest: Option<Digest>,
    pub was: Original,
    /// The key of the map or list on the way that the object had, though empty.
    pub under: Option<Text>,
    /// Whether a custom kind's field could not change. usher no longer reads the CRD once the kind has no policy.
    pub is_immutable: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Action {
    Added,
    Replaced,
    Removed,
}

/// What a field held before usher replaced or removed it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Original {
    Unrecorded,
    /// What the API server fills in.
    Default,
    /// A value that anyone may read.
    Value(Digest),
    /// The digest of any other value is masked by one of the part of the object that it stood in. `part` shows whether
    /// that is still the same.
    InPart {
        part: Digest,
        with_value: Digest,
    },
}

impl Action {
    const ALL: [Self; 3] = [Self::Added, Self::Replaced, Self::Removed];

    pub fn word(self) -> &'static str {
        match self {
            Self::Added => "added",
            Self::Replaced => "replaced",
            Self::Removed => "removed",
        }
    }
}

impl Entry {
    /// Whether the author's own state of the field can be had back.
    pub fn is_reversible(&self) -> bool {
        self.action == Action::Added || self.was == Original::Default
    }

    /// The digest that the field has to have. Admission plugins and other webhooks add to a named entry, such as a
    /// container, so its digest only compares receipts.
    pub fn expected_digest(&self) -> Option<Digest> {
        self.digest.filter(|_| !matches!(self.field.0.last(), Some(Segment::Keyed { key, .. }) if key == "name"))
    }

    /// Whether the two are the same change, wherever in a list it stands.
    pub fn is_like(&self, other: &Entry) -> bool {
        let is_same = |(own, other): (&Segment, &Segment)| {
            own == other || matches!((own, other), (Segment::Index(_), Segment::Index(_)))
        };
        (&self.policy, self.action, self.digest) == (&other.policy, other.action, other.digest)
            && self.field.0.len() == other.field.0.len()
            && self.field.0.iter().zip(&other.field.0).all(is_same)
    }
}

/// Whether a path in a receipt can have this key.
pub fn is_writable_key(key: &str) -> bool {
    !key.is_empty() && !key.contains(|character: char| character.is_control() || matches!(character, '"' | '\\'))
}

/// Whether a receipt can have this text without quotes, as the value in `[name=app]`.
pub fn is_plain(text: &str) -> bool {
    !text.is_empty()
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_' | b'.' | b'/' | b':'))
}

#[cfg(test)]
mod tests;
