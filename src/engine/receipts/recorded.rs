//! A receipt's entry, tied to the field of one object.

use std::collections::HashSet;

use crate::catalog::{KindFacts, Schema};
use crate::field_path::{Path, Segment};
use crate::json::{Json, Pointer, Token};
use crate::receipt::{Action, Digest, Entry, Original};

/// How far from its recorded position a list entry is looked for. It keeps a forged receipt's cost linear.
const FARTHEST_MOVE: usize = 256;

#[derive(Clone)]
pub struct Recorded {
    pub entry: Entry,
    /// For an entry that was removed from a list, the list.
    pub field: Pointer,
    /// As the object has it. Null if usher removed it.
    pub value: Json,
    /// Whether the value is known to be usher's. A withheld one has no digest, and a copy of the object may have another.
    pub is_proven: bool,
    /// How many of the field's tokens lead to the template that has the receipt.
    pub(super) holder_length: usize,
}

impl Recorded {
    /// In the object that has the receipt. `None` if the field is no longer as usher left it.
    pub fn find(entry: &Entry, holder: &Pointer, object: &Json) -> Option<Self> {
        let (mut field, mut value) = (holder.tokens().to_vec(), holder.read(object));
        for (position, segment) in entry.field.0.iter().enumerate() {
            let is_last = position + 1 == entry.field.0.len();
            let expected = entry.expected_digest().filter(|_| is_last);
            let fits = |item: &Json| expected.is_none_or(|digest| Digest::of(item) == digest);
            let index = match segment {
                Segment::Key(key) => {
                    field.push(Token::Key(key.clone()));
                    value = Some(value.field(key)).filter(|value| fits(value))?;
                    continue;
                }
                _ if is_last && entry.action == Action::Removed => {
                    value = Json::null();
                    break;
                }
                Segment::Index(index) if expected.is_none() => *index,
                Segment::Index(index) => nearest(value.items(), *index, fits)?,
                keyed => value.items().iter().position(|item| keyed.selects(item) && fits(item))?,
            };
            field.push(Token::Index(index));
            value = value.items().get(index)?;
        }
        let (field, holder_length) = (field.into_iter().collect(), holder.tokens().len());
        let is_proven = !entry.is_reversible() || value.is_null() || entry.digest == Some(Digest::of(value));
        let found = Self { entry: entry.clone(), field, value: value.clone(), is_proven, holder_length };
        (value.is_null() == (entry.action == Action::Removed) && found.holds_in(object)).then_some(found)
    }

    pub fn holder(&self) -> &[Token] {
        self.field.tokens().get(..self.holder_length).unwrap_or_default()
    }

    /// The same entry in another form of the object, whatever that has in the field.
    pub fn followed(&self, from: &Json, to: &Json) -> Option<Self> {
        let segment = |position: usize| self.entry.field.0.get(position.checked_sub(self.holder_length)?);
        Some(Self { field: follow_by(&self.field, segment, from, to)?, ..self.clone() })
    }

    /// The same, if the field is still as usher left it.
    pub fn held_by(&self, from: &Json, to: &Json) -> Option<Self> {
        self.followed(from, to).filter(|followed| followed.holds_in(to))
    }

    fn holds_in(&self, object: &Json) -> bool {
        match self.entry.action {
            Action::Removed => self.other_value_in(object).is_none(),
            Action::Added | Action::Replaced => *self.field.read(object) == self.value,
        }
    }

    /// Where the object has a value in place of usher's, or one that usher has removed.
    pub fn other_value_in(&self, object: &Json) -> Option<Pointer> {
        let present = self.field.read(object);
        let position = match (self.entry.action, self.entry.field.0.last()?) {
            (Action::Removed, Segment::Index(index)) => {
                nearest(present.items(), *index, |item| self.entry.was == Original::Value(Digest::of(item)))
            }
            (Action::Removed, keyed @ Segment::Keyed { .. }) => {
                present.items().iter().position(|item| keyed.selects(item))
            }
            _ => return (!present.is_null() && *present != self.value).then(|| self.field.clone()),
        };
        position.map(|position| self.field.index(position))
    }

    /// The position that an entry had in its list, if only a masked digest says which entry it was.
    pub fn position_of_unnamed(&self) -> Option<usize> {
        match (self.entry.action, self.entry.field.0.last()?, self.entry.was) {
            (_, _, Original::Value(_)) => None,
            (Action::Removed, Segment::Index(index), _) => Some(*index),
            _ => None,
        }
    }

    /// The field, or the list if it is an entry of one.
    pub fn field_or_list(&self) -> Pointer {
        match self.field.split_last() {
            Some((list, Token::Index(_))) => list,
            _ => self.field.clone(),
        }
    }

    /// Gives `object` what `stored`, in which this was found, has in the field. The maps and list entries on the way
    /// come with it.
    pub fn put_back(&self, stored: &Json, object: &mut Json, facts: &KindFacts<'_>) {
        let tokens = self.field.tokens();
        if self.entry.action == Action::Removed || self.held_by(stored, object).is_some() {
            return;
        }
        let start = |length: usize| Self { field: tokens.iter().take(length).cloned().collect(), ..self.clone() };
        for (position, token) in tokens.iter().enumerate() {
            let Token::Index(index) = token else { continue };
            let (list, entry) = (start(position), start(position + 1));
            let is_new = position + 1 == tokens.len() && self.entry.action == Action::Added;
            if !is_new && entry.followed(stored, object).is_some() {
                continue;
            }
            let name = if let Some(Token::Key(name)) = list.field.tokens().last() { name.as_str() } else { "" };
            let (schema, entry) = (facts.schema().at(&list.field).unwrap_or(Schema::any()), entry.field.read(stored));
            let list = list.followed(stored, object).and_then(|list| list.field.slot(object)?.items_mut());
            if let Some(list) = list.filter(|list| !list.iter().any(|own| schema.is_same_entry(name, own, entry))) {
                list.insert(list.len().min(*index), entry.clone());
            }
            return;
        }
        if let Some(followed) = self.followed(stored, object) {
            followed.field.put(object, Some(self.value.clone()));
        }
    }

