//! What Kubernetes' controllers do: which pods they make of a workload, as whom, and how they find them again.

use super::kind::Kind;
use crate::json::{Json, Pointer, Text};
use crate::scheduling::{Selector, Toleration};

pub const WORKLOADS: [Kind; 7] = [
    Kind::fixed("apps", "Deployment"),
    Kind::fixed("apps", "StatefulSet"),
    Kind::fixed("apps", "DaemonSet"),
    Kind::fixed("apps", "ReplicaSet"),
    Kind::JOB,
    Kind::fixed("batch", "CronJob"),
    Kind::fixed("", "ReplicationController"),
];

/// Stands where a controller would put a hash or a time.
const GENERATED: &str = "0000000000";

/// The built-in kinds that find their pods by a selector.
pub const POD_OWNERS: [Kind; 5] = [
    Kind::fixed("apps", "DaemonSet"),
    Kind::fixed("apps", "ReplicaSet"),
    Kind::fixed("apps", "StatefulSet"),
    Kind::JOB,
    Kind::fixed("", "ReplicationController"),
];

/// Besides the selector's labels, controllers tell their pods apart by these. A DaemonSet replaces a pod that has lost
/// its revision's hash.
pub const CONTROLLERS_LABELS: [&str; 7] = [
    "apps.kubernetes.io/pod-index",
    "batch.kubernetes.io/job-completion-index",
    "batch.kubernetes.io/job-name",
    "controller-revision-hash",
    "controller.kubernetes.io/hash",
    "pod-template-generation",
    "statefulset.kubernetes.io/pod-name",
];

/// The labels by which a StatefulSet and an indexed Job number their pods. A Job's is also an annotation.
const INDEX_LABELS: [&str; 2] = ["apps.kubernetes.io/pod-index", "batch.kubernetes.io/job-completion-index"];
/// The hash of a Deployment's template, on the pods of one revision.
pub const TEMPLATE_HASH: &str = "pod-template-hash";
/// What a StatefulSet's controller, or a chart, changes with each release.
pub const REVISION_LABELS: [&str; 5] =
    ["app.kubernetes.io/version", "chart", "controller-revision-hash", "helm.sh/chart", "version"];
pub const PER_POD_LABELS: [&str; 3] = [INDEX_LABELS[0], INDEX_LABELS[1], "statefulset.kubernetes.io/pod-name"];
/// The API server copies these from a pod's node.
pub const NODES_LABELS_PREFIX: &str = "topology.kubernetes.io/";
pub const MIRROR_ANNOTATION: &str = "kubernetes.io/config.mirror";
pub const NODE_USER_PREFIX: &str = "system:node:";
/// The users as whom the DaemonSet controller may act.
pub const DAEMON_SET_CONTROLLERS: [&str; 2] =
    ["system:serviceaccount:kube-system:daemon-set-controller", CONTROLLER_MANAGER];
/// A ReplicaSet that shrinks deletes the pod with the lowest first, among those that are equally ready.
pub const DELETION_COST: &str = "controller.kubernetes.io/pod-deletion-cost";

/// The kinds that an owner finds by their own labels.
pub const SELECTED: [Kind; 2] = [Kind::POD, Kind::fixed("apps", "ControllerRevision")];

/// The workloads that make their pods through another: each with that one.
pub const INDIRECT_OWNERS: [(Kind, Kind); 2] = [
    (Kind::fixed("apps", "Deployment"), Kind::fixed("apps", "ReplicaSet")),
    (Kind::fixed("batch", "CronJob"), Kind::JOB),
];

const CONTROLLER_MANAGER: &str = "system:kube-controller-manager";
const CONTROLLER_ACCOUNT: &str = "system:serviceaccount:kube-system:";

pub fn is_workload(kind: &Kind) -> bool {
    WORKLOADS.iter().any(|workload| workload.matches(kind))
}

/// Whether the workload's pods differ from each other, so that its template cannot stand for them.
pub fn has_distinct_pods(kind: &Kind) -> bool {
    kind.is("apps", "StatefulSet")
}

/// The fields by which the update only winds the object down. Custom workloads copy the built-in ones' names.
pub fn wound_down_fields(stored: &Json, update: &Json) -> Vec<Pointer> {
    let is_wound_down = |key: &&str| match [stored, update].map(|object| object.field("spec").field(key)) {
        [before, after] if ["paused", "suspend"].contains(key) => after.as_bool() == Some(true) && before != after,
        [before, after] => before.as_i64().is_some_and(|before| after.as_i64().unwrap_or(0) < before),
    };
    let keys = ["parallelism", "paused", "replicas", "suspend"].into_iter();
    keys.filter(is_wound_down).map(|key| Pointer::fixed(&["spec", key])).collect()
}

