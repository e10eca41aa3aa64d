//! The task that writes to the cluster: the Lease, the webhook configurations and the last good revision.

mod bundle;
mod drift;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use bundle::Bundle;
use drift::{Drift, other_writer};
use jiff::Timestamp;
use tokio::sync::watch;

use super::plan::opt_out_of_enforcers;
use super::receipts::{CustomResource, custom_resources_in};
use super::standby::{self, Standby, StandbyObjects};
use super::{LAST_GOOD, NAME, Plan, Registration, RegistrationState, RegistrationStatus, is_paused, last_good};
use crate::catalog::Kind;
use crate::cluster::api::{Api, ApiError};
use crate::cluster::lease::{Lease, Report};
use crate::cluster::resource::Resources;
use crate::engine::{Phase, PolicySet, Scope};
use crate::json::Json;

/// How often the Lease is renewed and drift is looked for.
const INTERVAL: Duration = Duration::from_secs(2);
/// The ConfigMap can be large, so it is read less often.
const LAST_GOOD_INTERVAL: Duration = Duration::from_secs(60);
/// How often to ask again for kinds that are not installed. Meanwhile they are registered by convention.
const DISCOVERY_INTERVAL: Duration = Duration::from_secs(10);
/// Well within the Lease's duration, so that the last writes have landed before another replica takes over.
const LEADING_TIME: Duration = Duration::from_secs(8);
const RELEASE_TIME: Duration = Duration::from_secs(2);
const MUTATING: &str = Phase::Mutate.configuration_kind();
const VALIDATING: &str = Phase::Validate.configuration_kind();

/// A revision that is active.
pub struct Published {
    pub revision: Arc<str>,
    pub policies: Arc<PolicySet>,
    /// Its files, in the form in which they are saved; empty if there is nowhere to save them.
    pub archive: Vec<u8>,
}

/// Holds until when no other replica can be the one that writes, or `None` while another is.
#[derive(Clone)]
pub struct Leading(watch::Receiver<Option<Instant>>);

impl Leading {
    pub fn is_leading(&self) -> bool {
        self.0.borrow().is_some_and(|until| Instant::now() < until)
    }

    /// False also while a leader cannot renew its Lease, and so does not know its role.
    pub fn is_following(&self) -> bool {
        self.0.borrow().is_none()
    }
}

pub struct Registrar {
    status: watch::Receiver<RegistrationStatus>,
    resigning: watch::Sender<bool>,
    leading: watch::Receiver<Option<Instant>>,
}

impl Registrar {
    /// Writes nothing before the first revision. `namespace` is usher's own, if it has one.
    pub fn start(
        api: Api,
        namespace: Option<String>,
        mut registration: Registration,
        revisions: watch::Receiver<Option<Arc<Published>>>,
        ca_bundle: watch::Receiver<Vec<u8>>,
        report: Box<dyn Fn() -> Report + Send + Sync>,
    ) -> Self {
        registration.excluded_namespaces.extend(namespace.clone());
        let waiting =
            RegistrationStatus { state: RegistrationState::Waiting, revision: None, error: None, standby: None };
        let (status, resigning) = (watch::Sender::new(waiting), watch::Sender::new(false));
        let leading = watch::Sender::new(None);
        let registrar = Self { status: status.subscribe(), resigning, leading: leading.subscribe() };
        let lease = namespace.clone().map(|namespace| Lease::new(api.clone(), namespace));
        let (standby, drifts) = (Standby::new(api.clone(), namespace.as_deref()), BTreeMap::new());
        let mut writer =
            Writer { api, namespace, registration, lease, report, leading, status, planned: None, standby, drifts };
        let mut resigning = registrar.resigning.subscribe();
        tokio::spawn(async move {
            tokio::select! {
                () = writer.run(revisions, ca_bundle) => {}
                _ = resigning.changed() => {}
            }
            writer.leading.send_replace(None);
            if let Some(lease) = &writer.lease
                && let Err(error) = lease.release().await
            {
                tracing::warn!(%error, "cannot release the Lease; it will lapse");
            }
        });
        registrar
    }

