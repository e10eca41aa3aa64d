//! Activates revisions, owns the clock, and fetches what the engine missed.

mod audit;
mod deciding;
mod revisions;
mod saved;
mod schemas;
mod sources;
mod split;
mod threads;

use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use anyhow::Context;
use tokio::sync::watch;

pub use self::audit::AuditStatus;
use self::audit::Auditor;
use self::deciding::Workers;
use self::revisions::{Data, Revisions};
use self::saved::SavedRevisionStores;
pub use self::saved::unpack;
pub use self::split::SplitStatus;
use self::split::SplitWriter;
use crate::catalog::Definitions;
use crate::cluster::{Api, Cache, CacheStatus, Registrar, Registration, RegistrationState, RegistrationStatus, Report};
use crate::engine::{Decision, GivenObjects, Phase};
use crate::lock::locked;
use crate::review::Review;
use crate::source::Snapshot;

/// The stack that a thread needs to compile policies or decide a review. Give it to the runtime's threads.
pub const STACK_BYTES: usize = 16 << 20;

pub struct Settings {
    /// Policy files and folders; may be empty if there is `git`.
    pub folders: Vec<PathBuf>,
    pub git: Option<Git>,
    pub environment: Option<String>,
    /// Where the last good revision is kept, besides the ConfigMap.
    pub state_dir: Option<PathBuf>,
    pub cluster: ClusterData,
    /// Whether only those can post a review who may read the Secrets that policies look up.
    pub trusts_callers: bool,
    /// Whether [`Driver::register`] will be called.
    pub registers: bool,
    /// The pause between two audits, if the replica that registers is to make any.
    pub audit_interval: Option<Duration>,
}

pub struct Git {
    /// Blocks, and runs on a thread of its own. Its errors are logged, so they must hold no credentials.
    pub fetch: Box<dyn FnMut() -> anyhow::Result<Snapshot> + Send>,
    pub interval: Duration,
}

pub enum ClusterData {
    /// `namespace` is usher's own, if it has one: that of the Lease and of the last good revision's ConfigMap.
    Watched { client: kube::Client, namespace: Option<String> },
    /// Manifests that stand for the cluster, and what the CRDs among them define.
    Given(GivenObjects, Definitions),
}

pub struct Decided {
    pub decision: Decision,
    pub revision: Arc<str>,
}

/// Why there is no decision. The webhook's `failurePolicy` should then apply.
#[derive(Debug, thiserror::Error)]
pub enum Undecided {
    #[error("no revision of the policies is active yet")]
    NoRevision,
    #[error("no time was left to decide: usher is overloaded")]
    Overloaded,
    #[error("the evaluation crashed; this is a bug in usher")]
    Crashed,
}

#[derive(Clone, Default)]
pub struct Status {
    /// `None` until a revision has loaded whole and its lookups have synced or failed. usher is ready from then on.
    pub revision: Option<Arc<str>>,
    pub environment: Option<String>,
    /// The names of the active revision's policies.
    pub policies: Vec<Arc<str>>,
    /// Why the source's present state is not the active revision.
    pub last_error: Option<String>,
    pub reload_failures: u64,
    /// Why the active revision is not in the state folder.
    pub state_error: Option<String>,
    /// What the schemas show cannot work in the active revision.
    pub findings: Vec<String>,
    pub schema_errors: Vec<String>,
    pub caches: Vec<CacheStatus>,
    /// `None` if usher does not register.
    pub registration: Option<RegistrationStatus>,
    pub split: SplitStatus,
    /// `None` unless this replica audits, and has finished one.
    pub audit: Option<Arc<AuditStatus>>,
    /// Whether the active revision has a policy that stands by.
    pub needs_standby: bool,
}

impl Status {
    /// `None` unless it is needed. An error says why it is not armed.
    pub fn standby(&self) -> Option<Result<(), String>> {
        self.needs_standby.then(|| match &self.registration {
            Some(registration) => registration.standby.clone().unwrap_or(Err("it has not been registered yet".into())),
            None => Err("it needs `serve --register`".into()),
        })
    }

    fn into_report(self) -> Report {
        let standby = self.standby().and_then(Result::err);
        let is_paused = self.registration.as_ref().is_some_and(|own| own.state == RegistrationState::Paused);
        let causes = [
            ("the policy source is not what is served", self.last_error),
            ("the registration is failing", self.registration.and_then(|own| own.error)),
            ("the registration is paused", is_paused.then(|| "a configuration has `usher.dev/paused`".into())),
            ("standby is not armed", standby),
            ("pods cannot be given their parts", self.split.error),
            ("the audit is incomplete", self.audit.and_then(|audit| audit.error.clone())),
            ("the revision will not survive a restart", self.state_error),
        ];
        let causes = causes.into_iter().filter_map(|(what, why)| Some(format!("{what}: {}", why?)));
        let lookups = self
            .caches
            .into_iter()
            .filter_map(|cache| Some(format!("the lookup of {} fails: {}", cache.kind, cache.error?)));
        Report {
            version: env!("CARGO_PKG_VERSION").into(),
            revision: self.revision.as_deref().unwrap_or_default().into(),
            environment: self.environment,
            policies: self.policies.len(),
            problems: causes.chain(lookups).chain(self.schema_errors).chain(self.findings).collect(),
        }
    }
}

