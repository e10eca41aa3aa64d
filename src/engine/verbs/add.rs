//! `add`. It claims that its entry is there, and leaves the entry's fields to other steps.

use super::StepRun;
use crate::engine::Error;
use crate::engine::claims::{Access, Claim};
use crate::engine::editor::Assignment;
use crate::engine::entries::counterpart;
use crate::json::{Json, Pointer, View};
use crate::policy::{OnConflict, Path};

impl StepRun<'_, '_> {
    pub(super) fn add(&mut self, path: &Path, value: &Json, key: Option<&str>) -> Result<(), Error> {
        self.locate_or_create(path)?.iter().try_for_each(|list| match key {
            Some(key) => self.add_keyed(list, value, key),
            None => self.add_unless_present(list, value),
        })
    }

    fn add_unless_present(&mut self, list: &Pointer, value: &Json) -> Result<(), Error> {
        let (entries, identity) = (self.editor.entries(list)?, (list.clone(), value.to_string()));
        if entries.iter().any(|entry| is_defaulted(entry, value) || has_grown(entry, value)) {
            return Ok(());
        }
        let mut namesakes = entries.iter().enumerate().filter(|(_, entry)| is_same(entry, value, "name"));
        let is_edited_by_others = namesakes.any(|(index, entry)| {
            self.editor.added.contains_key(&identity)
                || self.editor.is_protected(&list.index(index))
                || self.is_given_by_policies(list, entry, "name")
        });
        if !is_edited_by_others && self.editor.append(self.by, list, value.clone(), self.added(value, list))? {
            self.editor.added.insert(identity, (self.by.rank, value.clone()));
        }
        Ok(())
    }

    fn add_keyed(&mut self, list: &Pointer, value: &Json, key: &str) -> Result<(), Error> {
        let (by, identity) = (self.by, (list.clone(), value.field(key).to_string()));
        let is_it = |entry: &Json| is_same(entry, value, key);
        if !self.editor.entries(list)?.iter().any(is_it)
            && self.editor.append(by, list, value.clone(), self.added(value, list))?
        {
            self.editor.added.insert(identity.clone(), (by.rank, value.clone()));
        }
        let Some(field) = self.editor.entries(list)?.iter().position(is_it).map(|index| list.index(index)) else {
            return Ok(());
        };
        if self.editor.is_barred(by, &field, value, Access::Assign) {
            return Ok(());
        }
        let received =
            self.editor.as_received(list).and_then(|entries| entries.items().iter().find(|entry| is_it(entry)));
        let is_conflict = |received: &Json| {
            received != value && !has_grown(received, value) && !self.is_given_by_policies(list, received, key)
        };
        let on_conflict = match by.step.on_conflict {
            OnConflict::Deny if !received.is_some_and(is_conflict) => OnConflict::Keep,
            on_conflict => on_conflict,
        };
        // The entry is written once. From then on it belongs to the steps that edit it.
        let may_replace = match self.editor.added.get(&identity) {
            Some((rank, written)) => *rank > by.rank || (*rank == by.rank && written != value),
            None => received.is_none() || on_conflict == OnConflict::Overwrite,
        };
        if may_replace || on_conflict == OnConflict::Deny {
            let assignment =
                Assignment { field: field.clone(), value: value.clone(), received: received.cloned(), on_conflict };
            self.editor.write(by, assignment)?;
            self.editor.added.insert(identity, (by.rank, value.clone()));
        }
        let is_presence_only = on_conflict != OnConflict::Deny;
        self.editor.claims.insert(field, Claim { by, value: value.clone(), on_conflict, is_presence_only });
        Ok(())
    }

    /// Whether the policies would make this very entry if the object lacked it, as they have where an object is
    /// reviewed a second time.
    fn is_given_by_policies(&self, list: &Pointer, entry: &Json, key: &str) -> bool {
        if self.run.is_hypothetical {
            return false;
        }
        let mut object = self.editor.object.clone();
        let others = list.read(&object).items().iter().filter(|other| !is_same(other, entry, key)).cloned().collect();
        list.put(&mut object, Some(others));
        let mut run = self.run.for_requests(self.run.requests, self.run.review);
        run.is_hypothetical = true;
        let result = run.mutate(&object, &[], self.by.mode).object;
        let entries = counterpart(list, &object, &result).map_or(&[][..], |list| list.read(&result).items());
        entries.iter().any(|given| is_same(given, entry, key) && includes(entry, given))
    }
}

fn is_same(left: &Json, right: &Json, key: &str) -> bool {
    left.get(key).is_some_and(|own| right.get(key) == Some(own))
}

/// The API server fills in defaults between two calls, so a named entry may come back with more fields.
fn has_grown(entry: &Json, value: &Json) -> bool {
    value.get("name").is_some() && includes(entry, value)
}

/// Whether the entry is the value, with no more than what the API server adds to entries that have no name.
fn is_defaulted(entry: &Json, value: &Json) -> bool {
    let is_default = |key: &str, field: &Json| match key {
        "protocol" => field.as_str() == Some("TCP"),
        "targetPort" => field == entry.field("port"),
        _ => false,
    };
    match (entry.view(), value.view()) {
        (View::Object(fields), View::Object(wanted)) => {
            wanted.iter().all(|(key, value)| is_defaulted(entry.field(key), value))
                && fields.iter().all(|(key, field)| value.get(key).is_some() || is_default(key, field))
        }
        (View::Array(entries), View::Array(wanted)) => {
            entries.len() == wanted.len() && entries.iter().zip(wanted).all(|(entry, value)| is_defaulted(entry, value))
        }
        _ => entry == value,
    }
}

/// Whether `whole` has everything that `part` has.
fn includes(whole: &Json, part: &Json) -> bool {
    match (whole.view(), part.view()) {
        (View::Object(_), View::Object(fields)) => fields.iter().all(|(key, value)| includes(whole.field(key), value)),
        (View::Array(entries), View::Array(wanted)) => {
            wanted.iter().all(|value| entries.iter().any(|entry| includes(entry, value)))
        }
        _ => whole == part,
    }
}