    pub fn status(&self) -> RegistrationStatus {
        self.status.borrow().clone()
    }

    pub fn leading(&self) -> Leading {
        Leading(self.leading.clone())
    }

    /// Leaves the configurations as they are, for the other replicas.
    pub async fn resign(&self) {
        self.resigning.send_replace(true);
        let _ = tokio::time::timeout(RELEASE_TIME, self.resigning.closed()).await;
    }
}

/// What has been worked out for one revision.
struct Planned {
    /// Tells revisions apart even where their names are the same.
    policies: Weak<PolicySet>,
    scopes: Arc<[Scope]>,
    standby: Option<Arc<StandbyObjects>>,
    /// The scopes that failed open, when the plan was made.
    open: BTreeSet<Scope>,
    kinds: BTreeSet<Kind>,
    resources: Resources,
    /// The custom resources of the stored configuration, when the plan was made.
    registered: BTreeSet<CustomResource>,
    plan: Option<Arc<Plan>>,
    discovered_at: Option<Instant>,
    saved_at: Option<Instant>,
}

/// A round in which the configurations were kept. They are in effect even if the revision could not be saved.
struct Round {
    state: RegistrationState,
    saved: anyhow::Result<()>,
}

struct Writer {
    api: Api,
    namespace: Option<String>,
    registration: Registration,
    lease: Option<Lease>,
    report: Box<dyn Fn() -> Report + Send + Sync>,
    leading: watch::Sender<Option<Instant>>,
    status: watch::Sender<RegistrationStatus>,
    planned: Option<Planned>,
    standby: Standby,
    /// By the configuration's kind.
    drifts: BTreeMap<String, Drift>,
}

impl Writer {
    async fn run(&mut self, mut revisions: watch::Receiver<Option<Arc<Published>>>, mut ca: watch::Receiver<Vec<u8>>) {
        loop {
            let (published, ca_bundle) = (revisions.borrow_and_update().clone(), ca.borrow_and_update().clone());
            if let Some(published) = published {
                let outcome = self.round(&published, &ca_bundle).await;
                self.report(&published, outcome);
            }
            tokio::select! {
                Ok(()) = revisions.changed() => {}
                Ok(()) = ca.changed() => {}
                () = tokio::time::sleep(INTERVAL) => {}
            }
        }
    }

    async fn round(&mut self, published: &Published, ca_bundle: &[u8]) -> anyhow::Result<Round> {
        let asked_at = Instant::now();
        if let Some(lease) = &mut self.lease
            && !lease.hold((self.report)()).await.map_err(with_fix).context("cannot hold the Lease")?
        {
            self.planned = None;
            self.leading.send_replace(None);
            for kind in [MUTATING, VALIDATING] {
                if let Some(stored) = self.read(kind).await? {
                    if kind == MUTATING {
                        self.standby.follow(standby::status_in(&stored));
                    }
                    self.join(kind, stored, ca_bundle).await?;
                }
            }
            return Ok(Round { state: RegistrationState::Following, saved: Ok(()) });
        }
        self.leading.send_replace(Some(asked_at + LEADING_TIME));
        // A failure with one object must not keep the others from being written.
        let (mutating, validating) = (self.read(MUTATING).await, self.read(VALIDATING).await);
        let registered = mutating.as_ref().ok().map(|stored| stored.iter().flat_map(custom_resources_in).collect());
        let is_any_paused = [&mutating, &validating].into_iter().flatten().flatten().any(is_paused);
        let plan = self.plan(published, registered, is_any_paused).await?;
        let kept = [&mutating, &validating].into_iter().flatten().flatten().filter(|stored| !is_paused(stored));
        let bundle = Bundle::new(ca_bundle, &Vec::from_iter(kept), Timestamp::now());
        let wanted = |phase| plan.configuration(phase, &bundle.pem);
        let mutating = async { self.keep(mutating?, wanted(Phase::Mutate), &bundle, ca_bundle).await }.await;
        let validating = async { self.keep(validating?, wanted(Phase::Validate), &bundle, ca_bundle).await }.await;
        let saved = self.save(published).await;
        let states = [mutating?, validating?];
        self.standby.write().await;
        let is_paused = states.contains(&RegistrationState::Paused);
        Ok(Round { state: if is_paused { RegistrationState::Paused } else { RegistrationState::InStep }, saved })
    }