/// The reference to the owner that manages the object.
pub fn controller_of(object: &Json) -> Option<&Json> {
    let owners = object.at(&["metadata", "ownerReferences"]).items();
    owners.iter().find(|owner| owner.field("controller").as_bool() == Some(true))
}

pub fn has_finished(pod: &Json) -> bool {
    matches!(pod.str_at(&["status", "phase"]), "Succeeded" | "Failed")
}

pub fn names_its_node(pod: &Json) -> bool {
    !pod.str_at(&["spec", "nodeName"]).is_empty()
}

pub fn index_of(pod: &Json) -> Option<usize> {
    let maps = ["labels", "annotations"].map(|map| pod.at(&["metadata", map]));
    maps.iter().flat_map(|map| INDEX_LABELS.map(|key| map.str_at(&[key]))).find_map(|index| index.parse().ok())
}

/// The labels that a pod shares with those among which it is to be spread: its revision for a Deployment, and else all
/// that are not its own alone. A StatefulSet's volumes hold its pods to their zones, so its revisions count together.
pub fn labels_shared_with_peers(pod: &Json) -> Vec<(Text, Json)> {
    let (labels, name) = (pod.at(&["metadata", "labels"]), pod.str_at(&["metadata", "name"]));
    let owner = controller_of(pod).map(Kind::from_object).filter(Kind::is_built_in).map(|kind| kind.name);
    let is_own = |(key, value): &(Text, Json)| {
        PER_POD_LABELS.contains(&key.as_str())
            || key.starts_with(NODES_LABELS_PREFIX)
            || (!name.is_empty() && value.as_str() == Some(name))
    };
    let mut shared: Vec<_> = labels.fields().iter().filter(|label| !is_own(label)).cloned().collect();
    let is_of_a_revision = |key: &Text| REVISION_LABELS.contains(&key.as_str());
    match owner.as_deref() {
        Some("ReplicaSet") if labels.get(TEMPLATE_HASH).is_some() => shared.retain(|(key, _)| key == TEMPLATE_HASH),
        Some("StatefulSet") if !shared.iter().all(|(key, _)| is_of_a_revision(key)) => {
            shared.retain(|(key, _)| !is_of_a_revision(key));
        }
        _ => {}
    }
    shared.sort_by(|left, right| left.0.cmp(&right.0));
    shared
}

/// How many pods the workload runs at once. `None` for a DaemonSet.
pub fn replicas_of(kind: &Kind, workload: &Json) -> Option<usize> {
    let spec = workload.field("spec");
    let count = |spec: &Json, field: &str| spec.field(field).as_i64();
    let of_job =
        |spec: &Json| count(spec, "parallelism").unwrap_or(1).min(count(spec, "completions").unwrap_or(i64::MAX));
    let count = match kind.name.as_str() {
        "DaemonSet" => return None,
        "Job" => of_job(spec),
        "CronJob" => of_job(spec.at(&["jobTemplate", "spec"])),
        _ => count(spec, "replicas").unwrap_or(1),
    };
    count.try_into().ok()
}

/// The index of the workload's first pod.
pub fn first_index_of(workload: &Json) -> usize {
    workload.at(&["spec", "ordinals", "start"]).as_i64().and_then(|start| start.try_into().ok()).unwrap_or(0)
}

pub fn is_marked_as_mirror(object: &Json) -> bool {
    object.at(&["metadata", "annotations"]).get(MIRROR_ANNOTATION).is_some()
}

fn is_owned_by(object: &Json, owner: &Kind) -> bool {
    object
        .at(&["metadata", "ownerReferences"])
        .items()
        .iter()
        .any(|reference| Kind::from_object(reference).matches(owner))
}

pub fn is_owned_by_a_daemon_set(pod: &Json) -> bool {
    is_owned_by(pod, &Kind::fixed("apps", "DaemonSet"))
}

/// Whether the DaemonSet controller makes this pod. Anyone can write an owner reference, so the user counts.
pub fn is_from_the_daemon_set_controller(pod: &Json, user: &str) -> bool {
    DAEMON_SET_CONTROLLERS.contains(&user) && is_owned_by_a_daemon_set(pod)
}

