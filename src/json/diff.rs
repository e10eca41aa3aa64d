//! The smallest useful RFC 6902 patch between two values.

use serde::ser::{Serialize, SerializeMap, Serializer};

use super::{FieldFinder, Json, Pointer, Text, Token, View};

#[derive(Clone, Debug, PartialEq)]
pub enum PatchOperation {
    Add(Pointer, Json),
    Replace(Pointer, Json),
    Remove(Pointer),
}

impl PatchOperation {
    pub fn path(&self) -> &Pointer {
        match self {
            Self::Add(path, _) | Self::Replace(path, _) | Self::Remove(path) => path,
        }
    }
}

impl Serialize for PatchOperation {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        let (name, value) = match self {
            Self::Add(_, value) => ("add", Some(value)),
            Self::Replace(_, value) => ("replace", Some(value)),
            Self::Remove(_) => ("remove", None),
        };
        let mut map = out.serialize_map(None)?;
        map.serialize_entry("op", name)?;
        map.serialize_entry("path", &self.path().to_rfc6901())?;
        if let Some(value) = value {
            map.serialize_entry("value", value)?;
        }
        map.end()
    }
}

/// The operations that turn `from` into `to`. Parts that the two share are not looked at.
pub fn diff(from: &Json, to: &Json) -> Vec<PatchOperation> {
    let mut differ = Differ::default();
    differ.values(from, to);
    differ.operations
}

#[derive(Default)]
struct Differ {
    path: Vec<Token>,
    operations: Vec<PatchOperation>,
}

impl Differ {
    fn pointer(&self, last: Option<Token>) -> Pointer {
        self.path.iter().cloned().chain(last).collect()
    }

    fn values(&mut self, from: &Json, to: &Json) {
        if from.is_shared_with(to) {
            return;
        }
        match (from.view(), to.view()) {
            (View::Object(from), View::Object(to)) => self.objects(from, to),
            (View::Array(from), View::Array(to)) => self.arrays(from, to),
            _ if from == to => {}
            // `add` on a field also replaces, and does not depend on how the receiver reads a null.
            (View::Null, _) if matches!(self.path.last(), Some(Token::Key(_))) => {
                self.operations.push(PatchOperation::Add(self.pointer(None), to.clone()));
            }
            _ => self.operations.push(PatchOperation::Replace(self.pointer(None), to.clone())),
        }
    }

    fn nested(&mut self, token: impl FnOnce() -> Token, from: &Json, to: &Json) {
        let is_container = |value: &Json| matches!(value.view(), View::Array(_) | View::Object(_));
        if !from.is_shared_with(to) && (is_container(from) || from != to) {
            self.path.push(token());
            self.values(from, to);
            self.path.pop();
        }
    }

    fn objects(&mut self, from: &[(Text, Json)], to: &[(Text, Json)]) {
        let (mut old_fields, mut new_fields) = (FieldFinder::new(from), FieldFinder::new(to));
        for (hint, (key, old)) in from.iter().enumerate() {
            match new_fields.find(hint, key) {
                Some(new) => self.nested(|| Token::Key(key.clone()), old, new),
                None => self.operations.push(PatchOperation::Remove(self.pointer(Some(Token::Key(key.clone()))))),
            }
        }
        for (hint, (key, new)) in to.iter().enumerate() {
            if old_fields.find(hint, key).is_none() {
                self.operations.push(PatchOperation::Add(self.pointer(Some(Token::Key(key.clone()))), new.clone()));
            }
        }
    }

    /// Walks both lists once. While one is longer, an entry that does not pair up is an insertion or a removal,
    /// so that one new container at the front is one operation.
    fn arrays(&mut self, mut from: &[Json], mut to: &[Json]) {
        let mut index = 0;
        loop {
            match (from.split_first(), to.split_first()) {
                (None, None) => return,
                (Some((old, old_rest)), Some((new, new_rest))) if is_pair(from, to) => {
                    self.nested(|| Token::Index(index), old, new);
                    (from, to, index) = (old_rest, new_rest, index + 1);
                }
                (_, Some((new, new_rest))) if to.len() > from.len() => {
                    self.operations.push(PatchOperation::Add(self.pointer(Some(Token::Index(index))), new.clone()));
                    (to, index) = (new_rest, index + 1);
                }
                _ => {
                    self.operations.push(PatchOperation::Remove(self.pointer(Some(Token::Index(index)))));
                    from = from.get(1..).unwrap_or_default();
                }
            }
        }
    }
}

/// Whether the first entries of two lists are one entry, before and after.
fn is_pair(from: &[Json], to: &[Json]) -> bool {
    const LOOK_AHEAD: usize = 16;
    let is_same = |left: &Json, right: &Json| {
        left == right || left.get("name").is_some_and(|name| right.get("name") == Some(name))
    };
    let (shorter, longer) = if from.len() < to.len() { (from, to) } else { (to, from) };
    let surplus = longer.len() - shorter.len();
    let Some(first) = shorter.first() else { return false };
    surplus == 0
        || longer.iter().take(surplus.min(LOOK_AHEAD) + 1).position(|entry| is_same(first, entry)).unwrap_or(0) == 0
}