    /// Plans anew for a new revision, when a kind has been installed, and when standby opens or closes a webhook.
    /// `registered` is `None` if it is not known.
    async fn plan(
        &mut self,
        published: &Published,
        registered: Option<BTreeSet<CustomResource>>,
        is_paused: bool,
    ) -> anyhow::Result<Arc<Plan>> {
        let policies = Arc::downgrade(&published.policies);
        let earlier = self.planned.take_if(|planned| !planned.policies.ptr_eq(&policies));
        let planned = self.planned.get_or_insert_with(|| {
            let scopes: Arc<[Scope]> = published.policies.scopes().into();
            let kinds = scopes.iter().map(|scope| scope.kind.clone()).collect();
            let resources = earlier.map(|earlier| earlier.resources).unwrap_or_default();
            Planned {
                policies,
                scopes,
                standby: StandbyObjects::new(&published.policies, &self.registration, self.standby.trial_namespace())
                    .map(Arc::new),
                open: BTreeSet::new(),
                kinds,
                resources,
                registered: BTreeSet::new(),
                plan: None,
                discovered_at: None,
                saved_at: None,
            }
        });
        let mut resources = planned.resources.clone();
        if planned.discovered_at.is_none_or(|discovered_at| discovered_at.elapsed() > DISCOVERY_INTERVAL) {
            // The Lease must not lapse over a group that does not answer.
            let _ = tokio::time::timeout(INTERVAL, resources.discover(&self.api, &planned.kinds)).await;
            planned.discovered_at = Some(Instant::now());
        }
        let registered = registered.unwrap_or_else(|| planned.registered.clone());
        self.standby.observe(planned.standby.as_ref(), is_paused).await;
        let open = self.standby.open.clone();
        let is_current = resources == planned.resources && registered == planned.registered && open == planned.open;
        if let Some(plan) = planned.plan.clone().filter(|_| is_current) {
            return Ok(plan);
        }
        planned.open.clone_from(&open);
        planned.resources.clone_from(&resources);
        planned.registered.clone_from(&registered);
        let (scopes, registration, policies) =
            (planned.scopes.clone(), self.registration.clone(), published.policies.clone());
        let plan = move || Plan::new(&scopes, &open, &resources, &registration, &registered, policies.source_catalog());
        let plan = tokio::task::spawn_blocking(plan).await?;
        if let Some(warning) =
            plan.warning().filter(|_| planned.plan.as_ref().is_none_or(|earlier| earlier.warning().is_none()))
        {
            tracing::warn!("{warning}");
        }
        Ok(planned.plan.insert(Arc::new(plan)).clone())
    }

    async fn read(&self, kind: &str) -> anyhow::Result<Option<Json>> {
        self.api.get(&path(kind), NAME).await.map_err(with_fix).with_context(|| format!("cannot read {kind} {NAME}"))
    }

    async fn write(&self, verb: &str, kind: &str, object: &Json) -> anyhow::Result<()> {
        let saved = self.api.save(&path(kind), object).await;
        saved.map_err(with_fix).with_context(|| format!("cannot {verb} {kind} {NAME}"))
    }

