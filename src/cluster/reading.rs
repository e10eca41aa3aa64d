//! One review's view of the cluster: the cache, and live reads of what the cache lacks.

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use futures_util::future::join_all;
use hyper::StatusCode;
use tokio::time::timeout;

use super::api::ApiError;
use super::cache::Cache;
use super::store::{Health, Store};
use crate::cached_object::CachedObject;
use crate::catalog::Kind;
use crate::engine::{ClusterView, Unavailable, selector_of};
use crate::json::Json;
use crate::lock::locked;
use crate::message::{Audience, Message};
use crate::scheduling::Selector;

const MAX_LIVE_READS: usize = 32;

#[derive(Clone, PartialEq)]
enum Miss {
    Object {
        namespace: String,
        name: String,
    },
    /// The cache has lost its watch.
    List,
    /// Its answer is an error or nothing, as the cache keeps what discovery finds.
    Resource,
}

type Answer = Result<Option<CachedObject>, Unavailable>;

/// The first misses have their answers, in the same order.
#[derive(Default)]
struct Notes {
    misses: Vec<(Kind, Miss)>,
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
        let misses: Vec<_> = {
            let notes = self.notes();
            notes.misses.iter().skip(notes.answers.len()).cloned().collect()
        };
        let answers = join_all(misses.iter().map(|(kind, miss)| self.fetch(kind, miss, time))).await;
        self.notes().answers.extend(answers);
    }

    async fn fetch(&self, kind: &Kind, miss: &Miss, time: Duration) -> Answer {
        let store = self.cache.store(kind);
        if let Some(store) = store {
            store.needed.notify_one();
        }
        let (namespace, name) = match (miss, store) {
            (Miss::Object { namespace, name }, _) => (namespace.as_str(), name.as_str()),
            (Miss::List, Some(store)) => {
                let _ = timeout(time, store.health.subscribe().wait_for(|health| !may_return_soon(health))).await;
                return Ok(None);
            }
            _ => ("", ""),
        };
        let read = async {
            let _permit = self.cache.live_reads.acquire().await;
            match self.cache.resource(kind).await? {
                Some(resource) if *miss != Miss::Resource => resource.get(&self.cache.api, namespace, name).await,
                _ => Ok(None),
            }
        };
        let object = timeout(time, read).await.unwrap_or_else(|_| Err(ApiError::timed_out()));
        object
            .map(|object| object.map(CachedObject::new))
            .map_err(|failure| unreadable(kind, namespace, name, &failure))
    }

    /// The answer if there is one. Otherwise the miss is noted.
    fn answer(&self, kind: &Kind, miss: Miss) -> Answer {
        let mut notes = self.notes();
        let position = notes.misses.iter().position(|(own_kind, own)| own_kind == kind && *own == miss);
        match position.map(|position| notes.answers.get(position)) {
            Some(Some(answer)) => return answer.clone(),
            Some(None) => {}
            None if notes.misses.len() < MAX_LIVE_READS => notes.misses.push((kind.clone(), miss)),
            None => {
                return Err(Unavailable::because(format!(
                    "the review needs more than {MAX_LIVE_READS} live reads, the next of a {kind}: \
                     use `cluster.list` where many objects may be absent"
                )));
            }
        }
        Err(Unavailable::because(format!("a {kind} is being read")))
    }

    fn notes(&self) -> MutexGuard<'_, Notes> {
        locked(&self.notes)
    }
}

/// An API server that restarts is worth waiting for. A kind that it cannot serve would only delay the other policies.
fn may_return_soon(health: &Health) -> bool {
    matches!(health, Health::Lost(ApiError::Unreachable(_)))
}

fn unwatchable(store: &Store) -> Unavailable {
    Unavailable::because(store.error().unwrap_or_else(|| format!("the watch of {} was lost", store.lookup.kind)))
}

impl ClusterView for Reading {
    fn get(&self, kind: &Kind, namespace: &str, name: &str) -> Answer {
        let store = self.cache.store(kind);
        if let Some(cached) = store.and_then(|store| store.read(|objects| objects.get(namespace, name))).flatten() {
            return Ok(Some(cached));
        }
        match store.filter(|store| *store.health.borrow() == Health::Stalled) {
            Some(stalled) => Err(unwatchable(stalled)),
            None => self.answer(kind, Miss::Object { namespace: namespace.into(), name: name.into() }),
        }
    }

    fn list(&self, kind: &Kind, namespace: &str) -> Result<Vec<CachedObject>, Unavailable> {
        let not_watched = || Unavailable::because(format!("{kind} is not watched: add it to the policy's `lookups`"));
        let store = self.cache.store(kind).ok_or_else(not_watched)?;
        if let Some(objects) = store.read(|objects| objects.list(namespace)) {
            return Ok(objects);
        }
        if may_return_soon(&store.health.borrow()) {
            self.answer(kind, Miss::List)?;
        }
        Err(unwatchable(store))
    }

    fn has_lost(&self, kind: &Kind) -> bool {
        self.cache.store(kind).is_some_and(|store| store.read(|_| ()).is_none())
    }

    /// A scale-up asks for the same owner with every pod.
    fn owner_selector(&self, reference: &Json, namespace: &str) -> Result<Option<Selector>, Unavailable> {
        let (name, uid) = (reference.str_at(&["name"]), reference.str_at(&["uid"]));
        let key = (Kind::from_object(reference), [namespace, name, uid].map(String::from));
        if let Some(known) = self.cache.owner_selectors.get(&key) {
            return known;
        }
        let found = self.get(&key.0, namespace, name).map(|owner| selector_of(&owner?, reference));
        if !self.has_misses() && name.len() + uid.len() + namespace.len() < 1_024 {
            self.cache.owner_selectors.insert(key, found.clone());
        }
        found
    }

    fn plural(&self, kind: &Kind) -> Result<Option<String>, Unavailable> {
        if self.cache.known_resource(kind).is_none() {
            self.answer(kind, Miss::Resource)?;
        }
        Ok(self.cache.known_resource(kind).map(|resource| resource.plural))
    }
}

/// The name can be any value of the request, and the API server's own words repeat it. `name` is empty for discovery.
pub fn unreadable(kind: &Kind, namespace: &str, name: &str, failure: &ApiError) -> Unavailable {
    let separator = if namespace.is_empty() { "" } else { "/" };
    let whole = format!("{kind} {namespace}{separator}{name}");
    let reason = match failure {
        ApiError::Refused { code: StatusCode::FORBIDDEN, .. } => {
            "it is forbidden; `usher manifests` prints the permissions that usher needs".into()
        }
        ApiError::Refused { code, .. } => format!("the API server answered {code}"),
        ApiError::Unreachable(_) | ApiError::Expired { .. } => failure.to_string(),
    };
    let detail = Message::value(format!("{}: {failure}", whole.trim_end()), Audience::Requester);
    Unavailable(Message::new("cannot read {}", &[&detail.or_else(&Message::public(format!("a {kind}: {reason}")))]))
}
