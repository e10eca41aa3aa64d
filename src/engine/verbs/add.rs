//! `add`. It claims that its entry is there, and leaves the entry's fields to other steps.

use super::StepRun;
use crate::catalog::Schema;
use crate::engine::Error;
use crate::engine::claims::{Access, Claim};
use crate::engine::editor::Assignment;
use crate::engine::entries::counterpart;
use crate::engine::receipts::includes;
use crate::engine::writable::Writable;
use crate::field_path::Path;
use crate::json::{Json, Pointer, Token};
use crate::policy::OnConflict;

/// The entry that a step wants in one list.
struct Wanted<'a> {
    list: &'a Pointer,
    value: Json,
    /// The value as a webhook would see it, once it has been sent.
    stored: Json,
    schema: Schema<'a>,
    /// Sets of fields. An entry that agrees with the value in all of one set takes its place.
    keys: Vec<Vec<&'a str>>,
    goes_first: bool,
}

impl Wanted<'_> {
    fn has_place_of(&self, entry: &Json) -> bool {
        // An entry from another step has not been given its defaults yet, such as a port's protocol.
        let agrees = |key: &&str| match entry.get(key) {
            Some(own) => own == self.stored.field(key),
            None => self.schema.as_stored(entry).get(key) == self.stored.get(key),
        };
        self.keys.iter().any(|keys| keys.iter().all(agrees))
    }

    /// A named entry may have been given more fields since, by the API server or another webhook.
    fn is(&self, entry: &Json) -> bool {
        let has_grown = |value| self.value.get("name").is_some() && includes(entry, value);
        *entry == self.value
            || self.schema.is_equivalent(entry, &self.stored)
            || has_grown(&self.value)
            || has_grown(&self.stored)
    }

    fn has_name_of(&self, entry: &Json) -> bool {
        self.value.get("name").is_some_and(|name| entry.get("name") == Some(name))
    }
}

impl StepRun<'_, '_> {
    pub(super) fn add(&mut self, path: &Path, value: &Json, key: Option<&str>, goes_first: bool) -> Result<(), Error> {
        for list in &self.locate_or_create(path)? {
            let Some(value) = self.editor.without_dropped(self.by, &list.index(0), value.clone()) else { continue };
            let schema = self.editor.fit(self.by).at(list);
            let name = if let Some(Token::Key(name)) = list.tokens().last() { name.as_str() } else { "" };
            let stored = schema.entry().as_stored(&value);
            let keys = [Vec::from_iter(key), schema.unique_keys(name)].into_iter();
            let keys = keys.filter(|keys| keys.first().is_some_and(|first| stored.get(first).is_some())).collect();
            let wanted = Wanted { list, value, stored, schema: schema.entry(), keys, goes_first };
            if wanted.keys.is_empty() { self.add_unless_present(&wanted) } else { self.add_keyed(&wanted) }?;
        }
        Ok(())
    }

    fn insert(
        &mut self,
        Wanted { list, value, goes_first, .. }: &Wanted<'_>,
        identity: &(Pointer, String),
    ) -> Result<(), Error> {
        let (entry, message) = (value.clone(), self.added(value, list));
        let is_added = match goes_first {
            true => self.editor.prepend(self.by, list, entry, message)?,
            false => self.editor.append(self.by, list, entry, message)?,
        };
        if is_added {
            self.editor.added.insert(identity.clone(), (self.by.rank, value.clone()));
        }
        Ok(())
    }

    fn add_unless_present(&mut self, wanted: &Wanted<'_>) -> Result<(), Error> {
        let (entries, identity) = (self.editor.entries(wanted.list)?, (wanted.list.clone(), wanted.value.to_string()));
        if entries.iter().any(|entry| wanted.is(entry)) {
            return Ok(());
        }
        let mut namesakes = entries.iter().enumerate().filter(|(_, entry)| wanted.has_name_of(entry));
        let is_edited_by_others = namesakes.any(|(index, entry)| {
            self.editor.added.contains_key(&identity)
                || self.editor.is_protected(&wanted.list.index(index))
                || self.is_given_by_policies(wanted, entry, |other| wanted.has_name_of(other))
        });
        if is_edited_by_others { Ok(()) } else { self.insert(wanted, &identity) }
    }

    fn add_keyed(&mut self, wanted: &Wanted<'_>) -> Result<(), Error> {
        let (by, Wanted { list, value, stored, keys, .. }) = (self.by, wanted);
        let identity = (
            (*list).clone(),
            Json::from_iter(keys.iter().take(1).flatten().map(|key| stored.field(key).clone())).to_string(),
        );
        let is_it = |entry: &Json| wanted.has_place_of(entry);
        if !self.editor.entries(list)?.iter().any(is_it) {
            self.insert(wanted, &identity)?;
        }
        // Of two variables of one name, the last counts.
        let Some(field) = self.editor.entries(list)?.iter().rposition(is_it).map(|index| list.index(index)) else {
            return Ok(());
        };
        if self.editor.is_barred(by, &field, value, Access::Assign) {
            return Ok(());
        }
        let received =
            self.editor.as_received(list).and_then(|entries| entries.items().iter().rfind(|entry| is_it(entry)));
        let is_conflict = |received: &Json| !wanted.is(received) && !self.is_given_by_policies(wanted, received, is_it);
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
    fn is_given_by_policies(&self, wanted: &Wanted<'_>, entry: &Json, is_it: impl Fn(&Json) -> bool) -> bool {
        if self.run.is_hypothetical {
            return false;
        }
        let (list, mut object) = (wanted.list, self.editor.object.clone());
        let others = list.read(&object).items().iter().filter(|other| !is_it(other)).cloned().collect();
        list.put(&mut object, Some(others));
        let mut run = self.run.for_requests(self.run.requests, self.run.review);
        run.is_hypothetical = true;
        let result = run.mutate(&object, &Writable::all(), self.by.mode).object;
        let entries = counterpart(list, &object, &result, || run.facts.schema())
            .map_or(&[][..], |list| list.read(&result).items());
        entries
            .iter()
            .any(|given| is_it(given) && (includes(entry, given) || includes(entry, &wanted.schema.as_stored(given))))
    }
}