    /// Changes nothing but `webhooks` and usher's own labels and annotations, and those only if they differ.
    async fn keep(
        &mut self,
        stored: Option<Json>,
        wanted: Json,
        bundle: &Bundle,
        own_cas: &[u8],
    ) -> anyhow::Result<RegistrationState> {
        let (kind, webhooks) = (wanted.str_at(&["kind"]), wanted.field("webhooks"));
        let (verb, mut object) = stored.map_or_else(|| ("create", wanted.clone()), |stored| ("update", stored));
        let has_news = kind == MUTATING && standby::annotate(&mut object, &self.standby.status);
        if is_paused(&object) {
            if has_news {
                self.write(verb, kind, &object).await?
            } else {
                self.join(kind, object, own_cas).await?
            }
            return Ok(RegistrationState::Paused);
        }
        let is_marked_anew = bundle.annotate(&mut object) | opt_out_of_enforcers(&mut object) | has_news;
        let (drift, now) = (self.drifts.entry(kind.into()).or_default(), Instant::now());
        if verb == "update" && object.field("webhooks").items() == webhooks.items() {
            drift.note_in_step(now);
            if is_marked_anew {
                self.write(verb, kind, &object).await?;
            }
            return Ok(RegistrationState::InStep);
        }
        let is_fight = drift.is_fight();
        if drift.may_write(webhooks, now) {
            object.set_at(&["webhooks"], webhooks.clone());
            self.write(verb, kind, &object).await?;
            self.drifts.entry(kind.into()).or_default().note_write(webhooks, now);
            tracing::info!(kind, webhooks = webhooks.items().len(), "registered");
        }
        ensure!(
            !is_fight,
            "{} keeps changing {kind} {NAME}, so usher repairs it less and less often: have it leave `webhooks` alone",
            other_writer(&object)
        );
        Ok(RegistrationState::InStep)
    }

    /// Also while paused: a replica that is not trusted never gets ready, and would halt a rollout.
    async fn join(&self, kind: &str, mut stored: Json, own_cas: &[u8]) -> anyhow::Result<()> {
        let is_paused = is_paused(&stored);
        if bundle::join(&mut stored, own_cas, is_paused, Timestamp::now()) {
            self.write("update", kind, &stored).await?;
            tracing::info!(kind, "asked for this replica's CA to be trusted");
        }
        Ok(())
    }

    async fn save(&mut self, published: &Published) -> anyhow::Result<()> {
        let (Some(namespace), Some(planned)) = (&self.namespace, &mut self.planned) else { return Ok(()) };
        if planned.saved_at.is_none_or(|saved_at| saved_at.elapsed() > LAST_GOOD_INTERVAL) {
            let saved = last_good::keep(&self.api, namespace, &published.revision, &published.archive).await;
            saved.map_err(with_fix).with_context(|| format!("cannot save the revision in ConfigMap {LAST_GOOD}"))?;
            planned.saved_at = Some(Instant::now());
        }
        Ok(())
    }

    fn report(&self, published: &Published, round: anyhow::Result<Round>) {
        let before = self.status.borrow().clone();
        let of_configurations = round.as_ref().ok().map(|round| round.state);
        let outcome = round.and_then(|Round { state, saved }| saved.map(|()| state));
        let error = outcome.as_ref().err().map(|error| format!("{error:#}"));
        let state = outcome.unwrap_or(RegistrationState::Failing);
        match &error {
            Some(error) if before.error.as_ref() != Some(error) => tracing::warn!(error, "registration is failing"),
            None if state != before.state => tracing::info!(state = state.name(), "registration changed state"),
            _ => {}
        }
        let is_registered = of_configurations == Some(RegistrationState::InStep);
        let revision = if is_registered { Some(published.revision.clone()) } else { before.revision };
        // It is armed only once the webhooks have been opened too.
        let standby = match &error {
            Some(error) if of_configurations.is_none() && before.standby != self.standby.status => {
                Some(Err(error.clone()))
            }
            _ => self.standby.status.clone(),
        };
        self.status.send_replace(RegistrationStatus { state, revision, error, standby });
    }
}

fn path(kind: &str) -> String {
    format!("/apis/admissionregistration.k8s.io/v1/{}s", kind.to_lowercase())
}

fn with_fix(failure: ApiError) -> ApiError {
    failure.with_permission_fix(|| "install the chart again, or apply what `usher manifests` prints".into())
}
