//! What the evaluations of one revision keep for each other. Each part is bounded, and ends with the revision.

mod objects;
mod results;

pub(super) use results::{Key, size};

use regorus::Value;

use crate::json::Json;

#[derive(Default)]
pub struct Cache {
    pub(super) results: results::Results<Vec<Json>>,
    pub(super) calls: results::Results<Value>,
    pub(super) objects: objects::Objects,
}

#[cfg(test)]
impl Cache {
    pub fn with_room_for_objects(bytes: usize) -> Self {
        Self { objects: objects::Objects::with_room(bytes), ..Self::default() }
    }
}
