//! Random valid manifests, which their author edits.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::random_policies::WITH_PODS;
use super::{merged, template_pointer, with_pods};
use crate::catalog::samples::valid;
use crate::support::{Random, crd_for, yaml};

/// A part of a manifest with its alternatives, each a merge patch: of the pod spec if the name starts with `pod`.
type Choice = (&'static str, &'static [&'static str]);

const FOR_ALL: [Choice; 2] = [
    ("tier", &["metadata: {labels: {tier: a}}", "metadata: {labels: {tier: a}}", "metadata: {labels: {tier: b}}", ""]),
    ("note", &["", "metadata: {annotations: {note: a}}"]),
];

const FOR_PODS: [Choice; 8] = [
    ("container image", &["image: 'app:1'", "image: 'app:2'"]),
    ("container args", &["", "args: [run]", "args: [run, --pretend]"]),
    (
        "container DEBUG",
        &["", "env: [{name: A}]", "env: [{name: DEBUG, value: a}]", "env: [{name: DEBUG, value: b}, {name: A}]"],
    ),
    ("pod tolerations", &["", "tolerations: [{key: a}]", "tolerations: [{key: a}, {key: b}]"]),
    ("pod selector", &["", "nodeSelector: {disk: a}", "nodeSelector: {disk: a, os: a}"]),
    ("pod zone", &["", "nodeSelector: {zone: a}", "nodeSelector: {zone: b}"]),
    ("pod terms", &["", "[A]", "[AB]", "[A, C]", "[AB, C]"]),
    ("pod gates", &["", "schedulingGates: [{name: a}]", "schedulingGates: [{name: a}, {name: b}]"]),
];

fn choices_of(kind: &str) -> Vec<Choice> {
    let own: &[Choice] = match kind {
        "Job" => &[
            ("suspend", &["", "spec: {suspend: true}", "spec: {suspend: true}"]),
            ("label", &["", "spec: {template: {metadata: {labels: {queue: a}}}}"]),
        ],
        "Deployment" | "StatefulSet" | "ReplicaSet" => &[("replicas", &["", "spec: {replicas: 2}"])],
        "Service" => &[
            ("fixed type", &["", "spec: {type: LoadBalancer, allocateLoadBalancerNodePorts: false}"]),
            ("ports", &["", "spec: {ports: [{name: web, port: 80}, {name: tls, port: 443}]}"]),
            ("selector", &["", "spec: {selector: {app: a}}", "spec: {selector: {app: b}}"]),
        ],
        "PersistentVolumeClaim" => &[
            ("fixed class", &["", "spec: {storageClassName: own}"]),
            ("size", &["", "spec: {resources: {requests: {storage: 2Gi}}}"]),
            ("modes", &["", "spec: {accessModes: [ReadWriteMany]}"]),
        ],
        "PersistentVolume" => &[
            ("attributes", &["", "spec: {csi: {volumeAttributes: {a: a}}}", "spec: {csi: {volumeAttributes: {a: b}}}"]),
            ("options", &["", "spec: {mountOptions: [ro]}"]),
        ],
        "StorageClass" => &[
            ("parameter", &["", "parameters: {a: a}", "parameters: {a: a, b: b}"]),
            ("fs", &["", "parameters: {fs: xfs}", "parameters: {fs: ext4}"]),
            ("debug", &["", "parameters: {debug: a}", "parameters: {debug: b}"]),
            ("options", &["", "mountOptions: [ro]"]),
        ],
        "Gadget" | "Gizmo" => &[
            ("rule", &["", "spec: {fixed: {b: b}}"]),
            ("zone", &["", "spec: {fixed: {zone: a}}", "spec: {fixed: {zone: b}}"]),
            ("loose", &["", "spec: {loose: {a: a}}", "spec: {loose: {a: b}}"]),
            ("list", &["", "spec: {list: [a]}", "spec: {list: [a, b]}"]),
        ],
        _ => &[],
    };
    FOR_ALL
        .into_iter()
        .chain(FOR_PODS.into_iter().filter(|_| WITH_PODS.contains(&kind)))
        .chain(own.iter().copied())
        .collect()
}

#[derive(Clone)]
pub struct Manifest {
    pub kind: &'static str,
    chosen: BTreeMap<&'static str, &'static str>,
}

impl Manifest {
    pub fn new(kind: &'static str, random: &mut Random) -> Self {
        Self {
            kind,
            chosen: choices_of(kind).into_iter().map(|(name, options)| (name, random.pick(options))).collect(),
        }
    }

    /// With up to two parts chosen anew.
    pub fn edited(&self, random: &mut Random) -> Self {
        let mut edited = self.clone();
        for _ in 0..random.pick(&[0, 1, 1, 2]) {
            let (name, options) = random.pick(&choices_of(self.kind));
            if !name.starts_with("fixed") {
                edited.chosen.insert(name, random.pick(options));
            }
        }
        edited
    }

    pub fn choice(&self, name: &str) -> &'static str {
        self.chosen.get(name).copied().unwrap_or_default()
    }

    /// As `side`-`serial`, in the namespace `side`.
    pub fn object(&self, side: &str, serial: usize) -> Value {
        let kind = self.kind;
        let mut object = match kind {
            "Gadget" | "Gizmo" => {
                let template = (kind == "Gadget").then(|| json!({"template": {"spec": valid("Pod")["spec"]}}));
                let spec = merged(&template.unwrap_or(json!({})), "fixed: {a: a}");
                json!({"apiVersion": "example.com/v1", "kind": kind, "spec": spec})
            }
            "PersistentVolume" => merged(&valid(kind), "spec: {hostPath: null, csi: {driver: a, volumeHandle: a}}"),
            _ if WITH_PODS.contains(&kind) => with_pods(kind, "", ""),
            _ => valid(kind),
        };
        object["metadata"] = json!({"name": format!("{side}-{serial}")});
        if !["PersistentVolume", "StorageClass"].contains(&kind) {
            object["metadata"]["namespace"] = json!(side);
        }
        for (name, patch) in self.chosen.iter().filter(|(_, patch)| !patch.is_empty()) {
            let pointer = match name.split(' ').next() {
                Some("pod") => format!("{}/spec", template_pointer(kind)),
                Some("container") => format!("{}/spec/containers/0", template_pointer(kind)),
                _ => String::new(),
            };
            let part = object.pointer_mut(&pointer).unwrap();
            *part = merged(part, &if *name == "pod terms" { affinity(patch) } else { (*patch).into() });
        }
        object
    }
}

/// Each capital letter is a requirement.
fn affinity(terms: &str) -> String {
    let term = |letters: &regex::Captures<'_>| {
        let requirements = letters[0].chars().map(|key| json!({"key": key, "operator": "Exists"}));
        json!({"matchExpressions": Vec::from_iter(requirements)}).to_string()
    };
    let terms = regex::Regex::new("[A-Z]+").unwrap().replace_all(terms, term);
    format!(
        "affinity: {{nodeAffinity: {{requiredDuringSchedulingIgnoredDuringExecution: {{nodeSelectorTerms: {terms}}}}}}}"
    )
}

/// A Gadget has a pod template, and a map that a rule keeps from changing. A Gizmo has neither.
pub fn custom_kinds() -> [Value; 2] {
    let open = "type: object, x-kubernetes-preserve-unknown-fields: true";
    let fixed =
        "{type: object, additionalProperties: {type: string}, x-kubernetes-validations: [rule: self == oldSelf]}";
    let gadget = format!("{{type: object, properties: {{spec: {{{open}, properties: {{fixed: {fixed}}}}}}}}}");
    [("Gadget", gadget), ("Gizmo", format!("{{{open}}}"))].map(|(kind, schema)| {
        crd_for(&yaml(&format!("{{apiVersion: example.com/v1, kind: {kind}, metadata: {{namespace: a}}}}")), &schema)
    })
}

pub const GADGET_PROFILE: &str = "---\n{apiVersion: usher.dev/v1, kind: KindProfile, metadata: {name: gadgets}, \
    spec: {kinds: [example.com/Gadget], pods: [template: spec.template]}}\n";
