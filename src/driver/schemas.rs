//! Keeps one revision's view of the cluster's schemas current, and checks its policies against them.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use arc_swap::ArcSwap;
use tokio::sync::{Notify, oneshot};
use tokio::task::{AbortHandle, spawn_blocking};

use crate::catalog::{Definitions, Kind};
use crate::cluster::{Api, Schemas};
use crate::engine::PolicySet;
use crate::lock::locked;

/// A revision does without the schemas that take longer than this, until they come.
const FIRST_READ_TIME: Duration = Duration::from_secs(3);
const INTERVAL_FOR_CUSTOM_KINDS: Duration = Duration::from_secs(5);
/// These change only with an upgrade of the cluster.
const INTERVAL_FOR_BUILT_IN_KINDS: Duration = Duration::from_secs(60);

pub struct SchemaWatch {
    shared: Arc<Shared>,
    task: AbortHandle,
}

#[derive(Default)]
struct Shared {
    definitions: ArcSwap<Definitions>,
    schemas: Mutex<Schemas>,
    findings: Mutex<Vec<String>>,
    changed: Notify,
}

impl SchemaWatch {
    /// `given` is what is known without a cluster. `earlier` spares it what has not changed since.
    pub async fn start(policies: Arc<PolicySet>, api: Option<Api>, given: Definitions, earlier: Option<&Self>) -> Self {
        let shared = Arc::new(Shared::default());
        shared.publish(&earlier.map(|earlier| locked(&earlier.shared.schemas).clone()).unwrap_or_default(), &given);
        let kinds =
            policies.named_kinds().into_iter().filter(|kind| !kind.is_built_in() || policies.names_fields()).collect();
        let (is_read, first_read) = oneshot::channel();
        let own = shared.clone();
        let task = tokio::spawn(async move {
            let (may_check, is_time_to_check) = oneshot::channel();
            let check = async {
                let _ = tokio::time::timeout(FIRST_READ_TIME, is_time_to_check).await;
                drop(is_read);
                own.keep_checking(policies).await
            };
            tokio::join!(own.keep_reading(api, kinds, given, may_check), check);
        });
        let watch = Self { shared, task: task.abort_handle() };
        let _: Result<(), _> = first_read.await;
        watch
    }

    pub fn definitions(&self) -> Arc<Definitions> {
        self.shared.definitions.load_full()
    }

    /// What `usher check` would say of the policies, by these schemas.
    pub fn findings(&self) -> Vec<String> {
        locked(&self.shared.findings).clone()
    }

    pub fn errors(&self) -> Vec<String> {
        locked(&self.shared.schemas).errors()
    }
}

impl Drop for SchemaWatch {
    fn drop(&mut self) {
        self.task.abort();
    }
}

impl Shared {
    fn publish(&self, schemas: &Schemas, given: &Definitions) {
        self.definitions.store(Arc::new(schemas.definitions(given.clone())));
        let known = std::mem::replace(&mut *locked(&self.schemas), schemas.clone()).errors();
        for error in schemas.errors().into_iter().filter(|error| !known.contains(error)) {
            tracing::warn!(error, "steps go unchecked against a schema");
        }
        self.changed.notify_one();
    }

    /// Drops `first_read` once it has tried every group.
    async fn keep_reading(
        &self,
        api: Option<Api>,
        kinds: BTreeSet<Kind>,
        given: Definitions,
        first_read: oneshot::Sender<()>,
    ) {
        let Some(api) = api.filter(|_| !kinds.is_empty()) else { return };
        let (mut schemas, mut first_read) = (locked(&self.schemas).clone(), Some(first_read));
        loop {
            schemas.refresh(&api, &kinds, |schemas| self.publish(schemas, &given)).await;
            drop(first_read.take());
            let is_steady = kinds.iter().all(Kind::is_built_in) && schemas.errors().is_empty();
            tokio::time::sleep(if is_steady { INTERVAL_FOR_BUILT_IN_KINDS } else { INTERVAL_FOR_CUSTOM_KINDS }).await;
        }
    }

    async fn keep_checking(&self, policies: Arc<PolicySet>) {
        loop {
            self.changed.notified().await;
            let (policies, definitions) = (policies.clone(), self.definitions.load_full());
            let is_slow = policies.names_fields();
            let check = move || Vec::from_iter(policies.check(&definitions).iter().map(ToString::to_string));
            let found = if is_slow { spawn_blocking(check).await.unwrap_or_default() } else { check() };
            let known = std::mem::replace(&mut *locked(&self.findings), found.clone());
            for finding in found.into_iter().filter(|finding| !known.contains(finding)) {
                tracing::warn!(finding, "a policy cannot work as written");
            }
        }
    }
}
