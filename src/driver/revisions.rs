//! Turns each state of the source into the active revision, or into the reason why not.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use arc_swap::ArcSwapOption;
use tokio::sync::{Notify, watch};
use tokio::task::spawn_blocking;

use super::Status;
use super::saved::{Places, pack};
use super::sources::Parts;
use crate::cluster::{Cache, Published};
use crate::engine::GivenObjects;
use crate::source::{Snapshot, compile};

/// How long a start waits for a source that does not answer, before it turns to the last good revision.
const PATIENCE: Duration = Duration::from_secs(10);
const RETRY_INTERVAL: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub enum Data {
    Given(Arc<GivenObjects>),
    Cached(Arc<Cache>),
}

/// All that a review sees, so that swapping it is the whole reload.
pub struct Revision {
    pub published: Arc<Published>,
    pub data: Data,
    /// Of the files. A saved revision can have the source's commit, and be from another `--git-path`.
    hash: String,
}

#[derive(Default)]
struct Failures {
    last: Option<String>,
    count: u64,
}

pub struct Revisions {
    active: ArcSwapOption<Revision>,
    published: watch::Sender<Option<Arc<Published>>>,
    /// What there is before the first revision: no watches.
    initial_data: Data,
    places: Arc<Places>,
    failures: Mutex<Failures>,
    failed: Notify,
}

impl Revisions {
    pub fn new(initial_data: Data, places: Places) -> Self {
        Self {
            active: ArcSwapOption::empty(),
            published: watch::Sender::new(None),
            initial_data,
            places: Arc::new(places),
            failures: Mutex::default(),
            failed: Notify::new(),
        }
    }

    pub fn active(&self) -> Option<Arc<Revision>> {
        self.active.load_full()
    }

    pub fn subscribe(&self) -> watch::Receiver<Option<Arc<Published>>> {
        self.published.subscribe()
    }

    pub fn status(&self) -> Status {
        let mut status = {
            let failures = self.failures();
            Status { last_error: failures.last.clone(), reload_failures: failures.count, ..Status::default() }
        };
        if let Some(active) = self.active() {
            status.revision = Some(active.published.revision.clone());
            status.policies = active.published.policies.policies().into_iter().map(|origin| origin.policy).collect();
            if let Data::Cached(cache) = &active.data {
                status.caches = cache.statuses();
            }
        }
        status
    }

    /// Both halves run in one task, so that the saved revision can never replace the source's.
    pub async fn follow(self: Arc<Self>, source: watch::Receiver<Parts>) {
        let mut published = self.subscribe();
        let first_revision = async {
            tokio::select! {
                biased;
                () = async { drop(published.wait_for(Option::is_some).await) } => {}
                () = self.fall_back(&source) => {}
            }
        };
        tokio::join!(self.follow_source(source.clone()), first_revision);
    }

    async fn follow_source(&self, mut source: watch::Receiver<Parts>) {
        loop {
            let whole = source.borrow_and_update().whole();
            let load = async {
                match whole {
                    Some(Ok(snapshot)) => self.load(snapshot).await,
                    Some(Err(error)) => self.fail(error, true),
                    None => {}
                }
                std::future::pending().await
            };
            // A newer state of the source takes over from one that still waits for its lookups.
            tokio::select! {
                () = load => {}
                changed = source.changed() => if changed.is_err() { return },
            }
        }
    }

    async fn load(&self, snapshot: Snapshot) {
        let is_same =
            |active: Arc<Revision>| *active.published.revision == snapshot.revision && active.hash == snapshot.hash();
        if self.active().is_some_and(is_same) {
            if self.failures().last.take().is_some() {
                tracing::info!(revision = snapshot.revision, "the source is back at the active revision");
            }
            return;
        }
        let mut is_new = true;
        let Some(revision) = self.prepare(snapshot, |error| self.fail(error, std::mem::take(&mut is_new))).await else {
            return;
        };
        // Saving comes first, so that a crash cannot undo a revision that has been seen to be active.
        let (places, published) = (self.places.clone(), revision.published.clone());
        if let Ok(Err(error)) = spawn_blocking(move || places.write_file(&published.archive)).await {
            tracing::warn!(error = format!("{error:#}"), "the revision will not survive a restart");
        }
        self.failures().last = None;
        self.activate(revision, "a revision is active");
    }

    /// Serves the saved revision, if the source gives none at the start.
    async fn fall_back(&self, source: &watch::Receiver<Parts>) {
        let has_failed = tokio::time::timeout(PATIENCE, self.failed.notified()).await.is_ok();
        // If it is only the lookups that take long, those of the saved revision would list the same objects again.
        if !has_failed && source.borrow().whole().is_some() {
            self.failed.notified().await;
        }
        let mut reported = String::new();
        let mut warn = |error: String| {
            if error != reported {
                tracing::warn!(error, "cannot use the last good revision");
                reported = error;
            }
        };
        loop {
            match self.places.read().await {
                Ok(Some(snapshot)) => {
                    if let Some(revision) = self.prepare(snapshot, &mut warn).await
                        && self.active().is_none()
                    {
                        self.activate(revision, "the last good revision is active");
                    }
                    return;
                }
                // Another replica may yet save one.
                Ok(None) if self.places.config_map.is_some() => {}
                Ok(None) => return,
                Err(error) => warn(format!("{error:#}")),
            }
            tokio::time::sleep(RETRY_INTERVAL).await;
        }
    }

    /// Compiles the files and waits for their lookups. `on_error` hears of whatever is in the way.
    async fn prepare(&self, snapshot: Snapshot, mut on_error: impl FnMut(String)) -> Option<Revision> {
        let is_saved = self.places.exist();
        let compiled = spawn_blocking(move || {
            let compiled = compile(&snapshot)?;
            compiled.warnings.iter().for_each(|warning| tracing::warn!(%warning, "a policy has a warning"));
            let archive = if is_saved { pack(&snapshot)? } else { Vec::new() };
            let hash = snapshot.hash();
            anyhow::Ok((
                Arc::new(Published { revision: snapshot.revision.into(), policies: compiled.policies, archive }),
                hash,
            ))
        });
        let published = compiled.await.unwrap_or_else(|crash| Err(crash.into()));
        let (published, hash) = published.map_err(|error| on_error(format!("{error:#}"))).ok()?;
        let data = match self.active().map_or_else(|| self.initial_data.clone(), |active| active.data.clone()) {
            Data::Cached(earlier) => {
                let cache = earlier.for_lookups(published.policies.lookups());
                cache.synced(on_error).await;
                Data::Cached(Arc::new(cache))
            }
            given @ Data::Given(_) => given,
        };
        Some(Revision { published, data, hash })
    }

    fn activate(&self, revision: Revision, message: &str) {
        let published = revision.published.clone();
        self.active.store(Some(Arc::new(revision)));
        tracing::info!(revision = &*published.revision, policies = published.policies.policies().len(), "{message}");
        self.published.send_replace(Some(published));
    }

    /// `is_new` is false if this state of the source has failed before.
    fn fail(&self, error: String, is_new: bool) {
        let mut failures = self.failures();
        if is_new || failures.last.as_ref() != Some(&error) {
            tracing::error!(error, "cannot load the policies");
        }
        *failures = Failures { last: Some(error), count: failures.count + u64::from(is_new) };
        self.failed.notify_one();
    }

    fn failures(&self) -> MutexGuard<'_, Failures> {
        self.failures.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
