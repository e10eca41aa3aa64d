//! The fields outside templates and immutable parts: those known to be free, and those of which nothing is known.

use super::Update;
use crate::catalog::Kind;
use crate::engine::entries::counterpart;
use crate::engine::writable::Writable;
use crate::json::{FieldFinder, Json, Pointer, Text, View};
use crate::receipt::Action;

impl Update<'_> {
    /// Today's policies decide these. A pod is placed for good, so its labels and annotations are open only where the
    /// update changes them.
    pub(super) fn open_free_fields(&mut self, immutable: &[Pointer]) {
        let (sent, stored, metadata) = (self.versions.sent, self.versions.stored, Pointer::fixed(&["metadata"]));
        if self.run.review.kind.matches(&Kind::POD) {
            self.writable.close(metadata.clone());
            for map in ["labels", "annotations"].map(|key| metadata.then(&[key])) {
                let resent = self.versions.resent.iter().filter(|each| map.contains(&each.field));
                for each in resent.filter(|each| self.standing.keeps_its_changes(&each.entry.policy)) {
                    self.versions.redo(each, &mut self.object);
                }
                let keys = changed_keys(map.read(stored), map.read(&self.object));
                keys.into_iter().for_each(|key| self.writable.open(map.key(key)));
            }
            return;
        }
        let free = self.run.facts.changeable_parts(stored, sent).into_iter();
        let free = free.filter(|field| !immutable.iter().any(|part| part.contains(field)));
        free.chain([metadata.clone()]).for_each(|field| self.writable.open(field));
        self.writable.close(metadata.then(&["name"]));
    }

    /// The API server may refuse any change to such a field, so steps write only where the author does.
    pub(super) fn decide_other_fields(&mut self) {
        let (versions, facts) = (&self.versions, &self.run.facts);
        let mut edited = Vec::new();
        find_edits(&versions.authors_stored, &versions.authors_sent, Pointer::default(), &self.writable, &mut edited);
        let mut in_stored = self.with_edits_in_stored(&edited);
        if self.would_move_halfway(&in_stored) {
            let has_ushers_share = |field: &Pointer| versions.recorded.iter().any(|each| field.contains(&each.field));
            edited.retain(|field| !(self.run.is_placement(field) && has_ushers_share(field)));
            in_stored = self.with_edits_in_stored(&edited);
        }
        for each in
            versions.recorded.iter().chain(versions.resent.iter().filter(|each| each.entry.action == Action::Removed))
        {
            let is_left_alone = !in_stored.is_in_a_part(&each.field) && !in_stored.allows(&each.field_or_list());
            if !is_left_alone
                || each.held_by(versions.stored, &self.object).is_some()
                || !(each.entry.is_immutable || self.standing.selects(&each.entry.policy))
            {
                continue;
            } else if each.entry.is_reversible() {
                each.put_back(versions.stored, &mut self.object, facts);
            }
            if each.entry.action != Action::Added {
                versions.redo(each, &mut self.object);
            }
        }
        for field in edited {
            let field = counterpart(&field, &versions.authors_sent, &self.object, || facts.schema());
            field.into_iter().for_each(|field| self.writable.open_elsewhere(field));
        }
    }

    fn with_edits_in_stored(&self, edited: &[Pointer]) -> Writable {
        let (versions, mut writable) = (&self.versions, self.writable.clone());
        for field in edited {
            let in_stored = counterpart(field, &versions.authors_sent, versions.stored, || self.run.facts.schema());
            writable.open_elsewhere(in_stored.unwrap_or(field.clone()));
        }
        writable
    }

    /// Whether a part of usher's placement is open, while another has to stay as it is no longer given. With one
    /// pool's selector and another's tolerations, the pods would run nowhere.
    fn would_move_halfway(&self, in_stored: &Writable) -> bool {
        let versions = &self.versions;
        let placement = versions
            .recorded
            .iter()
            .filter(|each| !in_stored.is_in_a_part(&each.field) && self.run.is_placement(&each.field));
        let (open, closed): (Vec<_>, Vec<_>) = placement.partition(|each| in_stored.allows(&each.field_or_list()));
        !open.is_empty() && !closed.is_empty() && {
            let today = versions.create(&versions.authors_sent, |created| created.object);
            closed.iter().any(|each| each.held_by(versions.stored, &today).is_none())
        }
    }
}

pub(super) fn changed_keys(before: &Json, after: &Json) -> Vec<Text> {
    let differing = |own: &Json, other: &Json, is_counted: &dyn Fn(Option<&Json>, &Json) -> bool| {
        let mut others = FieldFinder::new(other.fields());
        let fields = own.fields().iter().enumerate();
        fields
            .filter(|(hint, (key, value))| is_counted(others.find(*hint, key), value))
            .map(|(_, (key, _))| key.clone())
            .collect::<Vec<_>>()
    };
    [differing(after, before, &|old, new| old != Some(new)), differing(before, after, &|new, _| new.is_none())].concat()
}

/// A list counts as one field, unless the edits are within entries that keep their names and places.
fn find_edits(before: &Json, after: &Json, field: Pointer, decided: &Writable, found: &mut Vec<Pointer>) {
    if before == after || decided.is_in_a_part(&field) {
        return;
    }
    let has_same_name = |(old, new): (&Json, &Json)| old.get("name").is_some_and(|name| new.get("name") == Some(name));
    match (before.view(), after.view()) {
        (View::Object(_), View::Object(_)) => {
            for key in changed_keys(before, after) {
                find_edits(before.field(&key), after.field(&key), field.key(key.clone()), decided, found);
            }
        }
        (View::Array(old), View::Array(new)) if old.len() == new.len() && old.iter().zip(new).all(has_same_name) => {
            for (index, (old, new)) in old.iter().zip(new).enumerate() {
                find_edits(old, new, field.index(index), decided, found);
            }
        }
        _ => found.push(field),
    }
}
