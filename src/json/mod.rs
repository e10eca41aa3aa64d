//! JSON that is parsed only as far as somebody looks, and copied only where somebody writes.
//!
//! A value borrows from the buffer it was read from. Nested arrays and objects stay text until they are first
//! read, so the parts of a review that no policy mentions cost one scan and no allocation. Clones share
//! everything, which lets [`diff`] skip whatever was not written to.

mod diff;
mod fields;
mod merge;
mod pointer;
mod read;
mod scan;
mod write;

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

pub use bytestring::ByteString as Text;
pub use diff::{PatchOperation, diff};
use fields::{Fields, SCANNED_FIELDS};
pub use merge::{merge_patch, merged};
pub use pointer::{Pointer, Token};
use serde_json::Number;

/// Values nested deeper than this are never opened, which bounds every recursion over a [`Json`].
pub const MAX_DEPTH: u16 = 128;

static NULL: Json = Json::NULL;

#[derive(Clone, Default)]
pub struct Json(Repr);

#[derive(Clone, Default)]
enum Repr {
    #[default]
    Null,
    Bool(bool),
    Number(Number),
    String(Text),
    Array(Arc<Vec<Json>>),
    Object(Arc<Fields>),
    Unread(Arc<Unread>),
}

/// An array or object whose syntax has been checked, and nothing more.
struct Unread {
    text: Text,
    depth: u16,
    opened: OnceLock<Option<Json>>,
}

impl Unread {
    #[inline(never)]
    fn view(&self) -> View<'_> {
        self.open().map_or(View::Opaque(&self.text), Json::view)
    }
}

/// One level of a [`Json`].
#[derive(Clone, Copy)]
pub enum View<'a> {
    Null,
    Bool(bool),
    Number(&'a Number),
    String(&'a Text),
    Array(&'a [Json]),
    Object(&'a [(Text, Json)]),
    /// Deeper than [`MAX_DEPTH`], or not representable (`1e999`). It can be passed on, but not read.
    Opaque(&'a str),
}

impl Json {
    pub const NULL: Self = Self(Repr::Null);

    pub fn object<K: Into<Text>>(fields: impl IntoIterator<Item = (K, Json)>) -> Self {
        let fields: Vec<_> = fields.into_iter().map(|(key, value)| (key.into(), value)).collect();
        Self(Repr::Object(Arc::new(fields.into())))
    }

    pub fn null() -> &'static Self {
        &NULL
    }

    pub fn empty_object() -> Self {
        Self(Repr::Object(Arc::default()))
    }

    #[inline]
    pub fn view(&self) -> View<'_> {
        match &self.0 {
            Repr::Null => View::Null,
            Repr::Bool(value) => View::Bool(*value),
            Repr::Number(value) => View::Number(value),
            Repr::String(value) => View::String(value),
            Repr::Array(items) => View::Array(items),
            Repr::Object(fields) => View::Object(fields.as_slice()),
            Repr::Unread(unread) => unread.view(),
        }
    }

    /// The field, if this is an object that has it.
    pub fn get(&self, key: &str) -> Option<&Json> {
        let opened = if let Repr::Unread(unread) = &self.0 { unread.open()? } else { self };
        if let Repr::Object(fields) = &opened.0 { fields.get(key) } else { None }
    }

    /// The field, or null.
    pub fn field(&self, key: &str) -> &Json {
        self.get(key).unwrap_or(&NULL)
    }

    /// The value under these nested fields, or null.
    pub fn at(&self, keys: &[&str]) -> &Json {
        keys.iter().fold(self, |value, key| value.field(key))
    }

    /// The string under these nested fields, or the empty string.
    pub fn str_at(&self, keys: &[&str]) -> &str {
        self.at(keys).as_str().unwrap_or_default()
    }

    /// The entries of an array; none for anything else.
    pub fn items(&self) -> &[Json] {
        if let View::Array(items) = self.view() { items } else { &[] }
    }

    /// The fields of an object, in their order; none for anything else.
    pub fn fields(&self) -> &[(Text, Json)] {
        if let View::Object(fields) = self.view() { fields } else { &[] }
    }

    pub fn as_str(&self) -> Option<&str> {
        self.as_text().map(Text::as_str)
    }

    pub fn as_text(&self) -> Option<&Text> {
        if let Repr::String(text) = &self.0 { Some(text) } else { None }
    }

    pub fn as_bool(&self) -> Option<bool> {
        if let Repr::Bool(value) = self.0 { Some(value) } else { None }
    }

    pub fn as_i64(&self) -> Option<i64> {
        if let Repr::Number(number) = &self.0 { number.as_i64() } else { None }
    }

    pub fn is_null(&self) -> bool {
        matches!(self.0, Repr::Null)
    }

    pub fn is_object(&self) -> bool {
        matches!(self.view(), View::Object(_))
    }

    pub fn is_array(&self) -> bool {
        matches!(self.view(), View::Array(_))
    }

    /// Null, `{}` or `[]`: the ways in which the API server spells a field that nobody has set.
    pub fn is_unset(&self) -> bool {
        matches!(self.view(), View::Null | View::Array([]) | View::Object([]))
    }

    /// The type's name for a message, with its article.
    pub fn type_name(&self) -> &'static str {
        match self.view() {
            View::Null => "null",
            View::Bool(_) => "a boolean",
            View::Number(_) => "a number",
            View::String(_) => "a string",
            View::Array(_) => "a list",
            View::Object(_) => "a map",
            View::Opaque(_) => "a value that is nested too deeply",
        }
    }

    /// The entries of an array for writing. Null becomes an empty array.
    pub fn items_mut(&mut self) -> Option<&mut Vec<Json>> {
        self.prepare_for_writing(|| Repr::Array(Arc::default()));
        if let Repr::Array(items) = &mut self.0 { Some(Arc::make_mut(items)) } else { None }
    }

    /// The fields of an object for writing. Null becomes an empty object.
    pub fn fields_mut(&mut self) -> Option<&mut Vec<(Text, Json)>> {
        self.object_mut().map(Fields::as_mut_vec)
    }

    fn object_mut(&mut self) -> Option<&mut Fields> {
        self.prepare_for_writing(|| Repr::Object(Arc::default()));
        if let Repr::Object(fields) = &mut self.0 { Some(Arc::make_mut(fields)) } else { None }
    }

    /// The field for writing, created as null if it is missing. `None` if this is neither an object nor null.
    pub fn field_mut(&mut self, key: &str) -> Option<&mut Json> {
        self.object_mut()?.get_or_insert(key)
    }

    /// Writes under these nested fields, creating them. False if one of them is not an object.
    pub fn set_at(&mut self, keys: &[&str], value: Json) -> bool {
        keys.iter().try_fold(self, |parent, key| parent.field_mut(key)).map(|slot| *slot = value).is_some()
    }

    /// Removes the field under these nested fields, if it is there.
    pub fn remove_at(&mut self, keys: &[&str]) -> Option<Json> {
        Pointer::from_keys(keys).remove(self)
    }

    fn prepare_for_writing(&mut self, empty: impl FnOnce() -> Repr) {
        match &self.0 {
            Repr::Null => self.0 = empty(),
            Repr::Unread(unread) => {
                if let Some(opened) = unread.open() {
                    *self = opened.clone();
                }
            }
            _ => {}
        }
    }

    /// Whether the two are known to be equal without looking inside.
    pub fn is_shared_with(&self, other: &Json) -> bool {
        match (&self.0, &other.0) {
            (Repr::Array(left), Repr::Array(right)) => Arc::ptr_eq(left, right),
            (Repr::Object(left), Repr::Object(right)) => Arc::ptr_eq(left, right),
            (Repr::Unread(left), Repr::Unread(right)) => Arc::ptr_eq(left, right) || left.text == right.text,
            (Repr::String(left), Repr::String(right)) => std::ptr::eq(left.as_str(), right.as_str()),
            _ => false,
        }
    }
}

/// Equal as JSON: the order of fields does not count.
impl PartialEq for Json {
    fn eq(&self, other: &Self) -> bool {
        self.is_shared_with(other)
            || match (self.view(), other.view()) {
                (View::Null, View::Null) => true,
                (View::Bool(left), View::Bool(right)) => left == right,
                (View::Number(left), View::Number(right)) => {
                    left == right || ((left.is_f64() || right.is_f64()) && left.as_f64() == right.as_f64())
                }
                (View::String(left), View::String(right)) => left == right,
                (View::Array(left), View::Array(right)) => left == right,
                (View::Object(left), View::Object(right)) => {
                    let mut others = FieldFinder::new(right);
                    left.len() == right.len()
                        && left.iter().enumerate().all(|(hint, (key, value))| others.find(hint, key) == Some(value))
                }
                (View::Opaque(left), View::Opaque(right)) => left == right,
                _ => false,
            }
    }
}

/// Finds many fields of one object in linear time overall, whatever their number and order.
pub struct FieldFinder<'a> {
    fields: &'a [(Text, Json)],
    by_name: Option<HashMap<&'a str, &'a Json>>,
}

