//! Who wrote which field. Anyone can write `managedFields`, so this suits defaults and not guards.

use crate::json::{Json, Pointer, Token};

/// What tells the fields that an object's author wrote from those that admission has added.
#[derive(Clone, Debug)]
pub enum Authorship {
    /// The API server works these out before admission, so what admission adds has no manager.
    ManagedFields(Json),
    Manifest(Json),
}

impl Authorship {
    pub fn from_managed_fields(object: &Json) -> Self {
        Self::ManagedFields(object.at(&["metadata", "managedFields"]).clone())
    }

    /// Whether the client of this name has written the object by server-side apply alone.
    pub fn only_applies(&self, name: &str) -> bool {
        let Self::ManagedFields(managers) = self else { return false };
        let mut own = managers.items().iter().filter(|manager| manager.str_at(&["manager"]) == name).peekable();
        own.peek().is_some() && own.all(|manager| manager.str_at(&["operation"]) == "Apply")
    }

    /// Whether `managedFields` name this field of the object, or a map or list around it that is managed as a whole.
    pub fn has_a_manager(&self, object: &Json, field: &Pointer) -> bool {
        let Self::ManagedFields(managers) = self else { return false };
        let mut records =
            managers.items().iter().map(|manager| manager.field("fieldsV1")).filter(|all| !all.is_unset());
        records.any(|all| {
            let mut part = object;
            let record = field.tokens().iter().try_fold(all, |record, token| {
                part = Pointer::from_iter([token.clone()]).read(part);
                let is_for_the_entry = |key: &str| {
                    let keys = key.strip_prefix("k:").and_then(|keys| Json::parse(keys.to_owned()).ok());
                    keys.is_some_and(|keys| keys.fields().iter().all(|(key, value)| part.get(key) == Some(value)))
                        || key.strip_prefix("v:") == Some(&part.to_string())
                };
                match token {
                    _ if record.is_unset() => Some(record),
                    Token::Key(key) => record.get(&format!("f:{key}")),
                    Token::Index(_) => {
                        record.fields().iter().find(|(key, _)| is_for_the_entry(key)).map(|(_, entry)| entry)
                    }
                }
            });
            record.is_some()
        })
    }

    /// Whether a client wrote anything at this field of the object. `None` if that is not on record.
    /// Lists are followed by their entries' names.
    pub fn has_written(&self, object: &Json, field: &Pointer) -> Option<bool> {
        fn follow<'a>(
            root: &'a Json,
            object: &Json,
            field: &Pointer,
            step: impl Fn(&'a Json, &Token, &Json) -> Option<&'a Json>,
        ) -> Option<&'a Json> {
            let (mut record, mut part) = (root, object);
            for token in field.tokens() {
                part = Pointer::from_iter([token.clone()]).read(part);
                record = step(record, token, part.field("name"))?;
            }
            Some(record)
        }
        match self {
            Self::Manifest(manifest) => {
                let written = follow(manifest, object, field, |record, token, name| match token {
                    Token::Key(key) => record.get(key),
                    Token::Index(_) => record.items().iter().find(|entry| entry.field("name") == name),
                });
                Some(written.is_some_and(|value| !value.is_unset()))
            }
            Self::ManagedFields(managers) => {
                let has_field = |manager: &Json| {
                    let written = follow(manager.field("fieldsV1"), object, field, |record, token, name| match token {
                        Token::Key(key) => record.get(&format!("f:{key}")),
                        Token::Index(_) => record.get(&format!("k:{{\"name\":{name}}}")),
                    });
                    written.is_some()
                };
                (!managers.is_unset()).then(|| managers.items().iter().any(has_field))
            }
        }
    }
}
