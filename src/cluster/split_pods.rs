//! The pods of splits: watching them, and patching those that wait.

use std::sync::Arc;

use hyper::StatusCode;
use tokio::sync::Notify;
use tokio::task::AbortHandle;

use super::api::{Api, ApiError};
use super::rbac_rule::rule;
use super::resource::{Query, Resource};
use super::store::{Health, Store};
use super::watch::follow;
use crate::cached_object::CachedObject;
use crate::catalog::Kind;
use crate::catalog::workloads::{DELETION_COST, controller_of};
use crate::engine::is_waiting;
use crate::json::Json;
use crate::policy::{Lookup, PART_LABEL};
use crate::scheduling::{Operator, Requirement, Selector};

const VERBS: [&str; 3] = ["list", "watch", "patch"];

/// The rule of a ClusterRole that the writer needs.
pub fn split_rule() -> Json {
    rule("", &["pods"], &VERBS, None)
}

/// Why pods could not be given their parts, if they could not.
pub async fn missing_split_rights(api: &Api) -> Option<String> {
    for verb in VERBS {
        match api.is_allowed(verb, "pods").await {
            Ok(true) => {}
            Ok(false) => {
                return Some(format!(
                    "`split` needs the right to {verb} pods: set the chart's `rbac.split`, or apply what `usher manifests` prints"
                ));
            }
            Err(error) => return Some(format!("cannot ask whether usher may {verb} pods, as `split` needs: {error}")),
        }
    }
    None
}

/// A watch of the pods that have the label. It ends when this is dropped.
pub struct SplitPods {
    store: Arc<Store>,
    /// Of a pod that waits.
    pub news: Arc<Notify>,
    task: AbortHandle,
}

impl SplitPods {
    pub fn watch(api: Api) -> Self {
        let selector =
            Selector(vec![Requirement { key: PART_LABEL.into(), operator: Operator::Exists, values: Vec::new() }]);
        let news = Arc::new(Notify::new());
        let of_store = news.clone();
        let store = Arc::new(Store::new(Lookup { selector, ..Lookup::of_all(Kind::POD) }).reducing(move |pod| {
            if !is_waiting(&pod) {
                return what_holds_a_slot(&pod);
            }
            of_store.notify_one();
            pod
        }));
        Self { task: tokio::spawn(follow(api, store.clone())).abort_handle(), store, news }
    }

    /// `None` unless the watch is open: with older news, a slot could be given twice.
    pub fn current(&self) -> Option<Vec<CachedObject>> {
        self.store.read(|pods| pods.list("")).filter(|_| *self.store.health.borrow() == Health::Synced)
    }

    pub fn error(&self) -> Option<String> {
        self.store.error()
    }
}

impl Drop for SplitPods {
    fn drop(&mut self) {
        self.task.abort();
    }
}

/// A few hundred bytes of text of its own, so that the pod's is freed.
fn what_holds_a_slot(pod: &Json) -> Json {
    let mut kept = Json::empty_object();
    let paths: [&[&str]; 4] = [
        &["metadata", "annotations", DELETION_COST],
        &["metadata", "deletionTimestamp"],
        &["metadata", "labels", PART_LABEL],
        &["status", "phase"],
    ];
    for path in paths.into_iter().filter(|path| !pod.at(path).is_null()) {
        kept.set_at(path, pod.at(path).clone());
    }
    if let Some(owner) = controller_of(pod) {
        let reference = Json::object(["uid", "controller"].map(|key| (key, owner.field(key).clone())));
        kept.set_at(&["metadata", "ownerReferences"], vec![reference].into());
    }
    kept.set_at(&["metadata", "namespace"], pod.at(&["metadata", "namespace"]).clone());
    Json::parse(kept.to_string()).unwrap_or_default()
}

fn pods() -> Resource {
    Resource { kind: Kind { version: "v1".into(), ..Kind::POD }, plural: "pods".into(), is_namespaced: true }
}

/// The pods whose label is empty, without a watch. There are none if usher may not list pods.
pub async fn list_waiting_pods(api: &Api) -> Result<Vec<CachedObject>, ApiError> {
    let selector = Selector::from_labels(&[(PART_LABEL.into(), "".into())]);
    let (query, mut found, mut next) = (Query { selector, ..Query::all_in("") }, Vec::new(), Some(String::new()));
    while let Some(token) = next {
        let page = match pods().page(api, &query, &token).await {
            Err(failure) if failure.is(StatusCode::FORBIDDEN) => break,
            page => page?,
        };
        found.extend(page.objects.into_iter().map(|pod| CachedObject::new(pod.json)));
        next = page.next;
    }
    Ok(found)
}

pub enum Patched {
    Done,
    /// The pod has changed or gone since it was read.
    Outdated,
    Refused(String),
    /// It may have been done, or may be done at another try.
    Unknown(String),
}

/// Sends a merge patch that holds only if the pod is still as given.
pub async fn patch_pod(api: &Api, pod: &Json, mut patch: Json) -> Patched {
    patch.set_at(&["metadata", "resourceVersion"], pod.at(&["metadata", "resourceVersion"]).clone());
    let path = pods().path(pod.str_at(&["metadata", "namespace"]));
    match api.patch(&path, pod.str_at(&["metadata", "name"]), &patch).await {
        Ok(()) => Patched::Done,
        Err(ApiError::Refused { code: StatusCode::CONFLICT | StatusCode::NOT_FOUND, .. }) => Patched::Outdated,
        // The API server's words can quote the pod.
        Err(ApiError::Refused { code, .. }) => {
            let is_final =
                [StatusCode::BAD_REQUEST, StatusCode::FORBIDDEN, StatusCode::UNPROCESSABLE_ENTITY].contains(&code);
            (if is_final { Patched::Refused } else { Patched::Unknown })(format!("the API server answered {code}"))
        }
        Err(failure) => Patched::Unknown(failure.to_string()),
    }
}