pub struct Driver {
    revisions: Arc<Revisions>,
    workers: Arc<Workers>,
    /// The API server, and usher's own namespace.
    cluster: Option<(Api, Option<String>)>,
    registrar: OnceLock<Registrar>,
    split: Arc<Mutex<SplitStatus>>,
    audit_interval: Option<Duration>,
    audit: Arc<Mutex<Option<Arc<AuditStatus>>>>,
}

impl Driver {
    /// Starts to follow the source, and returns at once. Needs a Tokio runtime.
    pub fn start(settings: Settings) -> Arc<Self> {
        let (data, cluster) = match settings.cluster {
            ClusterData::Given(objects, definitions) => (Data::Given(Arc::new(objects), Arc::new(definitions)), None),
            ClusterData::Watched { client, namespace } => {
                (Data::Cached(Arc::new(Cache::new(Api(client.clone())))), Some((Api(client), namespace)))
            }
        };
        let config_map = cluster.clone().and_then(|(api, namespace)| Some((api, namespace?)));
        let revisions = Arc::new(Revisions::new(
            data,
            SavedRevisionStores { folder: settings.state_dir, config_map },
            settings.registers,
            settings.environment,
        ));
        tokio::spawn(revisions.clone().follow(sources::follow(settings.folders, settings.git)));
        Arc::new(Self {
            revisions,
            workers: Arc::new(Workers::new(settings.trusts_callers, settings.registers)),
            cluster,
            registrar: OnceLock::new(),
            split: Arc::default(),
            audit_interval: settings.audit_interval,
            audit: Arc::default(),
        })
    }

    /// Decides one phase of a review whose body had `bytes` bytes, by `deadline`. Dropping the future drops work
    /// that has not begun.
    pub async fn decide(
        &self,
        review: &Review,
        phase: Phase,
        bytes: usize,
        deadline: Instant,
    ) -> Result<Decided, Undecided> {
        let revision = self.revisions.active().ok_or(Undecided::NoRevision)?;
        let decision = self.workers.decide(&revision, review, phase, bytes, deadline).await?;
        Ok(Decided { decision, revision: revision.published.revision.clone() })
    }

    pub fn is_ready(&self) -> bool {
        self.revisions.active().is_some()
    }

    pub fn status(&self) -> Status {
        Status {
            registration: self.registrar.get().map(Registrar::status),
            split: locked(&self.split).clone(),
            audit: locked(&self.audit).clone(),
            needs_standby: (self.revisions.active())
                .is_some_and(|revision| !crate::standby::policies_of(&revision.published.policies).is_empty()),
            ..self.revisions.status()
        }
    }

    /// Keeps the webhook configurations in step, gives pods their parts and audits, from the first revision on. Call it
    /// once, when the listener serves. `ca_bundle` is PEM. Fails if there is no cluster.
    pub fn register(
        self: &Arc<Self>,
        registration: Registration,
        ca_bundle: watch::Receiver<Vec<u8>>,
    ) -> anyhow::Result<()> {
        let (api, namespace) = self.cluster.clone().context("--register needs a cluster: give --kubeconfig")?;
        let excluded_namespaces: Vec<_> = registration.excluded_namespaces.iter().chain(&namespace).cloned().collect();
        let driver = Arc::downgrade(self);
        let report = Box::new(move || driver.upgrade().map(|driver| driver.status().into_report()).unwrap_or_default());
        let start =
            || Registrar::start(api.clone(), namespace, registration, self.revisions.subscribe(), ca_bundle, report);
        let leading = self.registrar.get_or_init(start).leading();
        if let Some(interval) = self.audit_interval {
            let (revisions, workers, status) = (self.revisions.clone(), self.workers.clone(), self.audit.clone());
            let (leading, excluded_namespaces) = (leading.clone(), excluded_namespaces.clone());
            tokio::spawn(Auditor { interval, revisions, workers, leading, excluded_namespaces, status }.run());
        }
        let (revisions, workers, status) = (self.revisions.clone(), self.workers.clone(), self.split.clone());
        tokio::spawn(SplitWriter { api, revisions, workers, leading, excluded_namespaces, status }.run());
        Ok(())
    }

    /// Stops writing to the cluster and hands the Lease over. Reviews are still decided afterwards.
    pub async fn resign(&self) {
        if let Some(registrar) = self.registrar.get() {
            registrar.resign().await;
        }
    }
}
