//! Random mutating policies. All that they add has `usher` in it, so that the author's part can be told without receipts.

use serde_json::Value;

use super::MIRROR;
use crate::support::{Random, policy};

pub const WITH_PODS: [&str; 10] = [
    "Pod",
    "Job",
    "Deployment",
    "StatefulSet",
    "DaemonSet",
    "ReplicaSet",
    "CronJob",
    "ReplicationController",
    "PodTemplate",
    "Gadget",
];
pub const OTHERS: [&str; 5] = ["Service", "PersistentVolumeClaim", "PersistentVolume", "StorageClass", "Gizmo"];

/// The fields that steps set or overwrite with a value that cannot be marked, and the defaults that follow from those.
const UNMARKED: [&str; 13] = [
    "allowVolumeExpansion",
    "debug",
    "fs",
    "imagePullPolicy",
    "livenessProbe",
    "resources",
    "revisionHistoryLimit",
    "runAsUser",
    "sessionAffinity",
    "sessionAffinityConfig",
    "strategy",
    "tolerationSeconds",
    "zone",
];

/// `N` stands for a number that an edit of the policy changes.
const FOR_PODS: [&str; 18] = [
    "tolerations: [{key: usher-N, operator: Exists}]",
    "tolerations: [{key: usher-t, effect: NoExecute, tolerationSeconds: 1N}, {key: usher-t, value: vN, effect: NoSchedule}]",
    "nodeSelector: {usher-pool: vN}",
    "nodeSelector: {zone: usher-N}, onConflict: overwrite",
    "nodeAffinity: {required: [{key: usher-pool, operator: In, values: [vN]}]}",
    "nodeAffinity: {preferred: [{weight: N, preference: {matchExpressions: [{key: usher-N, operator: Exists}]}}]}",
    "pinTo: [usher-0, usher-N]",
    "labels: {usher-pod: vN}, at: pod",
    "annotations: {usher-N: a}, at: pod",
    "forEach: containers, add: {path: env, value: {name: usher_N, value: a}}",
    "forEach: containers, add: {path: args, value: --usher-N}",
    "forEach: containers, remove: 'env[name=DEBUG]'",
    "forEach: containers, set: {path: imagePullPolicy, value: Never}, onConflict: overwriteDefault",
    "forEach: containers, set: {path: resources.limits.cpu, value: 0.N}",
    "forEach: containers, set: {path: livenessProbe, value: {httpGet: {port: 8N}}}",
    "at: pod, add: {path: containers, value: {name: usher-side, image: 'usher-mirror/side:N'}}",
    "at: pod, set: {path: securityContext.runAsUser, value: 10N}",
    "at: pod, add: {path: volumes, value: {name: usher-N, emptyDir: {}}}",
];

fn steps_for(kind: &str) -> Vec<&'static str> {
    let own: &[&str] = match kind {
        "Pod" => &[
            "add: {path: spec.schedulingGates, value: {name: usher-gate}}, when: input.object.spec.schedulingGates",
            "tolerations: [{key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute, tolerationSeconds: 3N}]",
        ],
        "Deployment" => &[
            "set: {path: spec.revisionHistoryLimit, value: N}, onConflict: overwriteDefault",
            "set: {path: spec.strategy, value: {type: Recreate}}, onConflict: overwriteDefault",
            "set: {path: spec.selector.matchLabels.usher-s, value: a}}, {labels: {usher-s: a}, at: pod",
        ],
        "Service" => &[
            "set: {path: spec.loadBalancerClass, value: example.com/usher-N}, when: 'input.object.spec.type == \"LoadBalancer\"'",
            "set: {path: spec.sessionAffinity, value: ClientIP}, onConflict: overwriteDefault",
            "add: {path: spec.ports, value: {name: usher-N, port: 900N}}",
            "set: {path: spec.selector.usher, value: vN}",
        ],
        "PersistentVolumeClaim" => &[
            "set: {path: spec.storageClassName, value: usher-N}",
            "set: {path: spec.volumeAttributesClassName, value: usher-N}",
            "set: {path: spec.resources.requests.storage, value: 1NGi}, onConflict: overwrite",
        ],
        "PersistentVolume" => &[
            "set: {path: spec.csi.volumeAttributes.usher, value: vN}",
            "add: {path: spec.mountOptions, value: usher-N}",
            "set: {path: spec.storageClassName, value: usher-N}",
        ],
        "StorageClass" => &[
            "storageParameters: {usher-vg: vN}",
            "storageParameters: {fs: usher-N}, onConflict: overwrite",
            "remove: parameters.debug",
            "set: {path: allowVolumeExpansion, value: true}",
            "add: {path: mountOptions, value: usher-N}",
        ],
        "Gadget" | "Gizmo" => &[
            "set: {path: spec.fixed.usher, value: vN}",
            "set: {path: spec.loose.usher-N, value: a}",
            "set: {path: spec.fixed.zone, value: usher-N}, onConflict: overwrite",
            "add: {path: spec.list, value: usher-N}",
        ],
        _ => &[],
    };
    let mirror = MIRROR.strip_prefix('{').unwrap().strip_suffix('}').unwrap();
    let for_pods = FOR_PODS.into_iter().chain([mirror]).filter(|_| WITH_PODS.contains(&kind));
    for_pods.chain(own.iter().copied()).chain(["labels: {usher-label: vN}", "annotations: {usher-N: a}"]).collect()
}