impl<'a> FieldFinder<'a> {
    pub fn new(fields: &'a [(Text, Json)]) -> Self {
        Self { fields, by_name: None }
    }

    /// `hint` is the position at which the field probably stands.
    pub fn find(&mut self, hint: usize, key: &str) -> Option<&'a Json> {
        let fields = self.fields;
        match fields.get(hint) {
            Some((name, value)) if std::ptr::eq(name.as_str(), key) || name.as_str() == key => Some(value),
            _ if fields.len() <= SCANNED_FIELDS => {
                fields.iter().find(|(name, _)| name.as_str() == key).map(|(_, value)| value)
            }
            _ => {
                let index = || fields.iter().map(|(name, value)| (name.as_str(), value)).collect();
                self.by_name.get_or_insert_with(index).get(key).copied()
            }
        }
    }
}

impl From<bool> for Json {
    fn from(value: bool) -> Self {
        Self(Repr::Bool(value))
    }
}

impl From<i64> for Json {
    fn from(value: i64) -> Self {
        Self(Repr::Number(value.into()))
    }
}

impl From<Number> for Json {
    fn from(value: Number) -> Self {
        Self(Repr::Number(value))
    }
}

impl From<Text> for Json {
    fn from(value: Text) -> Self {
        Self(Repr::String(value))
    }
}

impl From<&str> for Json {
    fn from(value: &str) -> Self {
        Text::from(value).into()
    }
}

impl From<String> for Json {
    fn from(value: String) -> Self {
        Text::from(value).into()
    }
}

impl From<Vec<Json>> for Json {
    fn from(items: Vec<Json>) -> Self {
        Self(Repr::Array(Arc::new(items)))
    }
}

impl FromIterator<Json> for Json {
    fn from_iter<I: IntoIterator<Item = Json>>(items: I) -> Self {
        Vec::from_iter(items).into()
    }
}

impl From<serde_json::Value> for Json {
    fn from(value: serde_json::Value) -> Self {
        use serde_json::Value;
        match value {
            Value::Null => Self::NULL,
            Value::Bool(value) => value.into(),
            Value::Number(value) => value.into(),
            Value::String(value) => value.into(),
            Value::Array(items) => items.into_iter().map(Self::from).collect(),
            Value::Object(fields) => Self::object(fields.into_iter().map(|(key, value)| (key, value.into()))),
        }
    }
}

#[cfg(test)]
mod tests;
