//! The view of the server's audit: the cache, and blocking reads of what that lacks.

use std::sync::Arc;

use super::{Cache, Live};
use crate::cached_object::CachedObject;
use crate::catalog::Kind;
use crate::engine::{ClusterView, Unavailable};

pub struct CacheFirst {
    pub cache: Arc<Cache>,
    pub live: Arc<Live>,
}

impl ClusterView for CacheFirst {
    fn get(&self, kind: &Kind, namespace: &str, name: &str) -> Result<Option<CachedObject>, Unavailable> {
        let cached = self.cache.store(kind).and_then(|store| store.read(|objects| objects.get(namespace, name)));
        cached.flatten().map_or_else(|| self.live.get(kind, namespace, name), |cached| Ok(Some(cached)))
    }

    fn list(&self, kind: &Kind, namespace: &str) -> Result<Vec<CachedObject>, Unavailable> {
        let cached = self.cache.store(kind).and_then(|store| store.read(|objects| objects.list(namespace)));
        cached.map_or_else(|| self.live.list(kind, namespace), Ok)
    }

    fn plural(&self, kind: &Kind) -> Result<Option<String>, Unavailable> {
        self.live.plural(kind)
    }
}
