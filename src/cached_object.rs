//! An object of the cluster that outlives a review.

use std::hash::{Hash, Hasher};
use std::sync::{Arc, OnceLock, Weak};

use crate::json::Json;
use crate::scheduling::fit::NodeFacts;

/// What is derived from the object is worked out at most once, when it is first needed.
#[derive(Clone)]
pub struct CachedObject(Arc<Forms>);

#[derive(Default)]
struct Forms {
    json: Json,
    node: OnceLock<Box<NodeFacts>>,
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

    pub fn downgrade(&self) -> WeakObject {
        WeakObject(Arc::downgrade(&self.0))
    }
}

/// Stands for one version of one object, without keeping it in memory.
pub struct WeakObject(Weak<Forms>);

impl WeakObject {
    pub fn is_gone(&self) -> bool {
        self.0.strong_count() == 0
    }
}

impl PartialEq for WeakObject {
    fn eq(&self, other: &Self) -> bool {
        self.0.ptr_eq(&other.0)
    }
}

impl Eq for WeakObject {}

impl Hash for WeakObject {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.as_ptr().hash(state);
    }
}
