//! An object of the cluster that outlives a review.

use std::any::Any;
use std::sync::{Arc, OnceLock};

use crate::json::Json;
use crate::scheduling::fit::NodeFacts;

/// What is derived from the object is worked out at most once, when it is first needed.
#[derive(Clone)]
pub struct CachedObject(Arc<Forms>);

#[derive(Default)]
struct Forms {
    json: Json,
    node: OnceLock<Box<NodeFacts>>,
    converted: OnceLock<Box<dyn Any + Send + Sync>>,
}

impl CachedObject {
    pub fn new(json: Json) -> Self {
        Self(Arc::new(Forms { json, ..Forms::default() }))
    }

    pub fn json(&self) -> &Json {
        &self.0.json
    }

    pub fn node(&self) -> &NodeFacts {
        self.0.node.get_or_init(|| NodeFacts::from_json(self.json()).into())
    }

    /// The object in an interpreter's own type. The result of the first conversion is kept.
    pub fn converted<T: Any + Clone + Send + Sync>(&self, convert: impl Fn(&Json) -> T) -> T {
        let kept = self.0.converted.get_or_init(|| Box::new(convert(self.json())));
        kept.downcast_ref().cloned().unwrap_or_else(|| convert(self.json()))
    }
}
