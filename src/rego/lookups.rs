//! The cluster as the evaluation on this thread reads it.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use regorus::Value;

use super::cache::Cache;
use super::reach::Reaches;
use super::value::Sharing;
use super::{Cluster, Error, limits, secret_data};
use crate::cached_object::CachedObject;

const ADVICE: &str = "read fewer fields of the objects, or narrow the lookup with a `selector`";

pub struct Lookups {
    pub cluster: Arc<dyn Cluster>,
    pub reaches: Arc<Reaches>,
    pub cache: Option<Arc<Cache>>,
}

thread_local! {
    static CURRENT: RefCell<Option<Rc<Lookups>>> = const { RefCell::new(None) };
}

/// `evaluate` must not panic.
pub fn with<T>(lookups: Option<Lookups>, evaluate: impl FnOnce() -> T) -> T {
    CURRENT.set(lookups.map(Rc::new));
    let result = evaluate();
    CURRENT.take();
    result
}

/// The objects that `find` gives, each with as much of it as the code can read of what this builtin gives for this
/// kind. `None` if the evaluation has stopped.
pub fn read(
    builtin: &str,
    kind: &str,
    find: impl FnOnce(&dyn Cluster) -> Result<Vec<CachedObject>, Error>,
) -> Option<Vec<(CachedObject, Value)>> {
    let Some(lookups) = CURRENT.with_borrow(Clone::clone) else {
        return limits::stop(Error::policy("Rego reads the cluster, but no kind is declared under `lookups`"));
    };
    let objects = limits::uncounted(|| find(&*lookups.cluster))?;
    let (reach, mut sharing) = (lookups.reaches.of_objects(builtin, kind), Sharing::default());
    let mut slots = Vec::with_capacity(objects.len());
    for object in objects {
        let is_withheld = secret_data::is_secret(object.json()) && !limits::may_read_secret();
        let withheld = is_withheld.then(|| secret_data::withheld_from(object.json(), &reach, &mut sharing));
        slots.push((object, withheld.transpose().map_or_else(limits::stop, Some)?));
    }
    if let Some(cache) = &lookups.cache {
        limits::uncounted(|| cache.objects.fill(&mut slots, &reach, &mut sharing))?;
    }
    // What the cache has no room for is the evaluation's own, and counts against its time and memory.
    let convert = |(object, kept): (CachedObject, Option<Value>)| {
        let value = kept.or_else(|| {
            limits::count_call().or_else(|| limits::advise(ADVICE))?;
            sharing.convert(object.json(), &reach).map_or_else(limits::stop, Some)
        })?;
        Some((object, value))
    };
    slots.into_iter().map(convert).collect()
}
