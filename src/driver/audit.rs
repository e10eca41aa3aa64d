//! Audits the cluster at an interval, for the metrics. Only the replica that registers does so.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::{Context as _, ensure};
use jiff::Timestamp;
use tokio::runtime::Handle;
use tokio::time::sleep;

use super::deciding::Workers;
use super::revisions::{Data, Revision, Revisions};
use crate::audit::{self, Category};
use crate::cluster::{ApiError, CacheFirst, Leading, Live};
use crate::lock::locked;
use crate::policy::Mode;
use crate::survey::{Objects, Survey};

/// How often to look at the clock, and for a new role.
const TICK: Duration = Duration::from_millis(250);
/// After an incomplete audit, so that a right that is granted counts soon.
const LONGEST_RETRY_INTERVAL: Duration = Duration::from_secs(600);

/// The last audit of this replica.
#[derive(Clone, Default)]
pub struct AuditStatus {
    pub finished: Timestamp,
    pub revision: Arc<str>,
    /// Those of that revision.
    pub policies: HashSet<Arc<str>>,
    /// Objects, by policy, type of finding and mode. The policy is empty if it is not in the revision.
    pub findings: BTreeMap<(Arc<str>, Category, Mode), usize>,
    /// Why it is incomplete.
    pub error: Option<String>,
}

pub struct Auditor {
    pub interval: Duration,
    pub revisions: Arc<Revisions>,
    pub workers: Arc<Workers>,
    pub leading: Leading,
    pub excluded_namespaces: Vec<String>,
    pub status: Arc<Mutex<Option<Arc<AuditStatus>>>>,
}

impl Auditor {
    /// Never returns.
    pub async fn run(self) {
        let (auditor, mut last) = (Arc::new(self), None::<(Instant, Duration)>);
        loop {
            match auditor.revisions.active().filter(|_| auditor.leading.is_leading()) {
                // Another replica's counts take the place of these.
                None if auditor.leading.is_following() => (*locked(&auditor.status), last) = (None, None),
                None => {}
                Some(_) if last.is_some_and(|(finished, pause)| finished.elapsed() < pause) => {}
                Some(revision) => {
                    let status = auditor.clone().audit_on_a_thread(revision).await;
                    let longest = if status.error.is_some() { LONGEST_RETRY_INTERVAL } else { Duration::MAX };
                    last = Some((Instant::now(), auditor.interval.min(longest)));
                    if !auditor.leading.is_following() {
                        status.log();
                        *locked(&auditor.status) = Some(Arc::new(status));
                    }
                }
            }
            sleep(TICK).await;
        }
    }

    async fn audit_on_a_thread(self: Arc<Self>, revision: Arc<Revision>) -> AuditStatus {
        let (earlier, runtime) = (locked(&self.status).as_deref().cloned(), Handle::current());
        let audit = tokio::task::spawn_blocking(move || self.audit(&revision, runtime)).await;
        let crashed = "the audit crashed; this is a bug in usher";
        // One that breaks off must not show a clean cluster, so the earlier counts stay.
        let broken_off = |error| AuditStatus { error: Some(format!("{error:#}")), ..earlier.unwrap_or_default() };
        audit.context(crashed).flatten().unwrap_or_else(broken_off)
    }

    fn audit(&self, revision: &Revision, runtime: Handle) -> anyhow::Result<AuditStatus> {
        let Data::Cached(cache) = &revision.data else { anyhow::bail!("there is no cluster") };
        let (policies, live) = (&revision.published.policies, Arc::new(Live::new(cache.api.clone(), runtime)));
        let context = self.workers.context(revision, Arc::new(CacheFirst { cache: cache.clone(), live: live.clone() }));
        let survey = Survey {
            objects: Objects::Live(live.clone()),
            namespace: String::new(),
            kinds: Vec::new(),
            excluded_namespaces: self.excluded_namespaces.clone(),
            on_progress: Box::new(|_| {}),
        };
        // A stale change names its policy by a receipt, which anyone can write.
        let names: HashSet<_> = policies.policies().into_iter().map(|origin| origin.policy).collect();
        let mut findings = BTreeMap::new();
        let gaps = audit::run(policies, &survey, &context, |_, _, rows| {
            ensure!(!self.leading.is_following(), "another replica has taken over");
            let keys = rows.iter().filter(|row| !row.is_uncertain).map(|row| {
                (names.get(&row.finding.origin.policy).cloned().unwrap_or_default(), row.category, row.finding.mode)
            });
            BTreeSet::from_iter(keys).into_iter().for_each(|key| *findings.entry(key).or_default() += 1);
            Ok(())
        })?;
        let errors = Vec::from_iter(gaps.errors.into_iter().chain(gaps.unlisted.into_iter().map(|(_, error)| error)));
        // Any other gap may last, and the counts of all else must not freeze for it.
        if let Some(error) = errors.iter().find(|error| matches!(error.downcast_ref(), Some(ApiError::Unreachable(_))))
        {
            anyhow::bail!("{error:#}");
        }
        let errors = Vec::from_iter(errors.iter().map(|error| format!("{error:#}")).chain(live.list_errors()));
        let revision = revision.published.revision.clone();
        Ok(AuditStatus { finished: Timestamp::now(), revision, policies: names, findings, error: summary_of(&errors) })
    }
}

/// Missing rights come many at a time, so each of those is cut down to what could not be read.
fn summary_of(errors: &[String]) -> Option<String> {
    let (forbidden, mut others): (Vec<_>, Vec<_>) =
        errors.iter().cloned().partition(|error| error.contains("forbidden"));
    let what = Vec::from_iter(BTreeSet::from_iter(forbidden.iter().filter_map(|error| error.split(": ").next())));
    let advice = "it is forbidden, and `usher manifests --audit` prints the rights that it needs";
    others.extend((!what.is_empty()).then(|| format!("{}: {advice}", what.join(", "))));
    (!others.is_empty()).then(|| others.join("; "))
}

impl AuditStatus {
    pub fn total(&self) -> usize {
        self.findings.values().sum()
    }

    fn log(&self) {
        let (findings, revision) = (self.total(), &*self.revision);
        match &self.error {
            Some(error) => tracing::warn!(findings, revision, error, "the audit is incomplete"),
            None => tracing::info!(findings, revision, "audited"),
        }
    }
}
