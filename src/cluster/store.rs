//! The cached objects of one kind, and how far they can be trusted.

use std::collections::BTreeMap;
use std::sync::{PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};
use std::time::{Duration, Instant};

use tokio::sync::{Notify, watch};

use super::api::ApiError;
use super::resource::{Object, Resource};
use crate::cached_object::CachedObject;
use crate::catalog::Kind;
use crate::json::Json;
use crate::policy::Lookup;

/// How long the objects still count after the watch is lost: enough to list a large kind again.
const GRACE: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub struct CacheStatus {
    pub kind: Kind,
    pub objects: usize,
    /// How long the cache has been out of touch with the API server; zero while its watch is open.
    pub age: Duration,
    pub error: Option<String>,
}

/// By namespace, then name.
#[derive(Default)]
pub struct Objects(BTreeMap<Box<str>, BTreeMap<Box<str>, CachedObject>>);

impl Objects {
    pub fn insert(&mut self, object: Object) {
        self.0.entry(object.namespace.into()).or_default().insert(object.name.into(), CachedObject::new(object.json));
    }

    pub fn remove(&mut self, object: &Object) {
        if let Some(named) = self.0.get_mut(object.namespace.as_str()) {
            named.remove(object.name.as_str());
            if named.is_empty() {
                self.0.remove(object.namespace.as_str());
            }
        }
    }

    pub fn get(&self, namespace: &str, name: &str) -> Option<CachedObject> {
        self.0.get(namespace)?.get(name).cloned()
    }

    /// `namespace` is empty for all.
    pub fn list(&self, namespace: &str) -> Vec<CachedObject> {
        match namespace {
            "" => self.0.values().flat_map(BTreeMap::values).cloned().collect(),
            _ => self.0.get(namespace).into_iter().flat_map(BTreeMap::values).cloned().collect(),
        }
    }
}

struct State {
    /// `None` while the kind is not installed.
    resource: Option<Resource>,
    objects: Objects,
    /// `None` while the watch is open.
    lost_at: Option<Instant>,
    /// Before the first whole list, no objects is not the same as none.
    is_listed: bool,
}

#[derive(Clone, PartialEq)]
pub enum Health {
    Starting,
    Synced,
    Lost(ApiError),
    /// A request for a list goes unanswered, as when a conversion webhook hangs.
    Stalled,
}

/// Its one writer is the watch.
pub struct Store {
    pub lookup: Lookup,
    /// What is kept of each object.
    reduce: Box<dyn Fn(Json) -> Json + Send + Sync>,
    state: RwLock<State>,
    pub health: watch::Sender<Health>,
    /// Tells a watch that waits to try again that a review needs it.
    pub needed: Notify,
}

impl Store {
    pub fn new(lookup: Lookup) -> Self {
        let state =
            State { resource: None, objects: Objects::default(), lost_at: Some(Instant::now()), is_listed: false };
        Self {
            lookup,
            reduce: Box::new(|object| object),
            state: RwLock::new(state),
            health: watch::Sender::new(Health::Starting),
            needed: Notify::new(),
        }
    }

    pub fn reducing(self, reduce: impl Fn(Json) -> Json + Send + Sync + 'static) -> Self {
        Self { reduce: Box::new(reduce), ..self }
    }

    pub fn reduced(&self, object: Object) -> Object {
        Object { json: (self.reduce)(object.json), ..object }
    }

    /// `None` if the objects are missing, or too old to count.
    pub fn read<T>(&self, read: impl FnOnce(&Objects) -> T) -> Option<T> {
        let state = self.state();
        (state.is_listed && state.lost_at.is_none_or(|lost_at| lost_at.elapsed() < GRACE)).then(|| read(&state.objects))
    }

    pub fn resource(&self) -> Option<Resource> {
        self.state().resource.clone()
    }

    pub fn change(&self, change: impl FnOnce(&mut Objects)) {
        change(&mut self.state_mut().objects);
    }

    /// Swaps in a whole list, which is up to date.
    pub fn replace(&self, resource: Option<Resource>, objects: Objects) {
        // The old objects are freed after the lock is.
        let _old =
            std::mem::replace(&mut *self.state_mut(), State { resource, objects, lost_at: None, is_listed: true });
        if let Health::Lost(_) | Health::Stalled = self.health.send_replace(Health::Synced) {
            tracing::info!(kind = %self.lookup.kind, "the cache is in step again");
        }
    }

    pub fn lose(&self, health: Health) {
        self.state_mut().lost_at.get_or_insert_with(Instant::now);
        if self.health.send_replace(health.clone()) != health {
            tracing::warn!(kind = %self.lookup.kind, error = self.error(), "the cache is out of touch");
        }
    }

    pub fn error(&self) -> Option<String> {
        let reason = match &*self.health.borrow() {
            Health::Starting | Health::Synced => return None,
            Health::Lost(failure) => failure.to_string(),
            Health::Stalled => "the API server does not answer a request to list it".into(),
        };
        Some(format!("cannot watch {}: {reason}", self.lookup.kind))
    }

    pub fn status(&self) -> CacheStatus {
        let (error, state) = (self.error(), self.state());
        CacheStatus {
            kind: self.lookup.kind.clone(),
            objects: state.objects.0.values().map(BTreeMap::len).sum(),
            age: state.lost_at.map(|lost_at| lost_at.elapsed()).unwrap_or_default(),
            error,
        }
    }

    fn state(&self) -> RwLockReadGuard<'_, State> {
        self.state.read().unwrap_or_else(PoisonError::into_inner)
    }

    fn state_mut(&self) -> RwLockWriteGuard<'_, State> {
        self.state.write().unwrap_or_else(PoisonError::into_inner)
    }
}
