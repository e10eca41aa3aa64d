//! Keeps the compiled policies in step, and says for which requests the webhooks may fail open.

mod objects;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use hyper::StatusCode;
use objects::{GROUP, MUTATING_POLICY, VERSIONS};
pub use objects::{StandbyObjects, mutating_policy_kinds, standby_rules, trial_rule};

use super::is_paused;
use crate::catalog::Kind;
use crate::cluster::api::{Api, ApiError};
use crate::engine::Scope;
use crate::json::Json;
use crate::standby::{TRIAL, trial_result, trial_template};

/// Each API server looks for changed policies once a second, and a trial asks only one of them.
const SETTLING_TIME: Duration = Duration::from_millis(1_900);
/// Compiling long expressions takes the API server a while.
const PATIENCE: Duration = Duration::from_secs(20);
const RETRY_TIME: Duration = Duration::from_secs(30);
const NOT_YET: &str = "the API server does not act on the compiled policies yet";
const FIX: &str =
    "set the chart's `standby`, or apply what `usher manifests` prints with `--only rbac` and `--only standby`";

/// On the mutating webhook configuration, for the other replicas and for whoever looks while usher is down.
const STATUS: [&str; 3] = ["metadata", "annotations", "usher.dev/standby"];
const ARMED: &str = "armed";

/// Why standby is not armed, if it is not. The whole is `None` while no policy stands by.
pub type StandbyStatus = Option<Result<(), String>>;

pub fn status_in(configuration: &Json) -> StandbyStatus {
    configuration.at(&STATUS).as_str().map(|text| if text == ARMED { Ok(()) } else { Err(text.into()) })
}

/// Returns whether the configuration said something else.
pub fn annotate(configuration: &mut Json, status: &StandbyStatus) -> bool {
    let is_news = status_in(configuration) != *status;
    match status {
        Some(status) => _ = configuration.set_at(&STATUS, status.clone().err().unwrap_or(ARMED.into()).into()),
        None => _ = configuration.remove_at(&STATUS),
    }
    is_news
}

pub struct Standby {
    api: Api,
    trial_namespace: String,
    /// What the policies that are in effect cover.
    pub open: BTreeSet<Scope>,
    pub status: StandbyStatus,
    /// What the stored objects last were known to be, and when that was written.
    stored: Option<(Arc<StandbyObjects>, Option<Instant>)>,
    is_tried: bool,
    /// The fingerprint of policies that the API server would not take, when that was, and why.
    rejected: Option<(String, Instant, String)>,
    /// What was open when the webhooks were last written. `None` if another replica may have written them.
    registered: Option<BTreeSet<Scope>>,
    pending: Pending,
}

/// What to write once the webhooks are closed as far as they must be.
enum Pending {
    Nothing,
    Arm(Arc<StandbyObjects>, Vec<Json>),
    Disarm,
    /// They are disarmed, and need no watching.
    Disarmed,
}

impl Standby {
    pub fn new(api: Api, namespace: Option<&str>) -> Self {
        Self {
            api,
            trial_namespace: namespace.unwrap_or("default").into(),
            open: BTreeSet::new(),
            status: None,
            stored: None,
            is_tried: false,
            rejected: None,
            registered: None,
            pending: Pending::Nothing,
        }
    }

    pub fn trial_namespace(&self) -> &str {
        &self.trial_namespace
    }

    /// Forgets all that it knew: another replica writes.
    pub fn follow(&mut self, status: StandbyStatus) {
        *self = Self { status, ..Self::new(self.api.clone(), Some(&self.trial_namespace)) };
    }

    /// Works out `open` and `status`. Call it before writing the webhooks.
    pub async fn observe(&mut self, wanted: Option<&Arc<StandbyObjects>>, are_webhooks_paused: bool) {
        let outcome = match (wanted, &self.rejected) {
            (None, _) => self.withdraw(String::new()),
            (Some(_), _) if are_webhooks_paused => self.withdraw("usher is paused".into()),
            (Some(wanted), Some((fingerprint, at, reason)))
                if *fingerprint == wanted.fingerprint && at.elapsed() < RETRY_TIME =>
            {
                self.withdraw(reason.clone())
            }
            (Some(wanted), _) => match self.compare(wanted).await {
                Ok(outcome) => outcome,
                Err(error) if error.is(StatusCode::FORBIDDEN) => self.close(format!("{error} ({FIX})")),
                // What was in effect most likely still is.
                Err(error) => self.status.clone().filter(|_| self.is_tried).unwrap_or(Err(error.to_string())),
            },
        };
        self.open.retain(|scope| wanted.is_some_and(|wanted| wanted.scopes.contains(scope)));
        let status = wanted.map(|_| outcome);
        match &status {
            _ if status == self.status => {}
            Some(Ok(())) => tracing::info!("standby is armed"),
            Some(Err(reason)) if reason != NOT_YET => {
                tracing::warn!(reason, "standby is not armed, so its policies act as `Fail`")
            }
            _ => {}
        }
        self.status = status;
    }

    fn close(&mut self, reason: String) -> Result<(), String> {
        self.open.clear();
        (self.stored, self.is_tried) = (None, false);
        Err(reason)
    }

    fn withdraw(&mut self, reason: String) -> Result<(), String> {
        if !matches!(self.pending, Pending::Disarmed) {
            self.pending = Pending::Disarm;
        }
        self.close(reason)
    }

    fn reject(&mut self, wanted: &StandbyObjects, reason: String) -> Result<(), String> {
        self.rejected = Some((wanted.fingerprint.clone(), Instant::now(), reason.clone()));
        self.withdraw(reason)
    }

