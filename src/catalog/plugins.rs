//! What the API server's own admission plugins add to a new object before it calls webhooks.

use serde_json::json;

use super::facts::Catalog;
use super::kind::Kind;
use super::quantity::Quantity;
use super::workloads::is_marked_as_mirror;
use crate::json::{Json, Pointer, Text};
use crate::scheduling::{Toleration, existence};

pub const SERVICE_ACCOUNT: Kind = Kind::fixed("", "ServiceAccount");
pub const ACCOUNT_NAME: &[&str] = &["spec", "serviceAccountName"];
pub const AUTOMOUNT: &[&str] = &["spec", "automountServiceAccountToken"];
pub const PULL_SECRETS: &[&str] = &["spec", "imagePullSecrets"];
pub const DEFAULT_ACCOUNT: &str = "default";
/// The annotations of a namespace by which PodTolerationRestriction and PodNodeSelector add to its pods.
pub const NAMESPACE_TOLERATIONS: &str = "scheduler.alpha.kubernetes.io/defaultTolerations";
pub const NAMESPACE_SELECTOR: &str = "scheduler.alpha.kubernetes.io/node-selector";
pub const MEMORY_PRESSURE: &str = "node.kubernetes.io/memory-pressure";

/// What the plugins fill in a pod from. Without these, a preview could lack a value that a rule asks for.
pub const READ_FOR_PODS: [Kind; 4] = [LIMIT_RANGE, PRIORITY_CLASS, Kind::RUNTIME_CLASS, SERVICE_ACCOUNT];

const PRIORITY_CLASS: Kind = Kind::fixed("scheduling.k8s.io", "PriorityClass");
const LIMIT_RANGE: Kind = Kind::fixed("", "LimitRange");
const CLAIM: Kind = Kind::fixed("", "PersistentVolumeClaim");
const LIMIT_RANGER: &[&str] = &["metadata", "annotations", "kubernetes.io/limit-ranger"];
pub const TOLERATIONS: &[&str] = &["spec", "tolerations"];
const VOLUMES: &[&str] = &["spec", "volumes"];
const TOKEN_PREFIX: &str = "kube-api-access-";
const TOKEN_PATH: &str = "/var/run/secrets/kubernetes.io/serviceaccount";
const SYSTEM_PRIORITIES: [(&str, i64); 2] =
    [("system-cluster-critical", 2_000_000_000), ("system-node-critical", 2_000_001_000)];

/// A field that gets the name of the cluster's default class, if it has none.
pub struct DefaultClass {
    pub kind: Kind,
    pub field: &'static [&'static str],
    pub class: Kind,
    /// Where a class says `true` if it is a default.
    marks: &'static [&'static [&'static str]],
    /// The annotation that does the field's job in old manifests.
    annotation: &'static str,
}

pub static DEFAULT_CLASSES: [DefaultClass; 3] = [
    DefaultClass {
        kind: Kind::POD,
        field: &["spec", "priorityClassName"],
        class: PRIORITY_CLASS,
        marks: &[&["globalDefault"]],
        annotation: "",
    },
    DefaultClass {
        kind: CLAIM,
        field: &["spec", "storageClassName"],
        class: Kind::STORAGE_CLASS,
        marks: &[
            &["metadata", "annotations", "storageclass.kubernetes.io/is-default-class"],
            &["metadata", "annotations", "storageclass.beta.kubernetes.io/is-default-class"],
        ],
        annotation: "volume.beta.kubernetes.io/storage-class",
    },
    DefaultClass {
        kind: Kind::fixed("networking.k8s.io", "Ingress"),
        field: &["spec", "ingressClassName"],
        class: Kind::fixed("networking.k8s.io", "IngressClass"),
        marks: &[&["metadata", "annotations", "ingressclass.kubernetes.io/is-default-class"]],
        annotation: "kubernetes.io/ingress.class",
    },
];

impl DefaultClass {
    pub fn is_default(&self, class: &Json) -> bool {
        self.marks
            .iter()
            .map(|keys| class.at(keys))
            .any(|mark| mark.as_bool() == Some(true) || mark.as_str() == Some("true"))
    }
}

/// The objects of a kind in a namespace, sorted by name, as far as they are known.
pub type ListObjects<'a> = &'a dyn Fn(&Kind, &str) -> Vec<Json>;

