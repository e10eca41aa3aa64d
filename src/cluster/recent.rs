//! Answers of the API server that a burst of like reviews can share.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use crate::lock::locked;

const LIFETIME: Duration = Duration::from_secs(10);
/// It starts afresh when full, as reviews choose the keys.
const MOST_ENTRIES: usize = 1_024;

pub struct Recent<K, V>(Mutex<HashMap<K, (Instant, V)>>);

impl<K: Eq + Hash, V: Clone> Recent<K, V> {
    pub fn new() -> Self {
        Self(Mutex::default())
    }

    pub fn get(&self, key: &K) -> Option<V> {
        let entries = locked(&self.0);
        entries.get(key).filter(|(since, _)| since.elapsed() < LIFETIME).map(|(_, value)| value.clone())
    }

    pub fn insert(&self, key: K, value: V) {
        let mut entries = locked(&self.0);
        if entries.len() >= MOST_ENTRIES {
            entries.clear();
        }
        entries.insert(key, (Instant::now(), value));
    }
}