/// Whether it is a Deployment's ReplicaSet. One that differs from its template makes the Deployment create another.
pub fn is_revision_of_a_deployment(kind: &Kind, object: &Json) -> bool {
    kind.is("apps", "ReplicaSet") && is_owned_by(object, &Kind::fixed("apps", "Deployment"))
}

/// Whether another workload's controller writes this one. Anyone can write an owner reference, so the user counts.
pub fn is_from_its_owners_controller(kind: &Kind, workload: &Json, user: &str) -> bool {
    INDIRECT_OWNERS.iter().any(|(owner, made)| made.matches(kind) && is_owned_by(workload, owner))
        && (user == CONTROLLER_MANAGER || (!user.is_empty() && user == creator_of(workload)))
}

/// The user who has probably created a stored object. Empty unless that is a controller or a node.
pub fn creator_of(object: &Json) -> String {
    match controller_of(object).map(|owner| owner.str_at(&["kind"])) {
        _ if is_marked_as_mirror(object) => format!("{NODE_USER_PREFIX}{}", object.str_at(&["spec", "nodeName"])),
        Some("DaemonSet") => format!("{CONTROLLER_ACCOUNT}daemon-set-controller"),
        Some("ReplicationController") => format!("{CONTROLLER_ACCOUNT}replication-controller"),
        Some(kind) if WORKLOADS.iter().any(|workload| workload.name == kind) => {
            format!("{CONTROLLER_ACCOUNT}{}-controller", kind.to_lowercase())
        }
        _ => String::new(),
    }
}

/// The workload's first pod and, where its pods differ, its last. Each comes with the selector of its controller.
pub fn pods_of(kind: &Kind, workload: &Json, name: &str, template: &Pointer) -> Vec<(Json, Selector)> {
    let spec = workload.field("spec");
    let first = spec.at(&["ordinals", "start"]).as_i64().unwrap_or(0);
    let replicas = spec.field("replicas").as_i64().filter(|replicas| *replicas > 1 && has_distinct_pods(kind));
    let last = replicas.map(|replicas| first.saturating_add(replicas - 1));
    let written = template.split_last().map_or(Json::null(), |(spec, _)| spec.read(workload).field("selector"));
    let pods =
        [first].into_iter().chain(last).map(|ordinal| pod_of(kind, workload, name, template.read(workload), ordinal));
    pods.map(|pod| (pod.clone(), owner_selector(kind, written, &pod))).collect()
}

fn pod_of(kind: &Kind, workload: &Json, name: &str, template: &Json, ordinal: i64) -> Json {
    let name = name.trim_end_matches('-');
    let (owner_kind, owner) = match INDIRECT_OWNERS.into_iter().find(|(indirect, _)| indirect.matches(kind)) {
        Some((_, direct)) => (direct.name, format!("{name}-{GENERATED}")),
        None => (kind.name.clone(), name.to_owned()),
    };
    let reference = [
        ("apiVersion", kind.api_version().into()),
        ("kind", owner_kind.clone().into()),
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
    match &*owner_kind {
        "StatefulSet" => add_identity(&mut pod, workload, name, ordinal),
        "DaemonSet" => add_daemon_tolerations(&mut pod),
        "Job" => ["job-name", "batch.kubernetes.io/job-name"].iter().for_each(|key| label(&mut pod, key, &owner)),
        _ if kind.name == "Deployment" => label(&mut pod, TEMPLATE_HASH, GENERATED),
        _ => {}
    }
    pod
}

/// The workload's own selector, and what the API server or the controller adds to it.
fn owner_selector(kind: &Kind, written: &Json, pod: &Json) -> Selector {
    let labels = pod.at(&["metadata", "labels"]);
    let mut selector = Selector::from_json(written).unwrap_or_default();
    let implied = labels.fields().iter().filter(|(key, _)| match kind.name.as_str() {
        "ReplicationController" => written.is_unset(),
        _ => key == TEMPLATE_HASH,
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

/// The kind and name of the Deployment that has made this ReplicaSet, known by the hash on it or on one of its pods.
pub fn deployment_behind<'a>(kind: &str, name: &'a str, labelled: &Json) -> Option<(&'a str, &'a str)> {
    let hash = labelled.str_at(&["metadata", "labels", "pod-template-hash"]);
    name.strip_suffix(&format!("-{hash}")).filter(|_| kind == "ReplicaSet").map(|name| ("Deployment", name))
}
