//! `set` and `remove`, and what the verbs with paths share.

use super::StepRun;
use crate::engine::Error;
use crate::json::{Json, Pointer, Token};
use crate::kind::Kind;
use crate::message::Message;
use crate::policy::{OnConflict, Path, Segment};
use crate::review::string_data::{self, DATA, STRING_DATA};

impl StepRun<'_, '_> {
    pub(super) fn set(&mut self, path: &Path, value: &Json) -> Result<(), Error> {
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

    pub(super) fn locate_or_create(&mut self, path: &Path) -> Result<Vec<Pointer>, Error> {
        // Each round creates the entries for one `[key=value]` of the path.
        for _ in &path.0 {
            for (list, entry) in path.missing_entries(&self.editor.object, &self.base) {
                let message = self.added(&entry, &list);
                self.editor.append(self.by, &list, entry, message)?;
            }
        }
        Ok(path.locate(&self.editor.object, &self.base))
    }

    pub(super) fn remove(&mut self, path: &Path) -> Result<(), Error> {
        // From the back, so that the positions of the entries still to go hold.
        for field in path.locate(&self.editor.object, &self.base).into_iter().rev() {
            if self.by.step.on_conflict == OnConflict::Deny && self.editor.as_received(&field).is_some() {
                self.editor.assign(self.by, field, Json::NULL)?;
            } else if let Some((list, Token::Index(index))) = field.split_last() {
                self.remove_entry(&list, *index)?;
            } else {
                self.overwrite(field, Json::NULL)?;
            }
        }
        if let Some((entries @ (Segment::Keyed { .. } | Segment::Every), list)) = path.0.split_last() {
            for list in Path(list.to_vec()).locate(&self.editor.object, &self.base) {
                self.editor.ban(self.by, list, entries);
            }
        }
        Ok(())
    }

    /// Takes a list entry out, unless an earlier step wants it there.
    pub(super) fn remove_entry(&mut self, list: &Pointer, index: usize) -> Result<(), Error> {
        let (field, mut entries) = (list.index(index), self.editor.entries(list)?.to_vec());
        if self.editor.is_protected(&field) {
            self.editor.warn_of_claimed_parts(self.by, &field, &Json::NULL);
        } else if index < entries.len() {
            let entry = entries.remove(index);
            // Of an entry that may not be quoted, the name still says which one it was.
            let name = entry.get("name").map(|name| self.quote(list, &Json::object([("name", name.clone())])));
            let name = name.map_or_else(|| "an entry".into(), |name| name.or_else(&"an entry".into()));
            let message = Message::new("removed {} from {}", &[&self.quote(list, &entry).or_else(&name), list]);
            self.editor.amend(self.by, list, entries, message)?;
        }
        Ok(())
    }

    pub(super) fn quote(&self, field: &Pointer, value: &Json) -> Message {
        self.by.quote(&self.run.review.kind, field, value)
    }

    pub(super) fn added(&self, entry: &Json, list: &Pointer) -> Message {
        Message::new("added {} to {}", &[&self.quote(list, entry).or_else(&"an entry".into()), list])
    }

    pub(super) fn is_string_data(&self, path: &Path) -> bool {
        self.run.review.kind.matches(&Kind::SECRET)
            && self.base.tokens().is_empty()
            && matches!(path.0.first(), Some(Segment::Key(key)) if key == STRING_DATA)
    }

    /// The path, or for a key of a Secret's `stringData`, that key of `data`.
    pub(super) fn as_stored(&self, path: &Path) -> Path {
        match &path.0[..] {
            [_, key] if self.is_string_data(path) => Path(vec![Segment::Key(DATA.into()), key.clone()]),
            _ => path.clone(),
        }
    }

    /// As for the API server, a whole `stringData` adds its keys to those of `data`.
    pub(super) fn set_string_data(&mut self, path: &Path, value: &Json) -> Result<(), Error> {
        if path.0.len() > 1 {
            return self.set(&self.as_stored(path), &string_data::encoded(value));
        }
        value.fields().iter().try_for_each(|(key, value)| {
            self.editor.assign(self.by, Pointer::fixed(&[DATA]).key(key.clone()), string_data::encoded(value))
        })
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
