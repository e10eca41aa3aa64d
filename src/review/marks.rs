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