    /// With the positions that the list entries have by now.
    pub fn into_entry(mut self) -> Entry {
        for (segment, token) in self.entry.field.0.iter_mut().zip(self.field.tokens().iter().skip(self.holder_length)) {
            if let (Segment::Index(position), Token::Index(index)) = (segment, token) {
                *position = *index;
            }
        }
        self.entry
    }

    /// The field from the object's root, as the receipt names it.
    pub fn path(&self) -> Path {
        Path::to(&self.holder().iter().cloned().collect()).join(&self.entry.field)
    }
}

/// Adds to the entries for the changes from `before` to `after` those of `before` that still hold.
pub fn add_earlier(recorded: &mut Vec<Recorded>, earlier: &[Recorded], before: &Json, after: &Json) {
    if earlier.is_empty() {
        return;
    }
    // What a step has replaced now may have been usher's own value.
    for new in recorded.iter_mut().filter(|new| new.entry.action == Action::Replaced) {
        if let Some(old) = earlier.iter().find(|old| old.holder() == new.holder() && old.entry.field == new.entry.field)
        {
            (new.entry.action, new.entry.was) = (old.entry.action, old.entry.was);
            new.entry.under.clone_from(&old.entry.under);
        }
    }
    // Several entries can be missing from one list.
    let identity = |each: &Recorded| match (each.entry.action, each.entry.field.0.last()) {
        (Action::Removed, Some(Segment::Index(_))) => (each.field.clone(), None, Some(each.entry.was)),
        (Action::Removed, last) => (each.field.clone(), last.cloned(), None),
        _ => (each.field.clone(), None, None),
    };
    let mut seen: HashSet<_> = recorded.iter().map(identity).collect();
    let lasting = earlier.iter().filter_map(|each| each.held_by(before, after));
    recorded.extend(lasting.filter(|each| seen.insert(identity(each))));
}

/// Where the field of `from` is in `to`. List entries are followed by their value, or else by their position.
pub fn follow(field: &Pointer, from: &Json, to: &Json) -> Option<Pointer> {
    follow_by(field, |_| None, from, to)
}

/// `segment` gives the receipt's name for the entry at each depth, which counts before the position.
fn follow_by<'s>(
    field: &Pointer,
    segment: impl Fn(usize) -> Option<&'s Segment>,
    mut from: &Json,
    mut to: &Json,
) -> Option<Pointer> {
    let tokens = field.tokens().iter().enumerate().map(|(depth, token)| match token {
        Token::Key(key) => {
            (from, to) = (from.field(key), to.field(key));
            Some(token.clone())
        }
        Token::Index(index) => {
            let (entry, others) = (from.items().get(*index)?, to.items());
            let position = nearest(others, *index, |other| other == entry).or_else(|| match segment(depth) {
                Some(keyed @ Segment::Keyed { .. }) => nearest(others, *index, |other| keyed.selects(other)),
                _ => Some(*index),
            })?;
            (from, to) = (entry, others.get(position)?);
            Some(Token::Index(position))
        }
    });
    tokens.collect()
}

pub fn nearest(items: &[Json], index: usize, is_it: impl Fn(&Json) -> bool) -> Option<usize> {
    let index = index.min(items.len());
    let distances = 0..=FARTHEST_MOVE.min(items.len());
    let positions = distances.flat_map(|distance| [index.checked_sub(distance), Some(index + distance + 1)]);
    positions.flatten().find(|position| items.get(*position).is_some_and(&is_it))
}

/// The object without these additions, and with the defaults that usher had replaced.
pub fn take_off<'r>(object: &Json, recorded: impl IntoIterator<Item = &'r Recorded>, facts: &KindFacts<'_>) -> Json {
    let mut reversible: Vec<&Recorded> = recorded.into_iter().filter(|each| each.entry.is_reversible()).collect();
    // From the back, so that the positions of the entries still to go hold.
    reversible.sort_by(|left, right| right.field.cmp(&left.field));
    reversible.dedup_by(|left, right| left.field == right.field);
    let mut result = object.clone();
    for Recorded { entry, field, .. } in reversible.iter().filter(|each| each.entry.action != Action::Removed) {
        field.remove(&mut result);
        let is_authors = |parent: &Pointer| {
            matches!(parent.tokens().last(), Some(Token::Key(key)) if entry.under.as_ref() == Some(key))
                || entry.action == Action::Replaced
        };
        field.remove_empty_parents(&mut result, is_authors);
    }
    for recorded in reversible.iter().filter(|each| each.entry.was == Original::Default) {
        for field in recorded.path().locate(&result, &Pointer::default()) {
            let default = facts.schema().as_stored_in(&result, &field, Json::null());
            field.put(&mut result, Some(default).filter(|default| !default.is_null()));
        }
    }
    result
}
