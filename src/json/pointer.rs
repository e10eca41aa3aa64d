//! The address of one value inside a [`Json`].

use std::cmp::Ordering;
use std::fmt::{self, Write};

use super::{Json, Text};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Token {
    Key(Text),
    Index(usize),
}

/// Keys come before indices.
impl Ord for Token {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        match (self, other) {
            // Neighbours in a sorted map mostly start with the very same text.
            (Self::Key(left), Self::Key(right)) if std::ptr::eq(left.as_str(), right.as_str()) => Ordering::Equal,
            (Self::Key(left), Self::Key(right)) => left.as_str().cmp(right),
            (Self::Index(left), Self::Index(right)) => left.cmp(right),
            (Self::Key(_), Self::Index(_)) => Ordering::Less,
            (Self::Index(_), Self::Key(_)) => Ordering::Greater,
        }
    }
}

impl PartialOrd for Token {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

/// Sorts each value directly before its parts.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Pointer(Vec<Token>);

impl Pointer {
    pub fn from_keys(keys: &[&str]) -> Self {
        keys.iter().map(|&key| Token::Key(key.into())).collect()
    }

    /// Like [`Pointer::from_keys`], without copying the keys.
    pub fn fixed(keys: &[&'static str]) -> Self {
        Self::default().then(keys)
    }

    pub fn tokens(&self) -> &[Token] {
        &self.0
    }

    pub fn then(&self, keys: &[&'static str]) -> Self {
        self.0.iter().cloned().chain(keys.iter().map(|key| Token::Key(Text::from_static(key)))).collect()
    }

    pub fn key(&self, key: impl Into<Text>) -> Self {
        self.0.iter().cloned().chain([Token::Key(key.into())]).collect()
    }

    pub fn index(&self, index: usize) -> Self {
        self.0.iter().cloned().chain([Token::Index(index)]).collect()
    }

    pub fn join(&self, rest: &Pointer) -> Self {
        self.0.iter().chain(&rest.0).cloned().collect()
    }

    /// What holds this value, and its place there.
    pub fn split_last(&self) -> Option<(Pointer, &Token)> {
        self.0.split_last().map(|(last, parent)| (Self(parent.to_vec()), last))
    }

    /// Whether `other` is this value or a part of it.
    pub fn contains(&self, other: &Pointer) -> bool {
        other.0.starts_with(&self.0)
    }

    /// The way from `ancestor` to this value.
    pub fn below(&self, ancestor: &Pointer) -> Option<Pointer> {
        self.0.strip_prefix(ancestor.0.as_slice()).map(|rest| Self(rest.to_vec()))
    }

    pub fn get<'a>(&self, root: &'a Json) -> Option<&'a Json> {
        self.0.iter().try_fold(root, |value, token| match token {
            Token::Key(key) => value.get(key),
            Token::Index(index) => value.items().get(*index),
        })
    }

    /// The value, or null.
    pub fn read<'a>(&self, root: &'a Json) -> &'a Json {
        self.get(root).unwrap_or(&super::NULL)
    }

    /// The value for writing, with missing maps created. `None` if something else is in the way.
    pub fn slot<'a>(&self, root: &'a mut Json) -> Option<&'a mut Json> {
        slot(&self.0, root)
    }

    pub fn remove(&self, root: &mut Json) -> Option<Json> {
        self.get(root)?;
        let (last, parents) = self.0.split_last()?;
        let parent = slot(parents, root)?;
        match last {
            Token::Index(index) => Some(parent.items_mut()?.remove(*index)),
            Token::Key(key) => {
                let fields = parent.fields_mut()?;
                let position = fields.iter().position(|(name, _)| name == key)?;
                Some(fields.remove(position).1)
            }
        }
    }

    /// Removes the maps and lists around this field that are empty, up to the first that is to be kept.
    pub fn remove_empty_parents(&self, root: &mut Json, is_kept: impl Fn(&Pointer) -> bool) {
        for parent in (1..self.0.len()).rev().map(|length| Self::from_iter(self.0.iter().take(length).cloned())) {
            if !parent.read(root).is_unset() || is_kept(&parent) {
                return;
            }
            parent.remove(root);
        }
    }

    /// Writes the value, or removes the field for `None`. False if something is in the way.
    pub fn put(&self, root: &mut Json, value: Option<Json>) -> bool {
        match value {
            Some(value) => self.slot(root).map(|slot| *slot = value).is_some(),
            None => {
                self.remove(root);
                true
            }
        }
    }

    /// The form of RFC 6901: `/metadata/labels/a.b~1c`.
    pub fn to_rfc6901(&self) -> String {
        let mut out = String::with_capacity(64);
        for token in &self.0 {
            out.push('/');
            match token {
                Token::Key(key) if !key.bytes().any(|byte| matches!(byte, b'~' | b'/')) => out.push_str(key),
                Token::Key(key) => key.chars().for_each(|character| match character {
                    '~' => out.push_str("~0"),
                    '/' => out.push_str("~1"),
                    _ => out.push(character),
                }),
                Token::Index(index) => out.push_str(&index.to_string()),
            }
        }
        out
    }
}

fn slot<'a>(tokens: &[Token], root: &'a mut Json) -> Option<&'a mut Json> {
    tokens.iter().try_fold(root, |value, token| match token {
        Token::Key(key) => value.field_mut(key),
        Token::Index(index) if *index < value.items().len() => value.items_mut()?.get_mut(*index),
        Token::Index(_) => None,
    })
}

impl std::borrow::Borrow<[Token]> for Pointer {
    fn borrow(&self) -> &[Token] {
        &self.0
    }
}

impl FromIterator<Token> for Pointer {
    fn from_iter<I: IntoIterator<Item = Token>>(tokens: I) -> Self {
        Self(Vec::from_iter(tokens))
    }
}

/// The form that policies use: `metadata.labels."a.b/c"`, `spec.containers[0].image`.
impl fmt::Display for Pointer {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (position, token) in self.0.iter().enumerate() {
            match token {
                Token::Index(index) => write!(formatter, "[{index}]")?,
                Token::Key(key) => {
                    if position > 0 {
                        formatter.write_char('.')?;
                    }
                    let is_word = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'-' || byte == b'_';
                    if !key.is_empty() && key.bytes().all(is_word) {
                        formatter.write_str(key)?;
                    } else {
                        write!(formatter, "{}", Json::from(key.clone()))?;
                    }
                }
            }
        }
        Ok(())
    }
}
