//! Turns each state of the source into the active revision, or into the reason why not.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use arc_swap::ArcSwapOption;
use tokio::sync::{Notify, watch};
use tokio::task::spawn_blocking;

use super::Status;
use super::saved::{SavedRevisionStores, pack};
use super::schemas::SchemaWatch;
use super::sources::Parts;
use crate::catalog::{Definitions, Kind};
use crate::cluster::{Cache, Published, missing_split_rights};
use crate::engine::{GivenObjects, PolicySet};
use crate::lock::locked;
use crate::source::{Snapshot, compile};

/// How long a start waits for a source that does not answer, before it turns to the last good revision.
const SOURCE_TIMEOUT: Duration = Duration::from_secs(10);
const RETRY_INTERVAL: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub enum Data {
    Given(Arc<GivenObjects>, Arc<Definitions>),
    Cached(Arc<Cache>),
}

/// All that a review sees, so that swapping it is the whole reload.
pub struct Revision {
    pub published: Arc<Published>,
    pub data: Data,
    pub schemas: SchemaWatch,
    /// Of the files. A saved revision can have the source's commit, and be from another `--git-path`.
    hash: String,
    /// The files that hold more than comments.
    filled_files: BTreeSet<Arc<str>>,
}

#[derive(Default)]
struct Failures {
    last: Option<String>,
    count: u64,
    state_error: Option<String>,
}

pub struct Revisions {
    active: ArcSwapOption<Revision>,
    published: watch::Sender<Option<Arc<Published>>>,
    /// What there is before the first revision: no watches.
    initial_data: Data,
    places: Arc<SavedRevisionStores>,
    failures: Mutex<Failures>,
    failed: Notify,
    registers: bool,
    environment: Option<String>,
}

impl Revisions {
    pub fn new(initial_data: Data, places: SavedRevisionStores, registers: bool, environment: Option<String>) -> Self {
        Self {
            active: ArcSwapOption::empty(),
            published: watch::Sender::new(None),
            initial_data,
            places: Arc::new(places),
            failures: Mutex::default(),
            failed: Notify::new(),
            registers,
            environment,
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
            Status {
                last_error: failures.last.clone(),
                reload_failures: failures.count,
                state_error: failures.state_error.clone(),
                environment: self.environment.clone(),
                ..Status::default()
            }
        };
        if let Some(active) = self.active() {
            status.revision = Some(active.published.revision.clone());
            status.policies = active.published.policies.policies().into_iter().map(|origin| origin.policy).collect();
            (status.findings, status.schema_errors) = (active.schemas.findings(), active.schemas.errors());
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
                    Some(Ok(snapshot)) => self.load(snapshot.in_environment(self.environment.as_deref())).await,
                    Some(Err(error)) => self.fail(error, true),
                    None => {}
                }
                self.keep_saving().await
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
        if let Some(error) = self.emptied_file(&snapshot).await {
            return self.fail(error, true);
        }
        let revision = match self.prepare(snapshot).await {
            Ok(revision) => revision,
            Err(error) => return self.fail(format!("{error:#}"), true),
        };
        self.hold_while_it_would_strand_pods(&revision).await;
        self.hold_while_it_would_refuse(&revision).await;
        // Saving comes first, so that a crash cannot undo a revision that has been seen to be active.
        self.save(revision.published.clone()).await;
        self.failures().last = None;
        self.activate(revision, "a revision is active");
    }

    /// A command that fails leaves the file empty to which its output was sent, and its policies would just stop.
    async fn emptied_file(&self, snapshot: &Snapshot) -> Option<String> {
        let mut blank = snapshot.blank_files().peekable();
        blank.peek()?;
        let filled = match self.active() {
            Some(active) => active.filled_files.clone(),
            None => self.places.read().await.ok()??.filled_files(),
        };
        let path = blank.find(|path| filled.contains(*path))?;
        Some(format!(
            "{path}: the file is empty, and the last good revision has policies from it \
             (to remove them, delete the file or leave a comment in it)"
        ))
    }

    /// Keeps a revision back that would gate pods without the rights to lift the gates.
    async fn hold_while_it_would_strand_pods(&self, revision: &Revision) {
        let (Data::Cached(cache), true) = (&revision.data, self.registers && revision.published.policies.splits())
        else {
            return;
        };
        let mut is_new = true;
        while let Some(error) = missing_split_rights(&cache.api).await {
            self.fail(error, std::mem::take(&mut is_new));
            tokio::time::sleep(RETRY_INTERVAL).await;
        }
    }

    /// Keeps a revision back that would refuse requests for want of a lookup, as long as another can serve instead.
    async fn hold_while_it_would_refuse(&self, revision: &Revision) {
        let Data::Cached(cache) = &revision.data else { return };
        let mut is_new = true;
        loop {
            let active = self.active();
            let is_no_worse =
                |kind: &Kind| active.iter().flat_map(|active| active.missing_lookups()).any(|(own, _)| own == kind);
            let errors = revision.missing_lookups().filter(|(kind, _)| !is_no_worse(kind)).map(|(_, error)| error);
            let errors = Vec::from_iter(errors).join("; ");
            if errors.is_empty() || (active.is_none() && !self.has_saved_other_than(revision).await) {
                return;
            }
            self.fail(errors, std::mem::take(&mut is_new));
            drop(active);
            let _ = tokio::time::timeout(RETRY_INTERVAL, cache.changed()).await;
        }
    }

