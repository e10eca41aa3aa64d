//! Gives each pod that waits behind the gate of a `split` its part. Only the replica that registers does so.

mod slots;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use futures_util::{StreamExt, stream};
use jiff::Timestamp;
use tokio::time::{sleep, timeout};

use self::slots::{Slots, cost_of, is_alive, uid};
use super::deciding::Workers;
use super::revisions::{Revision, Revisions};
use crate::cached_object::CachedObject;
use crate::catalog::requests::SYSTEM_NAMESPACES;
use crate::catalog::workloads::DELETION_COST;
use crate::cluster::{Api, Leading, Patched, SplitPods, list_waiting_pods, patch_pod};
use crate::engine::{Context, PolicySet, is_waiting, without_the_gate};
use crate::json::Json;
use crate::lock::locked;
use crate::message::Audience;
use crate::policy::PART_LABEL;
use crate::stored::StoredObject;

/// How often to try again, and to look for a new revision or a new role.
const INTERVAL: Duration = Duration::from_secs(1);
/// A controller creates pods in batches, and the watch has stored the first by then.
const PAUSE_FOR_MORE: Duration = Duration::from_millis(5);
/// Without a `split` there is no watch, and ever rarer lists find the pods that other replicas may still gate.
const LONGEST_SWEEP_INTERVAL: Duration = Duration::from_secs(600);
const CONCURRENT_PATCHES: usize = 16;
/// For working out one pod's part, with the reads that its policy needs.
const DECIDING_TIME: Duration = Duration::from_secs(5);
/// After so long without a part for want of cluster data, a pod goes without one.
const PATIENCE: Duration = Duration::from_secs(30);

#[derive(Clone, Default)]
pub struct SplitStatus {
    pub waiting: usize,
    pub longest_wait: Duration,
    pub assigned: u64,
    /// The pods that went without a part, since no policy has one for them, or the patch was refused.
    pub released: u64,
    pub refused: u64,
    pub error: Option<String>,
}

pub struct SplitWriter {
    pub api: Api,
    pub revisions: Arc<Revisions>,
    pub workers: Arc<Workers>,
    pub leading: Leading,
    /// Admission does not see their pods, so no gate there is usher's.
    pub excluded_namespaces: Vec<String>,
    pub status: Arc<Mutex<SplitStatus>>,
}

/// What the writer remembers until the watch has caught up with it.
#[derive(Default)]
struct Progress {
    slots: Slots,
    /// By uid.
    tries: HashMap<String, Try>,
}

struct Try {
    /// The pod's `resourceVersion` then.
    version: String,
    at: Instant,
    outcome: Outcome,
}

impl Try {
    fn error(&self) -> Option<&String> {
        if let Outcome::Failed(reason) = &self.outcome { Some(reason) } else { None }
    }
}

enum Outcome {
    Assigned,
    Released,
    Refused,
    Outdated,
    Failed(String),
}

impl SplitWriter {
    /// Never returns.
    pub async fn run(self) {
        loop {
            match self
                .revisions
                .active()
                .filter(|_| self.leading.is_leading())
                .map(|revision| revision.published.policies.splits())
            {
                Some(true) => self.follow().await,
                Some(false) => self.sweep().await,
                None => sleep(INTERVAL / 10).await,
            }
            let mut status = locked(&self.status);
            (status.waiting, status.longest_wait, status.error) = Default::default();
        }
    }

    fn revision(&self, splits: bool) -> Option<Arc<Revision>> {
        self.revisions
            .active()
            .filter(|revision| self.leading.is_leading() && revision.published.policies.splits() == splits)
    }

    async fn follow(&self) {
        let (pods, mut progress) = (SplitPods::watch(self.api.clone()), Progress::default());
        while let Some(revision) = self.revision(true) {
            let current = pods.current();
            match &current {
                Some(current) => self.serve(&revision, current, &mut progress).await,
                None => self.report(pods.error()),
            }
            let pause = if current.is_some() { INTERVAL } else { INTERVAL / 10 };
            drop((revision, current));
            let _ = timeout(pause, pods.news.notified()).await;
            sleep(PAUSE_FOR_MORE).await;
        }
    }

    async fn sweep(&self) {
        let (mut interval, mut next) = (INTERVAL, Instant::now());
        while let Some(revision) = self.revision(false) {
            if next <= Instant::now() {
                let found = list_waiting_pods(&self.api).await;
                let is_done = found.as_ref().is_ok_and(|pods| !pods.iter().any(|pod| is_waiting(pod.json())));
                self.serve(&revision, &found.unwrap_or_default(), &mut Progress::default()).await;
                interval = if is_done { LONGEST_SWEEP_INTERVAL.min(interval * 2) } else { INTERVAL * 2 };
                next = Instant::now() + interval;
            }
            drop(revision);
            sleep(INTERVAL / 10).await;
        }
    }

