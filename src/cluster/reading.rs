//! One review's view of the cluster: the cache, and live reads of what the cache lacks.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use futures_util::future::join_all;
use tokio::time::timeout;

use super::api::Failure;
use super::cache::Cache;
use super::resource::Resource;
use super::store::{Health, Store};
use crate::engine::{ClusterView, Unavailable};
use crate::kind::Kind;
use crate::rego::Document;

const MAX_LIVE_READS: usize = 32;

/// An object; or, without a name, a cache that has lost its watch.
#[derive(Clone)]
struct Miss {
    kind: Kind,
    namespace: String,
    name: Option<String>,
}

type Answer = Result<Option<Document>, Unavailable>;

/// The first misses have their answers, in the same order.
#[derive(Default)]
struct Notes {
    misses: Vec<Miss>,
    answers: Vec<Answer>,
}

pub struct Reading {
    cache: Arc<Cache>,
    notes: Mutex<Notes>,
}

impl Reading {
    pub fn new(cache: Arc<Cache>) -> Self {
        Self { cache, notes: Mutex::default() }
    }

    /// If so, the decision is void: fetch them and decide again.
    pub fn has_misses(&self) -> bool {
        let notes = self.notes();
        notes.misses.len() > notes.answers.len()
    }

    /// Gives every miss an answer within `time`, if only an error.
    pub async fn fetch_misses(&self, time: Duration) {
        let misses: Vec<Miss> = {
            let notes = self.notes();
            notes.misses.iter().skip(notes.answers.len()).cloned().collect()
        };
        let answers = join_all(misses.iter().map(|miss| self.fetch(miss, time))).await;
        self.notes().answers.extend(answers);
    }

    async fn fetch(&self, Miss { kind, namespace, name }: &Miss, time: Duration) -> Answer {
        let store = self.cache.store(kind);
        if let Some(store) = store {
            store.needed.notify_one();
        }
        let Some(name) = name else {
            if let Some(store) = store {
                let _ = timeout(time, store.health.subscribe().wait_for(|health| *health == Health::Synced)).await;
            }
            return Ok(None);
        };
        let read = async {
            let _permit = self.cache.live_reads.acquire().await;
            let resource = match store.and_then(Store::resource) {
                None => Resource::find(&self.cache.api, kind).await?,
                known => known,
            };
            match resource {
                Some(resource) => resource.get(&self.cache.api, namespace, name).await,
                None => Ok(None),
            }
        };
        let object = timeout(time, read).await.unwrap_or_else(|_| Err(Failure::timed_out()));
        object.map(|object| object.map(Document::new)).map_err(|failure| unreadable(kind, namespace, name, &failure))
    }

    /// The answer if there is one. Otherwise the miss is noted.
    fn answer(&self, kind: &Kind, namespace: &str, name: Option<&str>) -> Answer {
        let mut notes = self.notes();
        let is_it = |miss: &Miss| miss.kind == *kind && miss.namespace == namespace && miss.name.as_deref() == name;
        match notes.misses.iter().position(is_it).map(|position| notes.answers.get(position)) {
            Some(Some(answer)) => return answer.clone(),
            Some(None) => {}
            None if notes.misses.len() < MAX_LIVE_READS => {
                notes.misses.push(Miss { kind: kind.clone(), namespace: namespace.into(), name: name.map(Into::into) });
            }
            None => {
                return Err(Unavailable(format!(
                    "the review needs more than {MAX_LIVE_READS} live reads, the next of a {kind}: \
                     use `cluster.list` where many objects may be absent"
                )));
            }
        }
        Err(Unavailable(format!("a {kind} is being read")))
    }

    fn notes(&self) -> MutexGuard<'_, Notes> {
        self.notes.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl ClusterView for Reading {
    fn get(&self, kind: &Kind, namespace: &str, name: &str) -> Answer {
        match self.cache.store(kind).and_then(|store| store.read(|objects| objects.get(namespace, name))).flatten() {
            Some(cached) => Ok(Some(cached)),
            None => self.answer(kind, namespace, Some(name)),
        }
    }

    fn list(&self, kind: &Kind, namespace: &str) -> Result<Vec<Document>, Unavailable> {
        let not_watched = || Unavailable(format!("{kind} is not watched: add it to the policy's `lookups`"));
        let store = self.cache.store(kind).ok_or_else(not_watched)?;
        if let Some(objects) = store.read(|objects| objects.list(namespace)) {
            return Ok(objects);
        }
        self.answer(kind, "", None)?;
        Err(Unavailable(store.error().unwrap_or_else(|| format!("the watch of {kind} was lost"))))
    }
}

pub fn unreadable(kind: &Kind, namespace: &str, name: &str, failure: &Failure) -> Unavailable {
    let separator = if namespace.is_empty() { "" } else { "/" };
    Unavailable(format!("cannot read {kind} {namespace}{separator}{name}: {failure}"))
}