/// Takes an object that has its defaults. Running it twice changes nothing more.
pub fn admit(kind: &Kind, object: &mut Json, catalog: Catalog<'_>, list: ListObjects<'_>) {
    for rule in DEFAULT_CLASSES.iter().filter(|rule| rule.kind.matches(kind)) {
        if object.at(rule.field).is_null() && object.at(&["metadata", "annotations", rule.annotation]).is_null() {
            // Of several, the lowest priority counts, or the newest class.
            let rank = |class: &Json| {
                (
                    class.field("value").as_i64(),
                    std::cmp::Reverse(class.str_at(&["metadata", "creationTimestamp"]).to_owned()),
                )
            };
            if let Some(class) =
                list(&rule.class, "").into_iter().filter(|class| rule.is_default(class)).min_by_key(rank)
            {
                object.set_at(rule.field, class.at(&["metadata", "name"]).clone());
            }
        }
    }
    match (kind.group.as_str(), kind.name.as_str()) {
        ("", "Pod") => admit_pod(object, catalog, list),
        ("", "PersistentVolumeClaim") => {
            add_once(object, &["metadata", "finalizers"], "kubernetes.io/pvc-protection".into())
        }
        ("", "PersistentVolume") => add_once(object, &["metadata", "finalizers"], "kubernetes.io/pv-protection".into()),
        ("storage.k8s.io", "VolumeAttributesClass") => {
            add_once(object, &["metadata", "finalizers"], "kubernetes.io/vac-protection".into())
        }
        ("", "Node") => add_once(
            object,
            &["spec", "taints"],
            json!({"key": "node.kubernetes.io/not-ready", "effect": "NoSchedule"}).into(),
        ),
        _ => {}
    }
}

/// Null if there is no such object.
fn find(kind: &Kind, namespace: &str, name: &str, catalog: Catalog<'_>, list: ListObjects<'_>) -> Json {
    let all = if name.is_empty() { Vec::new() } else { list(kind, namespace) };
    let found = all.into_iter().find(|each| each.str_at(&["metadata", "name"]) == name);
    found.map(|found| catalog.facts(kind).schema().as_stored(&found)).unwrap_or_default()
}

fn admit_pod(pod: &mut Json, catalog: Catalog<'_>, list: ListObjects<'_>) {
    let namespace = pod.str_at(&["metadata", "namespace"]).to_owned();
    let find = |kind: &Kind, namespace: &str, name: &str| find(kind, namespace, name, catalog, list);
    for range in list(&LIMIT_RANGE, &namespace) {
        apply_limit_range(pod, &catalog.facts(&LIMIT_RANGE).schema().as_stored(&range));
    }
    if !is_marked_as_mirror(pod) {
        let name = pod.at(ACCOUNT_NAME).as_text().cloned().unwrap_or(Text::from_static(DEFAULT_ACCOUNT));
        apply_account(pod, &name, &find(&SERVICE_ACCOUNT, &namespace, &name));
    }
    let [priority, ..] = &DEFAULT_CLASSES;
    let class_name = pod.str_at(priority.field);
    let class = find(&priority.class, "", class_name);
    let known =
        SYSTEM_PRIORITIES.into_iter().chain([("", 0)]).find(|(name, _)| *name == class_name).map(|(_, value)| value);
    if let Some(value) = known.or(class.field("value").as_i64()) {
        let preemption = class.get("preemptionPolicy").cloned().unwrap_or("PreemptLowerPriority".into());
        for (key, value) in [("priority", value.into()), ("preemptionPolicy", preemption)] {
            set_if_missing(pod, &["spec", key], &value);
        }
    }
    add_placement(pod, catalog, list);
}

/// The part of [`admit`] that bears on a pod's nodes.
pub fn add_placement(pod: &mut Json, catalog: Catalog<'_>, list: ListObjects<'_>) {
    add_default_tolerations(pod);
    let runtime = find(&Kind::RUNTIME_CLASS, "", pod.str_at(&["spec", "runtimeClassName"]), catalog, list);
    set_if_missing(pod, &["spec", "overhead"], runtime.at(&["overhead", "podFixed"]));
    for (key, value) in runtime.at(&["scheduling", "nodeSelector"]).fields() {
        set_if_missing(pod, &["spec", "nodeSelector", key], value);
    }
    for toleration in runtime.at(&["scheduling", "tolerations"]).items() {
        if !pod
            .at(TOLERATIONS)
            .items()
            .iter()
            .any(|own| Toleration::from_json(own).permits(&Toleration::from_json(toleration)))
        {
            add_once(pod, TOLERATIONS, toleration.clone());
        }
    }
}

/// This plugin alone also acts on an update. Its test looks at key and effect only.
pub fn add_default_tolerations(pod: &mut Json) {
    for default in Toleration::defaults() {
        let key = Toleration::from_json(default).key;
        let mut present = pod.at(TOLERATIONS).items().iter().map(Toleration::from_json);
        if !present.any(|own| ["", key].contains(&own.key) && ["", "NoExecute"].contains(&own.effect)) {
            add_once(pod, TOLERATIONS, default.clone());
        }
    }
}

