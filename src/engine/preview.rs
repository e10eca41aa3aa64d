//! The pod that a workload's controller would make.

use super::mutation::is_owned_by;
use crate::json::Json;
use crate::kind::Kind;
use crate::policy::places::template_of;
use crate::review::{Operation, Review, Synthetic};
use crate::scheduling::{Selector, Toleration};

pub const WORKLOADS: [Kind; 7] = [
    Kind::fixed("apps", "Deployment"),
    Kind::fixed("apps", "StatefulSet"),
    Kind::fixed("apps", "DaemonSet"),
    Kind::fixed("apps", "ReplicaSet"),
    Kind::fixed("batch", "Job"),
    Kind::fixed("batch", "CronJob"),
    Kind::fixed("", "ReplicationController"),
];

/// Stands where a controller would put a hash or a time.
const GENERATED: &str = "0000000000";

pub fn is_workload(kind: &Kind) -> bool {
    WORKLOADS.iter().any(|workload| workload.matches(kind))
}

/// The reviews of the workload's first pod and, where its pods differ, of its last.
pub fn pods_of(review: &Review) -> Vec<Review> {
    let spec = review.object.field("spec");
    let first = spec.at(&["ordinals", "start"]).as_i64().unwrap_or(0);
    let replicas =
        spec.field("replicas").as_i64().filter(|replicas| *replicas > 1 && review.kind.name == "StatefulSet");
    let last = replicas.map(|replicas| first.saturating_add(replicas - 1));
    [first].into_iter().chain(last).filter_map(|ordinal| pod_of(review, ordinal)).collect()
}

/// `None` if there is no pod, or if nobody would read about it: a controller makes the workload, or a real update
/// leaves its pods as they are.
fn pod_of(review: &Review, ordinal: i64) -> Option<Review> {
    let (kind, workload) = (&review.kind, &review.object);
    let keys = template_of(kind).filter(|_| is_workload(kind) && review.subresource.is_empty())?;
    let template = workload.at(keys);
    let is_news = review.operation == Operation::Create
        || review.dry_run
        || template != review.old_object.at(keys)
        || (kind.name == "StatefulSet" && workload.field("spec") != review.old_object.field("spec"));
    if !template.field("spec").is_object()
        || !is_news
        || is_owned_by(workload, "apps", "Deployment")
        || is_owned_by(workload, "batch", "CronJob")
    {
        return None;
    }
    let name = review.name().trim_end_matches('-');
    let (api_version, owner_kind, owner) = match kind.name.as_str() {
        "Deployment" => ("apps/v1", "ReplicaSet", format!("{name}-{GENERATED}")),
        "CronJob" => ("batch/v1", "Job", format!("{name}-{GENERATED}")),
        other => (workload.str_at(&["apiVersion"]), other, name.to_owned()),
    };
    let reference = [
        ("apiVersion", api_version.into()),
        ("kind", owner_kind.into()),
        ("name", owner.as_str().into()),
        ("controller", true.into()),
    ];
    let own_metadata = ["labels", "annotations", "finalizers"]
        .into_iter()
        .filter_map(|key| Some((key, template.field("metadata").get(key)?.clone())));
    let metadata =
        [("generateName", format!("{owner}-").into()), ("ownerReferences", vec![Json::object(reference)].into())];
    let mut pod = Json::object([
        ("apiVersion", "v1".into()),
        ("kind", "Pod".into()),
        ("metadata", Json::object(metadata.into_iter().chain(own_metadata))),
        ("spec", template.field("spec").clone()),
    ]);
    match owner_kind {
        "StatefulSet" => add_identity(&mut pod, workload, name, ordinal),
        "DaemonSet" => add_daemon_tolerations(&mut pod),
        "Job" => ["job-name", "batch.kubernetes.io/job-name"].iter().for_each(|key| label(&mut pod, key, &owner)),
        _ if kind.name == "Deployment" => label(&mut pod, "pod-template-hash", GENERATED),
        _ => {}
    }
    let request = Synthetic { namespace: review.namespace.clone(), ..Synthetic::by_creator_of(&pod) };
    let written = workload.at(keys.split_last()?.1).field("selector");
    Some(Review { owner_selector: Some(owner_selector(kind, written, &pod)), ..request.review(&pod).ok()? })
}

/// The workload's own selector, and what the API server or the controller adds to it.
fn owner_selector(kind: &Kind, written: &Json, pod: &Json) -> Selector {
    let labels = pod.at(&["metadata", "labels"]);
    let mut selector = Selector::from_json(written).unwrap_or_default();
    let implied = labels.fields().iter().filter(|(key, _)| match kind.name.as_str() {
        "ReplicationController" => written.is_unset(),
        _ => key == "pod-template-hash",
    });
    selector.0.extend(Selector::from_json(&Json::object(implied.cloned())).unwrap_or_default().0);
    selector
}

fn label(pod: &mut Json, key: &str, value: &str) {
    pod.set_at(&["metadata", "labels", key], value.into());
}

fn append(pod: &mut Json, list: &str, entry: Json) {
    if let Some(entries) = pod.field_mut("spec").and_then(|spec| spec.field_mut(list)).and_then(Json::items_mut) {
        entries.push(entry);
    }
}

fn add_identity(pod: &mut Json, stateful_set: &Json, name: &str, ordinal: i64) {
    let pod_name = format!("{name}-{ordinal}");
    pod.set_at(&["metadata", "name"], pod_name.as_str().into());
    label(pod, "apps.kubernetes.io/pod-index", &ordinal.to_string());
    label(pod, "statefulset.kubernetes.io/pod-name", &pod_name);
    for template in stateful_set.at(&["spec", "volumeClaimTemplates"]).items() {
        let volume = template.str_at(&["metadata", "name"]);
        let claim = Json::object([("claimName", format!("{volume}-{pod_name}").into())]);
        append(pod, "volumes", Json::object([("name", volume.into()), ("persistentVolumeClaim", claim)]));
    }
}

fn add_daemon_tolerations(pod: &mut Json) {
    for toleration in Toleration::of_daemon_sets(pod.at(&["spec", "hostNetwork"]).as_bool() == Some(true)) {
        if !pod
            .at(&["spec", "tolerations"])
            .items()
            .iter()
            .any(|own| Toleration::from_json(own).is_same(&Toleration::from_json(&toleration)))
        {
            append(pod, "tolerations", toleration);
        }
    }
}
