//! The parts that an update may not change, and the fields within them that it may.

use super::Update;
use crate::catalog::pod_spec::WRITTEN_ON_CREATION_ONLY;
use crate::engine::entries::counterpart;
use crate::engine::receipts::{Recorded, includes};
use crate::json::{Json, Pointer, Token};
use crate::scheduling::{Toleration, affinity};

impl Update<'_> {
    pub(super) fn decide_immutable_parts(&mut self, parts: &[Pointer]) {
        let (sent, stored, facts) = (self.versions.sent, self.versions.stored, &self.run.facts);
        let edited: Vec<&Pointer> = parts.iter().filter(|part| part.get(sent) != part.get(stored)).collect();
        parts.iter().for_each(|part| self.writable.close(part.clone()));
        if edited.is_empty() {
            return;
        }
        let is_in_one = |field: &Pointer| edited.iter().any(|part| part.contains(field));
        let changeable = |object: &Json| {
            let all = facts.changeable_parts(stored, object).into_iter().chain(facts.growing_parts(stored, object));
            all.filter(is_in_one).collect::<Vec<_>>()
        };
        // Both objects lose the fields that the first may change.
        let is_same = |part: &Pointer, own: &Json, other: &Json| {
            let (mut left, mut right) = (own.clone(), other.clone());
            for field in changeable(own) {
                let in_other = self.counterpart(&field, own, other);
                for (field, object) in [(Some(field), &mut left), (in_other, &mut right)] {
                    field.iter().for_each(|field| remove_with_empty_parents(field, object));
                }
            }
            part.read(&left) == part.read(&right)
        };
        let versions = &self.versions;
        let is_unchanged = |part: &&&Pointer| {
            is_same(part, &versions.authors_sent, &versions.authors_stored)
                || versions
                    .as_created_unless_recorded(part, &changeable(stored))
                    .is_some_and(|created| is_same(part, created, stored))
        };
        let mut object = self.object.clone();
        for part in edited.iter().filter(is_unchanged) {
            put(part, &mut object, part.get(stored), stored);
        }
        let fields: Vec<_> = changeable(sent)
            .into_iter()
            .filter_map(|field| Some((self.counterpart(&field, sent, &object)?, field)))
            .collect();
        self.object = object;
        let growing = facts.growing_parts(stored, sent);
        for (field, in_sent) in &fields {
            self.decide_changeable_field(field.clone(), in_sent, growing.contains(in_sent));
        }
        // A suspended Job moves whole: with one pool's selector and another's tolerations it would run nowhere.
        let placement = fields.into_iter().map(|(field, _)| field).filter(|field| self.run.is_placement(field));
        let placement = Vec::from_iter(placement.filter(|_| growing.is_empty()));
        if placement.iter().any(|field| self.writable.allows(field)) {
            placement.into_iter().for_each(|field| self.writable.open(field));
        }
    }

    fn decide_changeable_field(&mut self, field: Pointer, in_sent: &Pointer, may_only_grow: bool) {
        let versions = &self.versions;
        let (sent, stored) = (versions.sent, versions.stored);
        let read =
            |object: &Json| self.counterpart(in_sent, sent, object).map_or(Json::NULL, |own| own.read(object).clone());
        let in_stored = self.counterpart(in_sent, sent, stored).unwrap_or(field.clone());
        let is_within = |each: &&Recorded| in_stored.contains(&each.field) || each.field.contains(&in_stored);
        let is_never_written =
            matches!(field.tokens().last(), Some(Token::Key(key)) if WRITTEN_ON_CREATION_ONLY.contains(&&**key));

        // An original that the author may send has its way once the policy no longer selects the object.
        let mut own = sent.clone();
        for each in versions.resent.iter().filter(is_within) {
            if may_only_grow || is_never_written || self.standing.selects(&each.entry.policy) {
                versions.redo(each, &mut own);
            }
        }
        let (kept, [before, after]) = (read(stored), [&versions.authors_stored, &versions.authors_sent].map(read));
        let is_terms = matches!(field.tokens().last(), Some(Token::Key(key)) if key == "nodeSelectorTerms");
        let value = match may_only_grow {
            false => read(&own),
            true if read(&own) == kept => kept.clone(),
            true if before == after && versions.recorded_at(&in_stored).next().is_some() => kept.clone(),
            true if versions
                .as_created_unless_recorded(&in_stored, &[])
                .is_some_and(|created| read(created) == kept) =>
            {
                kept.clone()
            }
            true if is_terms => {
                affinity::narrowed(kept.items(), before.items(), after.items()).map_or_else(|| read(&own), Json::from)
            }
            true => {
                for each in versions.recorded.iter().filter(is_within).filter(|each| each.entry.is_reversible()) {
                    let is_list = matches!(each.field.tokens().last(), Some(Token::Index(_)));
                    if is_list || each.field.get(&own).is_none() {
                        each.put_back(stored, &mut own, &self.run.facts);
                    }
                }
                read(&own)
            }
        };
        let is_edited = value != kept;
        put(&field, &mut self.object, Some(&value), if is_edited { sent } else { stored });
        // A step must not hide from the API server that the author has taken something away.
        // Nor may it narrow terms that have an earlier policy's requirements.
        let is_narrowed = may_only_grow && is_terms && versions.recorded_at(&in_stored).next().is_some();
        if is_edited && !is_never_written && !is_narrowed && (!may_only_grow || has_only_grown(&field, &kept, &value)) {
            self.growing.extend(may_only_grow.then(|| field.clone()));
            self.writable.open(field);
        }
    }

    /// The API server would refuse a step's change to what such a field has already.
    pub(super) fn undo_what_has_not_only_grown(&self, input: &Json, result: &mut Json) {
        for field in &self.growing {
            if !has_only_grown(field, field.read(self.versions.stored), field.read(result)) {
                field.put(result, field.get(input).cloned());
            }
        }
    }

    fn counterpart(&self, field: &Pointer, from: &Json, to: &Json) -> Option<Pointer> {
        counterpart(field, from, to, || self.run.facts.schema())
    }
}

/// Whether a single value, such as a size, has grown is for the API server to say.
fn has_only_grown(field: &Pointer, before: &Json, after: &Json) -> bool {
    let is_kept =
        |old: &Json| after.items().iter().any(|new| Toleration::from_json(new).is_same(&Toleration::from_json(old)));
    match field.tokens().last() {
        Some(Token::Key(key)) if key == "tolerations" => before.items().iter().all(is_kept),
        Some(Token::Key(key)) if key == "nodeSelectorTerms" => {
            affinity::has_only_narrowed(before.items(), after.items())
        }
        _ => !(before.is_object() || before.is_array()) || includes(after, before),
    }
}

fn remove_with_empty_parents(field: &Pointer, object: &mut Json) {
    field.remove(object);
    field.remove_empty_parents(object, |_| false);
}

/// Without a value, the maps that held it go too, unless `model` has them.
fn put(field: &Pointer, object: &mut Json, value: Option<&Json>, model: &Json) {
    match value.filter(|value| !value.is_null()) {
        Some(value) => drop(field.put(object, Some(value.clone()))),
        None if field.read(object).is_null() => {}
        None => {
            field.remove(object);
            field.remove_empty_parents(object, |parent| parent.get(model).is_some());
        }
    }
}
