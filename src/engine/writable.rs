//! The fields that steps may write. On a create that is all of them.

use std::collections::{BTreeMap, BTreeSet};

use super::claims::ancestors;
use super::entries::counterpart;
use crate::catalog::KindFacts;
use crate::json::{Json, Pointer, Token, View};

#[derive(Clone, Default)]
pub struct Writable {
    /// Whether steps may write within each of these parts. The innermost one decides.
    parts: BTreeMap<Pointer, bool>,
    /// Outside those parts, the only fields that steps may write, with the maps that hold them. `None` for all.
    elsewhere: Option<BTreeSet<Pointer>>,
}

impl Writable {
    pub fn all() -> Self {
        Self::default()
    }

    pub fn none() -> Self {
        Self { parts: BTreeMap::new(), elsewhere: Some(BTreeSet::new()) }
    }

    pub fn open(&mut self, part: Pointer) {
        self.parts.insert(part, true);
    }

    pub fn close(&mut self, part: Pointer) {
        self.parts.retain(|other, _| !part.contains(other));
        self.parts.insert(part, false);
    }

    /// Opens the field unless it lies in a part.
    pub fn open_elsewhere(&mut self, field: Pointer) {
        if !self.is_in_a_part(&field)
            && let Some(fields) = &mut self.elsewhere
        {
            fields.insert(field);
        }
    }

    pub fn is_in_a_part(&self, field: &Pointer) -> bool {
        ancestors(&self.parts, field).next().is_some()
    }

    pub fn is_restricted(&self) -> bool {
        self.elsewhere.is_some() || !self.parts.is_empty()
    }

    pub fn allows(&self, field: &Pointer) -> bool {
        if !self.is_restricted() {
            return true;
        }
        let is_listed = |fields: &BTreeSet<Pointer>| {
            let tokens = field.tokens();
            let is_in_a_map = |inner: &Pointer| inner.tokens().iter().skip(tokens.len()).all(is_key);
            (0..=tokens.len()).any(|length| tokens.get(..length).is_some_and(|start| fields.contains(start)))
                || within(fields.range::<Pointer, _>(field..), field).any(is_in_a_map)
        };
        match ancestors(&self.parts, field).last() {
            Some((_, is_open)) => *is_open,
            None => self.elsewhere.as_ref().is_none_or(is_listed),
        }
    }

    /// Whether steps may write the field, or some part of it.
    pub fn allows_within(&self, field: &Pointer) -> bool {
        let mut listed = self.elsewhere.iter().flat_map(|fields| within(fields.range::<Pointer, _>(field..), field));
        self.allows(field) || self.parts_within(field).any(|(_, is_open)| *is_open) || listed.next().is_some()
    }

    /// The closed parts at or under the field.
    pub fn closed_within<'a>(&'a self, field: &'a Pointer) -> impl Iterator<Item = &'a Pointer> {
        self.parts_within(field).filter(|(_, is_open)| !**is_open).map(|(part, _)| part)
    }

    /// The same for another form of the object, in which list entries have other positions.
    pub fn followed(&self, from: &Json, to: &Json, facts: &KindFacts<'_>) -> Self {
        let follow = |field: &Pointer| counterpart(field, from, to, || facts.schema());
        Self {
            parts: self.parts.iter().filter_map(|(part, is_open)| Some((follow(part)?, *is_open))).collect(),
            elsewhere: self.elsewhere.as_ref().map(|fields| fields.iter().filter_map(follow).collect()),
        }
    }

    /// `before` with those of the changes that may be written.
    pub fn allowed_part_of(&self, before: &Json, after: Json) -> Json {
        if self.is_restricted() { self.merged(&Pointer::default(), before, &after) } else { after }
    }

    fn merged(&self, field: &Pointer, before: &Json, after: &Json) -> Json {
        let is_free = !field.tokens().is_empty() && self.closed_within(field).next().is_none();
        match (before.view(), after.view()) {
            _ if before == after || !self.allows_within(field) => before.clone(),
            (View::Null | View::Object(_), View::Object(fields))
                if !is_free || !self.is_in_a_part(field) || !self.allows(field) =>
            {
                let gone = before.fields().iter().filter(|(key, _)| after.get(key).is_none());
                let merged = fields.iter().chain(gone).filter_map(|(key, _)| {
                    let value = self.merged(&field.key(key.clone()), before.field(key), after.field(key));
                    (!value.is_null() || before.get(key) == Some(&value)).then(|| (key.clone(), value))
                });
                Some(Json::object(merged)).filter(|map| !map.is_unset() || after.is_unset()).unwrap_or(before.clone())
            }
            _ if is_free && self.allows(field) => after.clone(),
            (View::Array(old), View::Array(new)) => {
                let entries = old.iter().enumerate().map(|(index, old)| {
                    let is_it = |new: &&Json| new.get("name") == old.get("name");
                    let new = new.get(index).filter(is_it).or_else(|| new.iter().find(is_it)).unwrap_or(old);
                    self.merged(&field.index(index), old, new)
                });
                entries.collect()
            }
            _ => before.clone(),
        }
    }

    fn parts_within<'a>(&'a self, field: &'a Pointer) -> impl Iterator<Item = (&'a Pointer, &'a bool)> {
        self.parts.range::<Pointer, _>(field..).take_while(|(part, _)| field.contains(part))
    }
}

fn is_key(token: &Token) -> bool {
    matches!(token, Token::Key(_))
}

fn within<'a>(sorted: impl Iterator<Item = &'a Pointer>, field: &'a Pointer) -> impl Iterator<Item = &'a Pointer> {
    sorted.take_while(|inner| field.contains(inner))
}