pub struct RandomPolicy {
    pub name: String,
    pub kind: &'static str,
    steps: Vec<&'static str>,
    number: usize,
    pub is_enforced: bool,
    pub is_for_creation: bool,
    pub is_for_one_tier: bool,
}

impl RandomPolicy {
    pub fn new(kind: &'static str, serial: usize, random: &mut Random) -> Self {
        let is_for_creation = random.one_in(8);
        Self {
            name: format!("{}-{serial}", if is_for_creation { "once" } else { "always" }),
            kind,
            steps: (0..=random.up_to(3)).map(|_| random.pick(&steps_for(kind))).collect(),
            number: 1 + random.up_to(2),
            is_enforced: true,
            is_for_creation,
            is_for_one_tier: random.one_in(6),
        }
    }

    pub fn edit(&mut self, random: &mut Random) {
        match random.up_to(3) {
            0 => self.is_enforced = !self.is_enforced,
            1 => self.steps[0] = random.pick(&steps_for(self.kind)),
            _ => self.number = self.number % 3 + 1,
        }
    }

    pub fn text(&self) -> String {
        let number = regex::Regex::new(r"N\b|N(Gi)").unwrap();
        let steps =
            self.steps.iter().map(|step| format!("{{{}}}", number.replace_all(step, format!("{}$1", self.number))));
        let group = if ["Gadget", "Gizmo"].contains(&self.kind) { "example.com/" } else { "" };
        let operations = if self.is_for_creation { "operations: [CREATE], " } else { "" };
        let selector = if self.is_for_one_tier { "objectSelector: {matchLabels: {tier: a}}, " } else { "" };
        let mode = if self.is_enforced { "enforce" } else { "warn" };
        let matches = format!("{operations}{selector}kinds: [{group}{}], names: [with-*]", self.kind);
        policy(
            &self.name,
            &format!("match: {{{matches}}}, mode: {mode}, mutate: [{}]", Vec::from_iter(steps).join(", ")),
        )
    }
}

/// The value without all that these policies can have written, and without what is empty.
pub fn authors_part(value: &Value) -> Value {
    let is_marked = |value: &Value| value.as_str().is_some_and(|text| text.contains("usher"));
    let is_empty = |value: &Value| {
        value.is_null()
            || value.as_array().is_some_and(Vec::is_empty)
            || value.as_object().is_some_and(|map| map.is_empty())
    };
    match value {
        Value::String(text) => text.trim_start_matches("usher-mirror/").into(),
        Value::Array(entries) => {
            let is_own = |entry: &&Value| {
                ![
                    entry,
                    &entry["name"],
                    &entry["key"],
                    &entry["values"][0],
                    &entry["preference"]["matchExpressions"][0]["key"],
                ]
                .into_iter()
                .any(is_marked)
                    && entry["name"] != "DEBUG"
            };
            let mut own =
                Vec::from_iter(entries.iter().filter(is_own).map(authors_part).filter(|entry| !is_empty(entry)));
            // A pin repeats terms, and a pod keeps its tolerations in the stored order.
            own.sort_by_key(|entry| entry["key"].to_string());
            own.dedup();
            own.into()
        }
        Value::Object(fields) => {
            let own = fields.iter().filter(|(key, _)| !key.contains("usher") && !UNMARKED.contains(&key.as_str()));
            let own = own.map(|(key, field)| (key.clone(), authors_part(field)));
            Value::Object(own.filter(|(_, field)| !is_empty(field) && !is_marked(field)).collect())
        }
        _ => value.clone(),
    }
}