    async fn compare(&mut self, wanted: &Arc<StandbyObjects>) -> Result<Result<(), String>, ApiError> {
        let Some(version) = self.served_version().await? else {
            return Ok(self.withdraw(format!("the API server does not serve {MUTATING_POLICY}")));
        };
        self.pending = Pending::Nothing;
        let (manifests, mut stored) = (wanted.manifests(version), Vec::new());
        for manifest in &manifests {
            stored.push(self.read(manifest).await?);
        }
        if stored.iter().flatten().any(is_paused) {
            return Ok(self.close("its policies are paused".into()));
        }
        if !wanted.are(&stored) {
            // The last revision's policies go on covering what both have, unless somebody has edited them.
            if !self.stored.as_ref().is_some_and(|(last, _)| last.are(&stored)) {
                self.open.clear();
            }
            let writes = manifests.into_iter().zip(stored).filter_map(|(manifest, stored)| to_write(manifest, stored));
            (self.is_tried, self.pending) = (false, Pending::Arm(wanted.clone(), writes.collect()));
            return Ok(Err(NOT_YET.into()));
        }
        let known = self.stored.take().filter(|(last, _)| last.fingerprint == wanted.fingerprint);
        self.is_tried &= known.is_some();
        let written_at = known.and_then(|(_, written_at)| written_at);
        self.stored = Some((wanted.clone(), written_at));
        let age = written_at.map(|written_at| written_at.elapsed());
        if !self.is_tried {
            if age.is_some_and(|age| age < SETTLING_TIME) {
                return Ok(Err(NOT_YET.into()));
            }
            match self
                .api
                .try_to_create(&format!("/api/v1/namespaces/{}/podtemplates", self.trial_namespace), &trial_template())
                .await
            {
                Err(ApiError::Refused { message, .. }) if message.contains(&trial_result(&wanted.fingerprint)) => {}
                Err(ApiError::Refused { code, message })
                    if code != StatusCode::TOO_MANY_REQUESTS && !message.contains(&format!(": {TRIAL} ")) =>
                {
                    return Ok(self.reject(wanted, format!("the compiled policies failed their trial: {message}")));
                }
                _ if age.is_some_and(|age| age < PATIENCE) => return Ok(Err(NOT_YET.into())),
                _ => return Ok(self.close(NOT_YET.into())),
            }
        }
        (self.is_tried, self.open) = (true, wanted.scopes.clone());
        Ok(Ok(()))
    }

    /// Call it when both webhook configurations agree with `open`.
    pub async fn write(&mut self) {
        // What has only now been closed needs a moment to take effect.
        let before = self.registered.replace(self.open.clone());
        if !before.is_some_and(|before| before.is_subset(&self.open)) {
            return;
        }
        match std::mem::replace(&mut self.pending, Pending::Nothing) {
            Pending::Arm(wanted, writes) => {
                for object in &writes {
                    match self.api.save(&collection(object), object).await {
                        Ok(()) => {}
                        Err(ApiError::Refused { code, message })
                            if code.is_client_error() && code != StatusCode::CONFLICT =>
                        {
                            let fix = if code == StatusCode::FORBIDDEN { format!(" ({FIX})") } else { String::new() };
                            let message: String = message.chars().take(1_000).collect();
                            self.rejected = Some((wanted.fingerprint.clone(), Instant::now(), message + &fix));
                            return;
                        }
                        Err(_) => return,
                    }
                }
                self.stored = Some((wanted, Some(Instant::now())));
            }
            Pending::Disarm => {
                let outcome = self.disarm().await;
                if let Err(error @ ApiError::Refused { .. }) = &outcome {
                    tracing::warn!(%error, "cannot take the compiled policies out of effect");
                }
                self.pending = if outcome.is_ok() { Pending::Disarmed } else { Pending::Disarm };
            }
            other => self.pending = other,
        }
    }

    /// Most clusters have neither the objects nor the rights, and then there is nothing to do.
    async fn disarm(&self) -> Result<(), ApiError> {
        let version = self.served_version().await?;
        for manifest in objects::disarmed(version.unwrap_or("v1")) {
            let stored = match self.read(&manifest).await {
                Err(error) if error.is(StatusCode::FORBIDDEN) => None,
                stored => stored?.filter(|stored| !is_paused(stored)),
            };
            if let Some(object) = stored.and_then(|stored| to_write(manifest, Some(stored))) {
                self.api.save(&collection(&object), &object).await?;
            }
        }
        Ok(())
    }

    async fn served_version(&self) -> Result<Option<&'static str>, ApiError> {
        for version in VERSIONS {
            let listed = self.api.get(&format!("/apis/{GROUP}"), version).await?.unwrap_or_default();
            if listed.field("resources").items().iter().any(|resource| resource.str_at(&["kind"]) == MUTATING_POLICY) {
                return Ok(Some(version));
            }
        }
        Ok(None)
    }

    async fn read(&self, manifest: &Json) -> Result<Option<Json>, ApiError> {
        self.api.get(&collection(manifest), manifest.str_at(&["metadata", "name"])).await
    }
}

/// The stored object with the wanted spec, unless it has that.
fn to_write(manifest: Json, stored: Option<Json>) -> Option<Json> {
    let Some(mut stored) = stored else { return Some(manifest) };
    (stored.field("spec") != manifest.field("spec") && stored.set_at(&["spec"], manifest.field("spec").clone()))
        .then_some(stored)
}

fn collection(object: &Json) -> String {
    format!("/apis/{}/{}", object.str_at(&["apiVersion"]), Kind::from_object(object).conventional_resource())
}
