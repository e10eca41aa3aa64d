//! What differs between two forms of an object, field by field, with list entries named so that they can be found again.

use std::borrow::Cow;
use std::collections::HashMap;

use crate::catalog::{KindFacts, Schema};
use crate::field_path::{Path, Segment};
use crate::json::{FieldFinder, Json, Pointer, Text, Token, View};
use crate::receipt::{is_plain, is_writable_key};

pub struct Difference {
    pub path: Path,
    /// In the later form. For an entry that was removed from a list, the list.
    pub field: Pointer,
    /// Null where there is none.
    pub before: Json,
    pub after: Json,
    /// The key of an empty map or list on the way.
    pub under: Option<Text>,
}

/// How a receipt can say that an entry is gone from a list.
#[derive(Clone, Copy, PartialEq)]
pub enum Loss {
    ByName,
    /// With a digest, since the name may not be shown.
    ByPosition,
    /// Only as the list's replacement, since another entry may be what has become of it.
    Unknown,
}

/// It is given the list, the entry's name, and whether the list has gained an entry too.
type LossOf<'a> = &'a dyn Fn(&Pointer, Option<&str>, bool) -> Loss;

pub fn differences(before: &Json, after: &Json, facts: &KindFacts<'_>, loss_of: LossOf<'_>) -> Vec<Difference> {
    let mut walk = Walk {
        facts,
        loss_of,
        path: Vec::with_capacity(8),
        field: Vec::with_capacity(8),
        under: None,
        found: Vec::new(),
    };
    walk.values(before, after);
    walk.found
}

struct Walk<'a> {
    facts: &'a KindFacts<'a>,
    loss_of: LossOf<'a>,
    path: Vec<Segment>,
    field: Vec<Token>,
    under: Option<Text>,
    found: Vec<Difference>,
}