    /// In this server's environment, whichever it was saved in.
    async fn read_saved(&self) -> anyhow::Result<Option<Snapshot>> {
        Ok(self.places.read().await?.map(|saved| saved.in_environment(self.environment.as_deref())))
    }

    async fn has_saved_other_than(&self, revision: &Revision) -> bool {
        let saved = self.read_saved().await.ok().flatten().filter(|saved| saved.hash() != revision.hash);
        spawn_blocking(move || saved.is_some_and(|saved| compile(&saved).is_ok())).await.unwrap_or(false)
    }

    async fn save(&self, published: Arc<Published>) {
        let places = self.places.clone();
        let saved = spawn_blocking(move || places.write_file(&published.archive)).await;
        let error = saved.unwrap_or_else(|crash| Err(crash.into())).err().map(|error| format!("{error:#}"));
        let before = std::mem::replace(&mut self.failures().state_error, error.clone());
        if let Some(error) = error.filter(|_| before.is_none()) {
            tracing::warn!(error, "the revision will not survive a restart");
        }
    }

    /// Never returns.
    async fn keep_saving(&self) {
        while let Some(active) = self.active().filter(|_| self.failures().state_error.is_some()) {
            tokio::time::sleep(RETRY_INTERVAL).await;
            self.save(active.published.clone()).await;
        }
        std::future::pending().await
    }

    /// Serves the saved revision, if the source gives none at the start.
    async fn fall_back(&self, source: &watch::Receiver<Parts>) {
        let has_failed = tokio::time::timeout(SOURCE_TIMEOUT, self.failed.notified()).await.is_ok();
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
            match self.read_saved().await {
                Ok(Some(snapshot)) => {
                    match self.prepare(snapshot).await {
                        Ok(revision) if self.active().is_none() => {
                            self.activate(revision, "the last good revision is active")
                        }
                        Ok(_) => {}
                        Err(error) => warn(format!("{error:#}")),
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

    /// Compiles the files, and waits until their lookups have synced or failed.
    async fn prepare(&self, snapshot: Snapshot) -> anyhow::Result<Revision> {
        let is_saved = self.places.exist();
        let compiled = spawn_blocking(move || {
            let compiled = compile(&snapshot)?;
            compiled.warnings.iter().for_each(|warning| tracing::warn!(%warning, "a policy has a warning"));
            let archive = if is_saved { pack(&snapshot)? } else { Vec::new() };
            let (hash, filled_files) = (snapshot.hash(), snapshot.filled_files());
            let published = Published { revision: snapshot.revision.into(), policies: compiled.policies, archive };
            anyhow::Ok((Arc::new(published), hash, filled_files))
        });
        let ((published, hash, filled_files), active) = (compiled.await??, self.active());
        let (data, api, given) = match active.as_ref().map_or(&self.initial_data, |active| &active.data) {
            Data::Cached(earlier) => {
                let cache = earlier.for_lookups(published.policies.lookups());
                (Data::Cached(Arc::new(cache)), Some(earlier.api.clone()), Definitions::unconfirmed())
            }
            given @ Data::Given(_, definitions) => (given.clone(), None, Definitions::clone(definitions)),
        };
        let schemas =
            SchemaWatch::start(published.policies.clone(), api, given, active.as_ref().map(|active| &active.schemas))
                .await;
        drop(active);
        if let Data::Cached(cache) = &data {
            cache.settled().await;
        }
        Ok(Revision { published, data, schemas, hash, filled_files })
    }

    fn activate(&self, revision: Revision, message: &str) {
        let published = revision.published.clone();
        let earlier = self.active.swap(Some(Arc::new(revision)));
        let (now, before) = (&*published.policies, earlier.as_ref().map(|earlier| &*earlier.published.policies));
        tracing::info!(
            revision = &*published.revision,
            policies = now.policies().len(),
            added = before.and_then(|before| names_only_in(now, before)),
            removed = before.and_then(|before| names_only_in(before, now)),
            "{message}"
        );
        self.published.send_replace(Some(published));
    }

    /// `is_new` is false if this state of the source has failed before.
    fn fail(&self, error: String, is_new: bool) {
        let mut failures = self.failures();
        if is_new || failures.last.as_ref() != Some(&error) {
            tracing::error!(error, "cannot load the policies");
        }
        failures.last = Some(error);
        failures.count += u64::from(is_new);
        self.failed.notify_one();
    }

    fn failures(&self) -> MutexGuard<'_, Failures> {
        locked(&self.failures)
    }
}

impl Revision {
    /// The kinds for want of which it refuses requests, each with the reason.
    fn missing_lookups(&self) -> impl Iterator<Item = (&Kind, String)> {
        let cache = if let Data::Cached(cache) = &self.data { Some(cache) } else { None };
        let errors = cache.into_iter().flat_map(|cache| cache.errors());
        errors.filter(|(kind, _)| self.published.policies.refuses_without(kind))
    }
}

fn names_only_in(policies: &PolicySet, other: &PolicySet) -> Option<String> {
    let [own, other] =
        [policies, other].map(|set| set.policies().into_iter().map(|origin| origin.policy).collect::<BTreeSet<_>>());
    let names: Vec<&str> = own.difference(&other).map(|name| &**name).collect();
    (!names.is_empty()).then(|| names.join(", "))
}
