//! `jsonPatch`.

use json_patch::PatchOperation as Operation;
use serde_json::Value;

use super::StepRun;
use crate::engine::Error;
use crate::engine::claims::Access;
use crate::engine::editor::Assignment;
use crate::field_path::Segment;
use crate::json::{Json, PatchOperation, Pointer, Token, diff};
use crate::message::{Audience, Message};
use crate::policy::{OnConflict, from_pointer};
use crate::review::string_data;

impl StepRun<'_, '_> {
    pub(super) fn json_patch(&mut self, operations: &[Operation]) -> Result<(), Error> {
        let before = self.base.read(&self.editor.object).clone();
        let pointers =
            || operations.iter().flat_map(|operation| [Some(operation.path().as_str()), source_of(operation)]);
        let after = if pointers().flatten().any(|pointer| self.is_string_data(&from_pointer(pointer))) {
            self.patched_secret(&before, operations)?
        } else {
            patched(&before, operations)?
        };
        let Some(after) = after else { return Ok(()) };
        let (base, mut changes) = (self.base.clone(), diff(&before, &after));
        if self.by.step.on_conflict != OnConflict::Overwrite {
            changes = self.without_conflicts(changes);
        }
        for change in changes {
            match (base.join(change.path()), change) {
                (field, PatchOperation::Remove(_)) => match field.split_last() {
                    Some((list, Token::Index(index))) => self.remove_entry(&list, *index, false)?,
                    _ => self.overwrite(field, Json::NULL)?,
                },
                (field, PatchOperation::Add(_, value)) => match field.split_last() {
                    Some((list, Token::Index(index))) => {
                        let message = self.added(&value, &list);
                        self.editor.insert(self.by, &list, *index, value, message)?;
                    }
                    _ => self.overwrite(field, value)?,
                },
                (field, PatchOperation::Replace(_, value)) if self.is_stored_as(&field, &value) => {}
                (field, PatchOperation::Replace(_, value)) => self.overwrite(field, value)?,
            }
        }
        // The step claims the fields that it names, also where they were as it wants them.
        for operation in operations.iter().filter(|operation| !matches!(operation, Operation::Test(_))) {
            let path = self.as_stored(&from_pointer(operation.path().as_str()));
            let is_field = matches!(path.0.last(), Some(Segment::Key(_)));
            for field in path.locate(&self.editor.object, &base).into_iter().filter(|_| is_field) {
                self.editor.claim_as_it_is(self.by, field);
            }
        }
        Ok(())
    }

    /// The changes that replace or remove nothing that the request came with. Under `deny`, the others are violations.
    fn without_conflicts(&mut self, changes: Vec<PatchOperation>) -> Vec<PatchOperation> {
        let (mut kept, mut shifted_lists) = (Vec::new(), Vec::new());
        for change in changes {
            let field = self.base.join(change.path());
            let (received, wanted) = match &change {
                PatchOperation::Add(..) => (None, Json::null()),
                PatchOperation::Replace(_, value) => (self.authors_value(&field, value).0, value),
                PatchOperation::Remove(_) => (self.authors_value(&field, Json::null()).0, Json::null()),
            };
            match received {
                // After an entry that stays, the positions in its list no longer hold.
                _ if shifted_lists.iter().any(|list: &Pointer| list.contains(&field)) => {}
                Some(_) if self.is_stored_as(&field, wanted) => {}
                Some(received) => {
                    if self.by.step.on_conflict == OnConflict::Deny
                        && !self.editor.is_barred(self.by, &field, wanted, Access::Assign)
                    {
                        self.editor.refuse(self.by, &field, &received, wanted);
                    }
                    if let (PatchOperation::Remove(_), Some((list, Token::Index(_)))) = (&change, field.split_last()) {
                        shifted_lists.push(list);
                    }
                }
                None => kept.push(change),
            }
        }
        kept
    }

    /// Whether the field has what the API server would make of this value, as `1Gi` is of `1024Mi`.
    fn is_stored_as(&self, field: &Pointer, value: &Json) -> bool {
        let (fit, object) = (self.editor.fit(self.by), &self.editor.object);
        !value.is_null()
            && fit.at(field).is_equivalent(field.read(object), &fit.schema.as_stored_in(object, field, value))
    }

    /// Writes whatever the request had, as far as claims and the update allow.
    pub(super) fn overwrite(&mut self, field: Pointer, value: Json) -> Result<(), Error> {
        self.editor.write(self.by, Assignment { field, value, received: None, on_conflict: OnConflict::Overwrite })
    }

    /// For a patch in terms of `stringData`. Only a key that it names is removed, never one that a new map lacks.
    fn patched_secret(&self, secret: &Json, operations: &[Operation]) -> Result<Option<Json>, Error> {
        let shown = string_data::spelled_out(secret);
        let Some(edited) = patched(&shown, operations)? else { return Ok(None) };
        let mut result = string_data::merged(&edited, &shown);
        for operation in operations {
            let path = match operation {
                Operation::Remove(_) => from_pointer(operation.path().as_str()),
                Operation::Move(relocation) => from_pointer(relocation.from.as_str()),
                _ => continue,
            };
            if self.is_string_data(&path) && edited.at(&path.keys()).is_null() {
                result.remove_at(&self.as_stored(&path).keys());
            }
        }
        Ok(Some(result))
    }
}

fn source_of(operation: &Operation) -> Option<&str> {
    match operation {
        Operation::Move(relocation) => Some(relocation.from.as_str()),
        Operation::Copy(copy) => Some(copy.from.as_str()),
        _ => None,
    }
}

/// RFC 6902, but for what a second pass needs: a failed `test` gives `None`, and a field that is already gone need not
/// be removed or moved again.
fn patched(object: &Json, operations: &[Operation]) -> Result<Option<Json>, Error> {
    let mut patched =
        serde_json::to_value(object).map_err(|_| Error::policy("the object is nested too deeply for `jsonPatch`"))?;
    for operation in operations {
        let is_gone = |path: &str| {
            let parent = path.rsplit_once('/').and_then(|(parent, _)| patched.pointer(parent));
            patched.pointer(path).is_none() && !parent.is_some_and(Value::is_array)
        };
        match operation {
            Operation::Test(test) if patched.pointer(test.path.as_str()) != Some(&test.value) => return Ok(None),
            Operation::Remove(remove) if is_gone(remove.path.as_str()) => {}
            Operation::Move(relocation) if is_gone(relocation.from.as_str()) => {}
            _ => json_patch::patch(&mut patched, std::slice::from_ref(operation)).map_err(|error| {
                let (path, reason) =
                    (Message::value(operation.path().as_str(), Audience::Anyone), error.kind.to_string());
                Error::policy(Message::new("the patch does not apply at {}: {}", &[&path, &Message::public(reason)]))
            })?,
        }
    }
    Ok(Some(patched.into()))
}
