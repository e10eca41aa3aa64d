//! The verbs for any field: `set`, `remove`, `add` and `jsonPatch`.

use json_patch::PatchOperation as Operation;
use serde_json::Value;

use super::Work;
use crate::engine::editor::Wish;
use crate::engine::run::{Failure, failure};
use crate::json::{Json, PatchOperation, Pointer, Token, View, diff};
use crate::policy::{OnConflict, Path, Segment};

impl Work<'_, '_> {
    pub(super) fn set(&mut self, path: &Path, value: &Json) -> Result<(), Failure> {
        for field in self.locate_or_create(path)? {
            let rival = other_spelling(&field).filter(|rival| rival.get(&self.editor.object).is_some());
            match (rival, self.by.step.on_conflict) {
                (Some(_), OnConflict::Keep) => continue,
                (Some(rival), _) => self.editor.assign(self.by, rival, Json::NULL)?,
                (None, _) => {}
            }
            self.editor.assign(self.by, field, value.clone())?;
        }
        Ok(())
    }

    fn locate_or_create(&mut self, path: &Path) -> Result<Vec<Pointer>, Failure> {
        // Each round creates the entries for one `[key=value]` of the path.
        for _ in &path.0 {
            for (list, entry) in path.missing_entries(&self.editor.object, &self.base) {
                let message = format!("added {} to {list}", entry.brief());
                self.editor.append(self.by, &list, entry, Some(message))?;
            }
        }
        Ok(path.locate(&self.editor.object, &self.base))
    }

    pub(super) fn remove(&mut self, path: &Path) -> Result<(), Failure> {
        // From the back, so that the positions of the entries still to go hold.
        for field in path.locate(&self.editor.object, &self.base).into_iter().rev() {
            if self.by.step.on_conflict == OnConflict::Deny && self.editor.as_received(&field).is_some() {
                self.editor.assign(self.by, field, Json::NULL)?;
            } else {
                self.force(PatchOperation::Remove(field))?;
            }
        }
        if let Some((entries @ (Segment::Keyed { .. } | Segment::Every), list)) = path.0.split_last() {
            for list in Path(list.to_vec()).locate(&self.editor.object, &self.base) {
                self.editor.ban(self.by, list, entries);
            }
        }
        Ok(())
    }

    pub(super) fn add(&mut self, path: &Path, value: &Json, key: Option<&str>) -> Result<(), Failure> {
        for list in self.locate_or_create(path)? {
            // The API server fills in defaults between two calls, so a named entry may come back with more fields.
            let has_grown = |entry: &Json| value.get("name").is_some() && includes(entry, value);
            let is_it = |entry: &Json| {
                key.map_or_else(
                    || is_defaulted(entry, value) || has_grown(entry),
                    |key| entry.get(key) == value.get(key),
                )
            };
            if !self.editor.entries(&list)?.iter().any(is_it) {
                self.editor.append(
                    self.by,
                    &list,
                    value.clone(),
                    Some(format!("added {} to {list}", value.brief())),
                )?;
            }
            let Some(index) = self.editor.entries(&list)?.iter().position(is_it).filter(|_| key.is_some()) else {
                continue;
            };
            let field = list.index(index);
            let received = self
                .editor
                .as_received(&list)
                .and_then(|entries| entries.items().iter().find(|entry| is_it(entry)))
                .cloned();
            let on_conflict = match self.by.step.on_conflict {
                OnConflict::Deny if received.as_ref().is_none_or(has_grown) => OnConflict::Keep,
                on_conflict => on_conflict,
            };
            self.editor.settle(self.by, Wish { field, value: value.clone(), received, on_conflict })?;
        }
        Ok(())
    }

    /// RFC 6902, but for what a second pass needs: a failed `test` skips the step, and a field that is already gone
    /// need not be removed or moved again.
    pub(super) fn json_patch(&mut self, operations: &[Operation]) -> Result<(), Failure> {
        let before = self.base.read(&self.editor.object).clone();
        let mut patched =
            serde_json::to_value(&before).map_err(|_| failure("the object is nested too deeply for `jsonPatch`"))?;
        for operation in operations {
            let is_gone = |path: &str| {
                let parent = path.rsplit_once('/').and_then(|(parent, _)| patched.pointer(parent));
                patched.pointer(path).is_none() && !parent.is_some_and(Value::is_array)
            };
            match operation {
                Operation::Test(test) if patched.pointer(test.path.as_str()) != Some(&test.value) => return Ok(()),
                Operation::Remove(remove) if is_gone(remove.path.as_str()) => {}
                Operation::Move(relocation) if is_gone(relocation.from.as_str()) => {}
                _ => json_patch::patch(&mut patched, std::slice::from_ref(operation)).map_err(|error| {
                    failure(format!("the patch does not apply at {}: {}", operation.path(), error.kind))
                })?,
            }
        }
        let base = self.base.clone();
        for operation in diff(&before, &patched.into()) {
            self.force(match operation {
                PatchOperation::Add(field, value) => PatchOperation::Add(base.join(&field), value),
                PatchOperation::Replace(field, value) => PatchOperation::Replace(base.join(&field), value),
                PatchOperation::Remove(field) => PatchOperation::Remove(base.join(&field)),
            })?;
        }
        // The step claims the fields that it names, also where they were as it wants them.
        for operation in operations.iter().filter(|operation| !matches!(operation, Operation::Test(_))) {
            let path = Path::from_rfc6901(operation.path().as_str());
            let is_field = matches!(path.0.last(), Some(Segment::Key(_)));
            for field in path.locate(&self.editor.object, &base).into_iter().filter(|_| is_field) {
                self.editor.claim_as_it_is(self.by, field);
            }
        }
        Ok(())
    }

    /// Applies one operation whatever the request had, as far as claims and frozen fields allow.
    fn force(&mut self, operation: PatchOperation) -> Result<(), Failure> {
        let position = match operation.path().split_last() {
            Some((list, Token::Index(index))) => Some((list, *index)),
            _ => None,
        };
        let (field, value) = match (operation, position) {
            (PatchOperation::Add(_, entry), Some((list, index))) => {
                let message = format!("added {} to {list}", entry.brief());
                let mut entries = self.editor.entries(&list)?.to_vec();
                entries.insert(index.min(entries.len()), entry);
                return self.editor.amend(self.by, &list, entries, Some(message)).map(drop);
            }
            (PatchOperation::Remove(field), Some((list, index))) => {
                let mut entries = self.editor.entries(&list)?.to_vec();
                if self.editor.has_protected_parts(&field) {
                    self.editor.warn_of_claimed_parts(self.by, &field, &Json::NULL);
                } else if index < entries.len() {
                    let message = format!("removed {} from {list}", entries.remove(index).brief());
                    self.editor.amend(self.by, &list, entries, Some(message))?;
                }
                return Ok(());
            }
            (PatchOperation::Add(field, value) | PatchOperation::Replace(field, value), _) => (field, value),
            (PatchOperation::Remove(field), None) => (field, Json::NULL),
        };
        self.editor.settle(self.by, Wish { field, value, received: None, on_conflict: OnConflict::Overwrite })
    }
}

/// A variable has a `value` or a `valueFrom`, never both, so the one is in conflict with the other.
fn other_spelling(field: &Pointer) -> Option<Pointer> {
    let (variable, Token::Key(key)) = field.split_last()? else { return None };
    let other = match key.as_str() {
        "value" => "valueFrom",
        "valueFrom" => "value",
        _ => return None,
    };
    let is_variable = matches!(variable.tokens(), [.., Token::Key(list), Token::Index(_)] if list == "env");
    is_variable.then(|| variable.then(&[other]))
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