impl Walk<'_> {
    fn pointer(&self) -> Pointer {
        self.field.iter().cloned().collect()
    }

    fn note(&mut self, before: &Json, after: &Json) {
        let (path, field, under) = (Path(self.path.clone()), self.pointer(), self.under.clone());
        self.found.push(Difference { path, field, before: before.clone(), after: after.clone(), under });
    }

    fn at(&mut self, segment: Segment, token: Option<Token>, work: impl FnOnce(&mut Self)) {
        let lengths = (self.path.len(), self.field.len());
        self.path.push(segment);
        self.field.extend(token);
        work(self);
        self.path.truncate(lengths.0);
        self.field.truncate(lengths.1);
    }

    fn values(&mut self, before: &Json, after: &Json) {
        let outer = self.under.clone();
        if !before.is_null() && before.is_unset() {
            match self.path.last() {
                Some(Segment::Key(key)) if is_plain(key) => self.under = Some(key.clone()),
                _ => return self.note(before, after),
            }
        }
        match (before.view(), after.view()) {
            (View::Null, View::Object([_, ..]))
            | (View::Object([_, ..]), View::Null)
            | (View::Object(_), View::Object(_)) => self.maps(before.fields(), after.fields()),
            (View::Null, View::Array([_, ..]))
            | (View::Array([_, ..]), View::Null)
            | (View::Array(_), View::Array(_)) => self.lists(before, after),
            _ => self.note(before, after),
        }
        self.under = outer;
    }

    fn maps(&mut self, before: &[(Text, Json)], after: &[(Text, Json)]) {
        let (mut old, mut new) = (FieldFinder::new(before), FieldFinder::new(after));
        let kept = after.iter().enumerate().map(|(hint, (key, value))| (key, old.find(hint, key), value));
        let gone = before.iter().enumerate().filter(|(hint, (key, _))| new.find(*hint, key).is_none());
        for (key, before, after) in kept.chain(gone.map(|(_, (key, value))| (key, Some(value), Json::null()))) {
            let before = before.unwrap_or(Json::null());
            if before != after && is_writable_key(key) {
                self.at(Segment::Key(key.clone()), Some(Token::Key(key.clone())), |walk| walk.values(before, after));
            }
        }
    }

    fn lists(&mut self, before: &Json, after: &Json) {
        let (old, new) = (before.items(), after.items());
        let key = self.key_of(old, new);
        let partners: Vec<_> = match &key {
            // Most lists only grow at their end.
            _ if new.starts_with(old) => (0..old.len()).map(Some).collect(),
            Some(key) => {
                let positions: HashMap<_, _> = new.iter().zip(0..).map(|(entry, at)| (name(entry, key), at)).collect();
                old.iter().map(|entry| positions.get(&name(entry, key)).copied()).collect()
            }
            None => paired_in_order(old, new),
        };
        let (loss_of, list) =
            (self.loss_of, if partners.contains(&None) { self.pointer() } else { Pointer::default() });
        let has_gained = new.len() > partners.iter().flatten().count();
        let loss = |entry| loss_of(&list, key.as_ref().and_then(|key| name(entry, key)).as_deref(), has_gained);
        let mut lost = old.iter().zip(&partners).filter(|(_, partner)| partner.is_none());
        if lost.any(|(entry, _)| loss(entry) == Loss::Unknown) || !partners.iter().flatten().is_sorted() {
            return self.note(before, after);
        }
        let segment = |entry: &Json, index: usize| match key.clone().and_then(|key| Some((name(entry, &key)?, key))) {
            Some((value, key)) => Segment::Keyed { key, value: (*value).into() },
            None => Segment::Index(index),
        };
        let mut earlier = vec![None; new.len()];
        for (index, (entry, partner)) in old.iter().zip(partners).enumerate() {
            match partner.and_then(|position| earlier.get_mut(position)) {
                Some(slot) => *slot = Some(entry),
                None => {
                    let segment =
                        if loss(entry) == Loss::ByName { segment(entry, index) } else { Segment::Index(index) };
                    self.at(segment, None, |walk| walk.note(entry, Json::null()));
                }
            }
        }
        for (index, (entry, earlier)) in new.iter().zip(earlier).enumerate().filter(|(_, (new, old))| *old != Some(new))
        {
            // The term that usher makes for an object without any holds the requirements of several policies.
            let is_term = old.is_empty() && entry.is_object() && entry.fields().iter().all(|(_, list)| list.is_array());
            self.at(segment(entry, index), Some(Token::Index(index)), |walk| match earlier {
                Some(earlier) => walk.values(earlier, entry),
                None if is_term => walk.values(Json::null(), entry),
                None => walk.note(Json::null(), entry),
            });
        }
    }

    /// A field by which all entries differ, in each of the lists. The commonest ones spare most reviews the schema.
    fn key_of(&self, old: &[Json], new: &[Json]) -> Option<Text> {
        let is_key = |key: &&str| {
            [new, if new.starts_with(old) { &[] } else { old }].into_iter().all(|list| {
                let names: Option<Vec<Cow<'_, str>>> = list.iter().map(|entry| name(entry, key)).collect();
                names.is_some_and(|mut names| {
                    names.sort_unstable();
                    names.array_windows().all(|[left, right]| left != right)
                })
            })
        };
        let list = if let Some(Token::Key(list)) = self.field.last() { list.as_str() } else { "" };
        let of_schema = || {
            let schema = self.facts.schema().at(&self.pointer()).unwrap_or(Schema::any());
            schema.unique_keys(list).into_iter().find(is_key).filter(|key| is_plain(key)).map(Text::from)
        };
        match ["name", "key"].into_iter().find(is_key) {
            None if list != "tolerations" => of_schema(),
            usual => usual.map(Text::from_static),
        }
    }
}

fn name<'a>(entry: &'a Json, key: &str) -> Option<Cow<'a, str>> {
    let value = entry.get(key)?;
    value.as_str().map(Cow::from).or_else(|| Some(value.as_i64()?.to_string().into())).filter(|name| is_plain(name))
}

/// For each old entry, the position of the new one that it has become.
fn paired_in_order(old: &[Json], new: &[Json]) -> Vec<Option<usize>> {
    // The largest pin makes this many terms of one.
    const FARTHEST_MOVE: usize = 1_024;
    let mut next = 0;
    let partners = old.iter().map(|entry| {
        let find = |is_it: &dyn Fn(&Json) -> bool| {
            (next..new.len()).take(FARTHEST_MOVE).find(|position| new.get(*position).is_some_and(is_it))
        };
        let has_grown = |other: &Json| entry.is_object() && includes(other, entry);
        let partner = find(&|other| other == entry).or_else(|| find(&has_grown));
        next = partner.map_or(next, |position| position + 1);
        partner
    });
    partners.collect()
}

/// Whether `whole` has everything that `part` has.
pub fn includes(whole: &Json, part: &Json) -> bool {
    match (whole.view(), part.view()) {
        _ if whole.is_shared_with(part) => true,
        (View::Object(_), View::Object(fields)) => fields.iter().all(|(key, value)| includes(whole.field(key), value)),
        (View::Array(entries), View::Array(wanted)) => wanted.iter().enumerate().all(|(position, value)| {
            let (earlier, later) = entries.split_at(position.min(entries.len()));
            later.iter().chain(earlier).any(|entry| includes(entry, value))
        }),
        _ => whole == part,
    }
}
