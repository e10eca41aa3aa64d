//! The watches that one revision of the policies needs.

use std::sync::Arc;

use futures_util::future::select_all;
use tokio::sync::Semaphore;
use tokio::task::AbortHandle;

use super::api::{Api, ApiError};
use super::recent::Recent;
use super::resource::Resource;
use super::store::{CacheStatus, Health, Store};
use super::watch::follow;
use crate::catalog::Kind;
use crate::engine::Unavailable;
use crate::policy::Lookup;
use crate::scheduling::Selector;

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
    pub api: Api,
    pub(super) live_reads: Arc<Semaphore>,
    watched: Vec<Arc<Watched>>,
    resources: Recent<Kind, Resource>,
    pub(super) owner_selectors: Recent<Owner, Result<Option<Selector>, Unavailable>>,
}

/// A kind with a namespace, a name and a uid.
pub(super) type Owner = (Kind, [String; 3]);

impl Cache {
    /// Watches nothing.
    pub fn new(api: Api) -> Self {
        Self::with_watches(api, Arc::new(Semaphore::new(CONCURRENT_LIVE_READS)), Vec::new())
    }

    fn with_watches(api: Api, live_reads: Arc<Semaphore>, watched: Vec<Arc<Watched>>) -> Self {
        Self { api, live_reads, watched, resources: Recent::new(), owner_selectors: Recent::new() }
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
        Self::with_watches(self.api.clone(), self.live_reads.clone(), watched)
    }

    /// Waits until every watch is open or has failed.
    pub async fn settled(&self) {
        for store in self.stores() {
            let _ = store.health.subscribe().wait_for(|health| *health != Health::Starting).await;
        }
    }

    /// Waits until some watch has tried again.
    pub async fn changed(&self) {
        let mut healths: Vec<_> = self.stores().map(|store| store.health.subscribe()).collect();
        if !healths.is_empty() {
            let _ = select_all(healths.iter_mut().map(|health| Box::pin(health.changed()))).await;
        }
    }

    /// The kinds that cannot be watched, each with the reason.
    pub fn errors(&self) -> impl Iterator<Item = (&Kind, String)> {
        self.stores().filter_map(|store| Some((&store.lookup.kind, store.error()?)))
    }

    /// What the watch or a recent discovery has found.
    pub(super) fn known_resource(&self, kind: &Kind) -> Option<Resource> {
        self.store(kind).and_then(Store::resource).or_else(|| self.resources.get(kind))
    }

    /// `None` if the kind is not installed.
    pub(super) async fn resource(&self, kind: &Kind) -> Result<Option<Resource>, ApiError> {
        if let Some(known) = self.known_resource(kind) {
            return Ok(Some(known));
        }
        let found = Resource::find(&self.api, kind).await?;
        Ok(found.inspect(|resource| self.resources.insert(kind.clone(), resource.clone())))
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
