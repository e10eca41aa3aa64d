//! `set` and `remove`, and what the verbs with paths share.

use super::StepRun;
use crate::catalog::Kind;
use crate::engine::Error;
use crate::engine::editor::Assignment;
use crate::field_path::{Path, Segment};
use crate::json::{Json, Pointer, Text, Token};
use crate::message::Message;
use crate::policy::OnConflict;
use crate::review::string_data::{self, DATA, STRING_DATA};

impl StepRun<'_, '_> {
    pub(super) fn set(&mut self, path: &Path, value: &Json) -> Result<(), Error> {
        for field in self.locate_or_create(path)? {
            match (self.excluding_field(&field), self.by.step.on_conflict) {
                (Some(_), OnConflict::Keep) => continue,
                (Some(other), _) => self.editor.assign(self.by, other, Json::NULL)?,
                (None, _) => {}
            }
            let (received, filled) = self.authors_value(&field, value);
            // What a plugin has filled in stays where the step has no value of its own for it.
            let mut value = value.clone();
            for (part, filled) in filled.into_iter().filter(|(part, _)| !part.tokens().is_empty()) {
                if part.get(&value).is_none() {
                    part.put(&mut value, Some(filled));
                }
            }
            self.editor.write(self.by, Assignment { field, value, received, on_conflict: self.by.step.on_conflict })?;
        }
        Ok(())
    }

    /// What the request had at the field without the parts that nobody chose, and the parts that plugins filled in.
    pub(super) fn authors_value(&self, field: &Pointer, wanted: &Json) -> (Option<Json>, Vec<(Pointer, Json)>) {
        let (object, fit) = (&self.editor.received, self.editor.fit(self.by));
        let Some((there, received)) = self.editor.in_received(field).zip(self.editor.as_received(field)) else {
            return (None, Vec::new());
        };
        if received == wanted {
            return (Some(received.clone()), Vec::new());
        }
        let is_default =
            || self.by.step.overwrites_default && *received == fit.schema.as_stored_in(object, &there, &Json::NULL);
        // A `{}` that has come this far has a meaning, even where the API server would send it unasked.
        if (fit.at(field).is_zero(received) && !received.is_unset()) || is_default() {
            return (None, Vec::new());
        }
        let filled = self.run.filled_by_plugins(object, &there).into_iter();
        let filled: Vec<_> = filled.filter_map(|part| Some((part.below(&there)?, part.read(object).clone()))).collect();
        fn has_more(value: &Json, field: &Pointer, filled: &[(Pointer, Json)]) -> bool {
            let has_more_under = |(key, part): &(Text, Json)| has_more(part, &field.key(key.clone()), filled);
            !filled.iter().any(|(part, _)| part == field)
                && (!value.is_object() || value.fields().iter().any(has_more_under))
        }
        let is_authors = filled.is_empty() || has_more(received, &Pointer::default(), &filled);
        (is_authors.then(|| received.clone()), filled)
    }

    /// The field beside this one that is set, and may not be set together with it.
    fn excluding_field(&self, field: &Pointer) -> Option<Pointer> {
        let (holder, Token::Key(key)) = field.split_last()? else { return None };
        let is_variable = matches!(holder.tokens(), [.., Token::Key(list), Token::Index(_)] if list == "env");
        let schema = self.editor.fit(self.by).at(&holder);
        // Custom kinds copy a container's variables, and their CRDs do not say so.
        let schema = if is_variable { schema.named("core.v1.EnvVar") } else { schema };
        Some(holder.key(schema.excluded_by(key)?)).filter(|other| other.get(&self.editor.object).is_some())
    }

    pub(super) fn locate_or_create(&mut self, path: &Path) -> Result<Vec<Pointer>, Error> {
        // Each round creates the entries for one `[key=value]` of the path.
        for _ in &path.0 {
            for (list, entry) in path.missing_entries(&self.editor.object, &self.base) {
                let message = self.added(&entry, &list);
                self.editor.create(self.by, (list, entry), message)?;
            }
        }
        Ok(path.locate(&self.editor.object, &self.base))
    }

    pub(super) fn remove(&mut self, path: &Path) -> Result<(), Error> {
        // From the back, so that the positions of the entries still to go hold.
        for field in path.locate(&self.editor.object, &self.base).into_iter().rev() {
            if field.tokens().is_empty() {
                return Err(Error::policy("`.` is the entry of a `forEach`, and this step has none"));
            } else if self.by.step.on_conflict == OnConflict::Deny
                && self.run.has_only_entries_of_plugins(&self.editor.object, &field)
            {
                continue;
            } else if self.by.step.on_conflict == OnConflict::Deny
                && self.authors_value(&field, Json::null()).0.is_some()
            {
                self.editor.assign(self.by, field, Json::NULL)?;
            } else if let Some((list, Token::Index(index))) = field.split_last() {
                self.remove_entry(&list, *index, path.0.is_empty())?;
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
    pub(super) fn remove_entry(&mut self, list: &Pointer, index: usize, for_good: bool) -> Result<(), Error> {
        let (field, entry) = (list.index(index), self.editor.entries(list)?.get(index).cloned());
        if self.editor.is_protected(&field) {
            self.editor.warn_of_claimed_parts(self.by, &field, &Json::NULL);
        } else if let Some(entry) = entry {
            // Of an entry that may not be quoted, the name still says which one it was.
            let name = entry.get("name").map(|name| self.quote(list, &Json::object([("name", name.clone())])));
            let name = name.map_or_else(|| "an entry".into(), |name| name.or_else(&"an entry".into()));
            let message = Message::new("removed {} from {}", &[&self.quote(list, &entry).or_else(&name), list]);
            self.editor.remove(self.by, list, index, for_good, message)?;
        }
        Ok(())
    }

    pub(super) fn quote(&self, field: &Pointer, value: &Json) -> Message {
        self.by.quote(&self.run.facts, field, value)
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
