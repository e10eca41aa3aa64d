//! What an object says about where it comes from. Anyone can write these marks, so alone they prove nothing.

use crate::json::Json;

/// The reference to the owner that manages the object.
pub fn controller_of(object: &Json) -> Option<&Json> {
    let owners = object.at(&["metadata", "ownerReferences"]).items();
    owners.iter().find(|owner| owner.field("controller").as_bool() == Some(true))
}

pub fn is_marked_as_mirror(object: &Json) -> bool {
    object.at(&["metadata", "annotations"]).get("kubernetes.io/config.mirror").is_some()
}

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

    /// Whether a client wrote anything under these nested fields. `None` if that is not on record.
    pub fn has_written(&self, keys: &[&str]) -> Option<bool> {
        match self {
            Self::Manifest(manifest) => Some(!manifest.at(keys).is_unset()),
            Self::ManagedFields(managers) => {
                let has_field = |manager: &Json| {
                    keys.iter()
                        .try_fold(manager.field("fieldsV1"), |parent, key| parent.get(&format!("f:{key}")))
                        .is_some()
                };
                (!managers.is_unset()).then(|| managers.items().iter().any(has_field))
            }
        }
    }
}