/// Each with the words by which the LimitRanger plugin names it.
fn containers(pod: &Json) -> Vec<(Pointer, &'static str)> {
    let lists = [("containers", "container"), ("initContainers", "init container")].into_iter();
    let entries = |(list, what)| {
        (0..pod.at(&["spec", list]).items().len())
            .map(move |index| (Pointer::fixed(&["spec", list]).index(index), what))
    };
    lists.flat_map(entries).collect()
}

fn apply_limit_range(pod: &mut Json, range: &Json) {
    let items = range.at(&["spec", "limits"]).items().iter().rev().filter(|item| item.str_at(&["type"]) == "Container");
    let mut notes = Vec::new();
    for (field, what) in containers(pod) {
        let Some(container) = field.slot(pod) else { continue };
        for (source, map, word) in [("defaultRequest", "requests", "request"), ("default", "limits", "limit")] {
            let defaults = items.clone().flat_map(|item| item.field(source).fields());
            let set = defaults.filter(|(name, amount)| set_if_missing(container, &["resources", map, name], amount));
            let mut names: Vec<&str> = set.map(|(name, _)| &**name).collect();
            names.sort_unstable();
            notes.extend(
                (!names.is_empty())
                    .then(|| format!("{} {word} for {what} {}", names.join(", "), container.str_at(&["name"]))),
            );
        }
    }
    if !notes.is_empty() {
        pod.set_at(LIMIT_RANGER, format!("LimitRanger plugin set: {}", notes.join("; ")).into());
    }
}

/// The amounts that a LimitRange can have given the containers in or around this field, each with its container.
pub fn amounts_under_a_limit_range(pod: &Json, field: &Pointer) -> Vec<(Pointer, Pointer)> {
    let mut containers = if pod.at(LIMIT_RANGER).is_null() { Vec::new() } else { containers(pod) };
    containers.retain(|(container, _)| container.contains(field) || field.contains(container));
    let maps = containers
        .iter()
        .flat_map(|(container, _)| ["limits", "requests"].map(|map| (container, container.then(&["resources", map]))));
    maps.flat_map(|(container, map)| {
        map.read(pod).fields().iter().map(move |(name, _)| (container.clone(), map.key(name.clone())))
    })
    .collect()
}

fn apply_account(pod: &mut Json, name: &Text, account: &Json) {
    pod.set_at(ACCOUNT_NAME, name.clone().into());
    pod.set_at(&["spec", "serviceAccount"], name.clone().into());
    set_if_missing(pod, PULL_SECRETS, account.field("imagePullSecrets"));
    if pod.at(AUTOMOUNT).as_bool().or(account.field("automountServiceAccountToken").as_bool()) == Some(false) {
        return;
    }
    let name = format!("{TOKEN_PREFIX}00000");
    if !mount_token(pod) && mount(pod, &name) {
        add_once(pod, VOLUMES, json!({"name": name, "projected": token_projection()}).into());
    }
}

/// If the pod has the token's volume, mounts it in the containers that lack it, and says so.
pub fn mount_token(pod: &mut Json) -> bool {
    let name = token_volume(pod).map(|volume| volume.read(pod).str_at(&["name"]).to_owned());
    name.map(|name| mount(pod, &name)).is_some()
}

/// Says whether some container lacked a token.
fn mount(pod: &mut Json, name: &str) -> bool {
    let mut is_needed = false;
    for (field, _) in containers(pod) {
        let is_token = |mount: &Json| mount.str_at(&["mountPath"]) == TOKEN_PATH;
        if let Some(container) =
            field.slot(pod).filter(|container| !container.field("volumeMounts").items().iter().any(is_token))
        {
            add_once(
                container,
                &["volumeMounts"],
                json!({"name": name, "readOnly": true, "mountPath": TOKEN_PATH}).into(),
            );
            is_needed = true;
        }
    }
    is_needed
}

fn token_projection() -> serde_json::Value {
    let namespace = json!({"path": "namespace", "fieldRef": {"apiVersion": "v1", "fieldPath": "metadata.namespace"}});
    let sources = json!([
        {"serviceAccountToken": {"expirationSeconds": 3607, "path": "token"}},
        {"configMap": {"name": "kube-root-ca.crt", "items": [{"key": "ca.crt", "path": "ca.crt"}]}},
        {"downwardAPI": {"items": [namespace]}},
    ]);
    json!({"sources": sources, "defaultMode": 420})
}

/// The volume with the token of the pod's account.
pub fn token_volume(pod: &Json) -> Option<Pointer> {
    let is_token =
        |volume: &Json| volume.str_at(&["name"]).starts_with(TOKEN_PREFIX) && volume.get("projected").is_some();
    let position = pod.at(VOLUMES).items().iter().position(is_token);
    position.map(|index| Pointer::fixed(VOLUMES).index(index))
}