    async fn serve(&self, revision: &Revision, pods: &[CachedObject], progress: &mut Progress) {
        let all: Vec<&Json> = pods.iter().map(CachedObject::json).collect();
        let mut waiting: Vec<&Json> = all.iter().copied().filter(|pod| is_waiting(pod) && is_alive(pod)).collect();
        // A writer that takes over then makes the same choices.
        waiting.sort_by_key(|pod| ["creationTimestamp", "name"].map(|field| pod.str_at(&["metadata", field])));
        progress.slots.assign(&all, &waiting);
        {
            let mut status = locked(&self.status);
            (status.waiting, status.longest_wait) =
                (waiting.len(), waiting.first().map(|pod| age(pod)).unwrap_or_default());
        }

        let (mut earlier, mut patches) = (std::mem::take(&mut progress.tries), Vec::new());
        for &pod in &waiting {
            let is_due =
                |last: &Try| last.version != version(pod) || (last.error().is_some() && last.at.elapsed() >= INTERVAL);
            match earlier.remove(uid(pod)).filter(|last| !is_due(last)) {
                Some(last) => drop(progress.tries.insert(uid(pod).into(), last)),
                None => patches.push(self.try_once(revision, pod, progress.slots.of(pod))),
            }
        }
        progress.tries.extend(stream::iter(patches).buffered(CONCURRENT_PATCHES).collect::<Vec<_>>().await);
        self.report(progress.tries.values().filter_map(Try::error).min().cloned());
    }

    async fn try_once(&self, revision: &Revision, pod: &Json, slot: usize) -> (String, Try) {
        let outcome = self.lift_gate(revision, pod, slot).await;
        let mut status = locked(&self.status);
        match outcome {
            Outcome::Assigned => status.assigned += 1,
            Outcome::Released => status.released += 1,
            Outcome::Refused => status.refused += 1,
            Outcome::Outdated | Outcome::Failed(_) => {}
        }
        (uid(pod).into(), Try { version: version(pod).into(), at: Instant::now(), outcome })
    }

    async fn lift_gate(&self, revision: &Revision, pod: &Json, slot: usize) -> Outcome {
        let [namespace, name] = ["namespace", "name"].map(|field| pod.str_at(&["metadata", field]));
        let is_excluded =
            SYSTEM_NAMESPACES.contains(&namespace) || self.excluded_namespaces.iter().any(|each| each == namespace);
        let own = pod.clone();
        let find = move |policies: &PolicySet, context: &Context| with_part(&own, slot, policies, context);
        let found = match is_excluded {
            true => Ok(None),
            false => self
                .workers
                .run_with_cluster(revision, Instant::now() + DECIDING_TIME, find)
                .await
                .unwrap_or_else(|why| Err(why.to_string())),
        };
        if !self.leading.is_leading() {
            return Outcome::Failed("another replica may be the writer".into());
        }
        let gate_alone = patch_to(&without_the_gate(pod), &[&["spec", "schedulingGates"]]);
        let reason = match found {
            Ok(Some(patch)) => match patch_pod(&self.api, pod, patch).await {
                Patched::Refused(reason) => reason,
                patched => return outcome_of(patched, Outcome::Assigned),
            },
            Ok(None) => {
                let mut patch = gate_alone.clone();
                patch.set_at(&["metadata", "labels", PART_LABEL], Json::NULL);
                let patched = match patch_pod(&self.api, pod, patch).await {
                    Patched::Refused(_) => patch_pod(&self.api, pod, gate_alone).await,
                    patched => patched,
                };
                return outcome_of(patched, Outcome::Released);
            }
            Err(reason) if age(pod) < PATIENCE => return Outcome::Failed(reason),
            Err(reason) => reason,
        };
        let outcome = outcome_of(patch_pod(&self.api, pod, gate_alone).await, Outcome::Refused);
        if matches!(outcome, Outcome::Refused) {
            tracing::warn!(namespace, name, reason, "a pod goes without its part");
        }
        outcome
    }

    fn report(&self, error: Option<String>) {
        let before = std::mem::replace(&mut locked(&self.status).error, error.clone());
        if let Some(error) = error.filter(|error| before.as_ref() != Some(error)) {
            tracing::warn!(error, "pods cannot be given their parts");
        }
    }
}

/// The patch that gives the pod the part of its slot. `None` if no policy splits it.
fn with_part(pod: &Json, slot: usize, policies: &PolicySet, context: &Context) -> Result<Option<Json>, String> {
    let creation = StoredObject::new(pod.clone()).creation("", policies, context).map_err(|error| error.to_string())?;
    let split =
        policies.split_of(&creation, context).map_err(|error| error.message.shown_to(Audience::Anyone).into_owned())?;
    let Some((step, split)) = split else { return Ok(None) };
    let Some(part) = split.part_of_slot(slot) else { return Ok(None) };
    let placed = policies.put_in_part(&creation, &step, &part.name, context);
    let fields: [&[&str]; 6] = [
        &["metadata", "annotations"],
        &["metadata", "labels"],
        &["spec", "affinity"],
        &["spec", "nodeSelector"],
        &["spec", "schedulingGates"],
        &["spec", "tolerations"],
    ];
    let mut patch = patch_to(&placed, &fields);
    patch.set_at(&["metadata", "annotations", DELETION_COST], cost_of(slot).into());
    Ok(Some(patch))
}

fn patch_to(pod: &Json, fields: &[&[&str]]) -> Json {
    let mut patch = Json::empty_object();
    fields.iter().for_each(|field| _ = patch.set_at(field, pod.at(field).clone()));
    patch
}

fn outcome_of(patched: Patched, if_done: Outcome) -> Outcome {
    match patched {
        Patched::Done => if_done,
        Patched::Outdated => Outcome::Outdated,
        Patched::Refused(reason) | Patched::Unknown(reason) => Outcome::Failed(reason),
    }
}

fn version(pod: &Json) -> &str {
    pod.str_at(&["metadata", "resourceVersion"])
}

fn age(pod: &Json) -> Duration {
    let created = pod.str_at(&["metadata", "creationTimestamp"]).parse::<Timestamp>().ok();
    created.and_then(|created| Timestamp::now().duration_since(created).try_into().ok()).unwrap_or_default()
}
