//! Looked-up objects as Rego's values, with only the parts that some code can read.

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use regorus::Value;
use regorus_mimalloc::current_thread_live_bytes;

use crate::cached_object::{CachedObject, WeakObject};
use crate::lock::locked;
use crate::rego::Error;
use crate::rego::reach::Reach;
use crate::rego::value::Sharing;

/// For all policies of a revision together.
const KEPT_BYTES: usize = 48 << 20;
const FEWEST_MISSES_BETWEEN_CHECKS: usize = 256;

pub struct Objects {
    by_reach: Mutex<HashMap<Arc<Reach>, Arc<Mutex<Converted>>>>,
    bytes: AtomicUsize,
    most_bytes: usize,
}

#[derive(Default)]
struct Converted {
    values: HashMap<WeakObject, Value>,
    bytes: usize,
    /// Since the last look for objects that have been replaced or deleted.
    misses: usize,
}

impl Default for Objects {
    fn default() -> Self {
        Self::with_room(KEPT_BYTES)
    }
}

impl Objects {
    pub fn with_room(most_bytes: usize) -> Self {
        Self { by_reach: Mutex::default(), bytes: AtomicUsize::new(0), most_bytes }
    }

    /// Gives each object that has no value yet the one that is kept, or else a new one, as far as there is room to
    /// keep that. Reviews that come together wait for the first of them, rather than each converting everything.
    pub fn fill(
        &self,
        slots: &mut [(CachedObject, Option<Value>)],
        reach: &Arc<Reach>,
        sharing: &mut Sharing,
    ) -> Result<(), Error> {
        let converted = locked(&self.by_reach).entry(reach.clone()).or_default().clone();
        let converted = &mut *locked(&converted);
        self.forget_if_outdated(converted);
        for (object, slot) in slots.iter_mut().filter(|(_, slot)| slot.is_none()) {
            *slot = converted.values.get(&object.downgrade()).cloned();
            converted.misses += usize::from(slot.is_none());
            if slot.is_none() && self.bytes.load(Ordering::Relaxed) < self.most_bytes {
                let before = current_thread_live_bytes();
                let value = slot.insert(sharing.convert(object.json(), reach)?);
                converted.values.insert(object.downgrade(), value.clone());
                let bytes = usize::try_from(current_thread_live_bytes() - before).unwrap_or(0);
                converted.bytes += bytes;
                self.bytes.fetch_add(bytes, Ordering::Relaxed);
            }
        }
        Ok(())
    }

    /// Values share their parts, so only forgetting all of them frees a known number of bytes.
    fn forget_if_outdated(&self, converted: &mut Converted) {
        if converted.misses < FEWEST_MISSES_BETWEEN_CHECKS.max(converted.values.len() / 4) {
            return;
        }
        converted.misses = 0;
        if converted.values.keys().filter(|object| object.is_gone()).count() > converted.values.len() / 4 {
            self.bytes.fetch_sub(std::mem::take(converted).bytes, Ordering::Relaxed);
        }
    }

    #[cfg(test)]
    pub fn bytes(&self) -> usize {
        self.bytes.load(Ordering::Relaxed)
    }
}
