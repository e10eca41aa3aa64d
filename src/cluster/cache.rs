//! The watches that one revision of the policies needs.

use std::sync::Arc;

use futures_util::future::select_all;
use tokio::sync::Semaphore;
use tokio::task::AbortHandle;

use super::api::Api;
use super::store::{CacheStatus, Health, Store};
use super::watch::follow;
use crate::kind::Kind;
use crate::policy::Lookup;

/// Over all reviews, so that a burst of misses does not become a burst of requests.
const CONCURRENT_LIVE_READS: usize = 32;

/// A watch lasts as long as some revision needs it.
struct Watched {
    store: Arc<Store>,
    task: AbortHandle,
}

impl Drop for Watched {
    fn drop(&mut self) {
        self.task.abort();
    }
}

pub struct Cache {
    pub(super) api: Api,
    pub(super) live_reads: Arc<Semaphore>,
    watched: Vec<Arc<Watched>>,
}

impl Cache {
    /// Watches nothing.
    pub fn new(api: Api) -> Self {
        Self { api, live_reads: Arc::new(Semaphore::new(CONCURRENT_LIVE_READS)), watched: Vec::new() }
    }

    /// The cache for these lookups. It shares the watches that this one has already, and starts the others.
    pub fn for_lookups(&self, lookups: Vec<Lookup>) -> Self {
        let watch = |lookup: Lookup| {
            self.watched.iter().find(|watched| watched.store.lookup == lookup).cloned().unwrap_or_else(|| {
                let store = Arc::new(Store::new(lookup));
                let task = tokio::spawn(follow(self.api.clone(), store.clone())).abort_handle();
                Arc::new(Watched { store, task })
            })
        };
        let watched = lookups.into_iter().filter(|lookup| lookup.is_watched).map(watch).collect();
        Self { api: self.api.clone(), live_reads: self.live_reads.clone(), watched }
    }

    /// Waits until every watch is open, and meanwhile tells `on_error` what is in the way.
    pub async fn synced(&self, mut on_error: impl FnMut(String)) {
        let mut healths: Vec<_> = self.stores().map(|store| store.health.subscribe()).collect();
        while healths.iter().any(|health| *health.borrow() != Health::Synced) {
            let errors: Vec<String> = self.stores().filter_map(Store::error).collect();
            if !errors.is_empty() {
                on_error(errors.join("; "));
            }
            let _ = select_all(healths.iter_mut().map(|health| Box::pin(health.changed()))).await;
        }
    }

    pub fn statuses(&self) -> Vec<CacheStatus> {
        self.stores().map(Store::status).collect()
    }

    pub(super) fn store(&self, kind: &Kind) -> Option<&Store> {
        let of_this_version = self.stores().find(|store| store.lookup.kind == *kind);
        of_this_version.or_else(|| self.stores().find(|store| store.lookup.kind.matches(kind)))
    }

    fn stores(&self) -> impl Iterator<Item = &Store> {
        self.watched.iter().map(|watched| &*watched.store)
    }
}