/// Whether a list of volumes or mounts has nothing but the token, as the plugin writes it. Anyone can copy its name.
pub fn holds_only_the_token(pod: &Json, list: &Pointer) -> bool {
    let is_plain = |source: &Json| {
        source.get("serviceAccountToken").is_some_and(|token| token.get("audience").is_none())
            || source.str_at(&["configMap", "name"]).ends_with("-ca.crt")
            || source.get("downwardAPI").is_some()
    };
    let volume = token_volume(pod).map(|volume| volume.read(pod));
    volume.filter(|volume| volume.at(&["projected", "sources"]).items().iter().all(is_plain)).is_some_and(|volume| {
        let is_mount =
            |entry: &Json| entry.get("name") == volume.get("name") && entry.str_at(&["mountPath"]) == TOKEN_PATH;
        matches!(list.read(pod).items(), [only] if only == volume || is_mount(only))
    })
}

/// Takes out the token's volume and its mounts, unless somebody has mounted it elsewhere too.
pub fn remove_token(pod: &mut Json) {
    let Some(name) = token_volume(pod).map(|volume| volume.read(pod).field("name").clone()) else { return };
    let mut lists = Vec::from_iter(containers(pod).iter().map(|(container, _)| container.then(&["volumeMounts"])));
    let mut mounts = lists.iter().flat_map(|list| list.read(pod).items()).filter(|mount| *mount.field("name") == name);
    if mounts.all(|mount| mount.str_at(&["mountPath"]) == TOKEN_PATH) {
        lists.push(Pointer::fixed(VOLUMES));
        for list in lists {
            let others: Json =
                list.read(pod).items().iter().filter(|entry| *entry.field("name") != name).cloned().collect();
            list.put(pod, Some(others).filter(|others| !others.is_unset()));
        }
    }
}

/// The API server works these out from a pod's priority class, and refuses a pod in which they differ from it.
pub const FROM_THE_PRIORITY_CLASS: [&[&str]; 2] = [&["spec", "priority"], &["spec", "preemptionPolicy"]];

/// What ExtendedResourceToleration and PodTolerationRestriction add for the resources that the pod asks for.
pub fn tolerations_for_resources(pod: &Json) -> Vec<Json> {
    let holders = containers(pod).into_iter().map(|(container, _)| container.read(pod)).chain([pod.field("spec")]);
    let amounts = holders.flat_map(|holder| ["requests", "limits"].map(|key| holder.at(&["resources", key])));
    // Asking for none of a resource would be a way to tolerate any taint.
    let names = amounts.flat_map(Json::fields).filter(|(_, amount)| is_positive(amount)).map(|(name, _)| name.as_str());
    let keys = names.filter_map(|name| match name {
        "cpu" | "memory" => Some(MEMORY_PRESSURE),
        _ => (name.contains('/') && !name.contains("kubernetes.io/")).then_some(name),
    });
    keys.map(|key| existence(key, "NoSchedule")).collect()
}

fn is_positive(amount: &Json) -> bool {
    Quantity::from_json(amount).is_some_and(|amount| amount.nanos > 0)
}

/// Its `status.qosClass`, which the API server sets before validating webhooks run.
pub fn quality_of_service(pod: &Json) -> &'static str {
    let own = pod.at(&["spec", "resources"]);
    let of_containers =
        || containers(pod).iter().map(|(container, _)| container.read(pod).field("resources")).collect();
    let all: Vec<&Json> = if own.is_null() { of_containers() } else { vec![own] };
    let amounts = all.iter().flat_map(|resources| {
        ["cpu", "memory"].map(|name| ["requests", "limits"].map(|map| resources.at(&[map, name])))
    });
    let nanos = |amount| Quantity::from_json(amount).map(|amount| amount.nanos);
    match amounts.clone().flatten().any(is_positive) {
        false => "BestEffort",
        true if { amounts }.all(|[request, limit]| is_positive(limit) && nanos(request) == nanos(limit)) => {
            "Guaranteed"
        }
        true => "Burstable",
    }
}

/// Says whether it wrote.
fn set_if_missing(object: &mut Json, keys: &[&str], value: &Json) -> bool {
    object.at(keys).is_null() && !value.is_null() && object.set_at(keys, value.clone())
}

fn add_once(object: &mut Json, keys: &[&str], entry: Json) {
    let list = object.at(keys);
    if (list.is_array() || list.is_null()) && !list.items().contains(&entry) {
        object.set_at(keys, list.items().iter().cloned().chain([entry]).collect());
    }
}
