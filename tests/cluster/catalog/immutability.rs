//! Proves each `immutable` and `changeable` path of `kinds.yaml`.

use serde_json::{Value, json};

use super::samples::{collection, path_of, pointer, put, valid};
use crate::harness::Cluster;
use crate::support::{repo, yaml, yaml_documents};

const AFFINITY: &str = "[{weight: 1, preference: {matchExpressions: [{key: a, operator: Exists}]}}]";
const ON_A_NODE: &str =
    "nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: a, operator: Exists}]}]}}";

/// What the stored object has besides the smallest valid one, and a valid change of this path: two merge patches.
fn change(kind: &str, path: &str) -> (String, String) {
    let (stored, changed): (&str, &str) = match (kind, path) {
        ("Pod", "spec") => ("", "spec: {hostname: a}"),
        (_, "spec.containers[*].image") => ("", "spec: {containers: [{name: app, image: other}]}"),
        (_, "spec.initContainers[*].image") => {
            ("spec: {initContainers: [{name: a, image: a}]}", "spec: {initContainers: [{name: a, image: b}]}")
        }
        (_, "spec.schedulingGates") => ("spec: {schedulingGates: [{name: a}]}", "spec: {schedulingGates: null}"),
        (_, "spec.activeDeadlineSeconds?") => ("spec: {activeDeadlineSeconds: 9}", "spec: {activeDeadlineSeconds: 8}"),
        ("Pod", _) => {
            return (
                String::new(),
                format!(
                    "spec: {{affinity: {{nodeAffinity: {{preferredDuringSchedulingIgnoredDuringExecution: {AFFINITY}}}}}}}"
                ),
            );
        }
        ("Job", "spec.template") => ("", "spec: {template: {spec: {nodeSelector: {a: b}}}}"),
        ("Job", "spec.selector") => (
            "spec: {manualSelector: true, selector: {matchLabels: {a: a}}, template: {metadata: {labels: {a: a, b: b}}}}",
            "spec: {selector: {matchLabels: {b: b}}}",
        ),
        (_, "spec.completionMode") => ("spec: {completions: 1}", "spec: {completionMode: Indexed}"),
        (_, "spec.podFailurePolicy") => (
            "spec: {podReplacementPolicy: Failed}",
            "spec: {podFailurePolicy: {rules: [{action: Ignore, onPodConditions: [{type: A}]}]}}",
        ),
        (_, "spec.successPolicy") => {
            ("spec: {completions: 1, completionMode: Indexed}", "spec: {successPolicy: {rules: [{succeededCount: 1}]}}")
        }
        (_, "spec.backoffLimitPerIndex") => {
            ("spec: {completions: 1, completionMode: Indexed}", "spec: {backoffLimitPerIndex: 1}")
        }
        (_, "spec.managedBy") => ("", "spec: {managedBy: example.com/a}"),
        (_, "spec.template.spec.tolerations") => ("", "spec: {template: {spec: {tolerations: [{operator: Exists}]}}}"),
        (_, "spec.template.spec.nodeSelector") => ("", "spec: {template: {spec: {nodeSelector: {a: b}}}}"),
        (_, "spec.template.spec.affinity.nodeAffinity") => {
            return (
                String::new(),
                format!(
                    "spec: {{template: {{spec: {{affinity: {{nodeAffinity: {{preferredDuringSchedulingIgnoredDuringExecution: {AFFINITY}}}}}}}}}}}"
                ),
            );
        }
        (_, "spec.template.spec.schedulingGates") => ("", "spec: {template: {spec: {schedulingGates: [{name: a}]}}}"),
        (_, "spec.template.metadata.annotations") => ("", "spec: {template: {metadata: {annotations: {a: b}}}}"),
        ("PersistentVolumeClaim", "spec.selector") => ("", "spec: {selector: {matchLabels: {a: b}}}"),
        (_, "spec.selector") => {
            ("spec: {template: {metadata: {labels: {b: b}}}}", "spec: {selector: {matchLabels: {b: b}}}")
        }
        (_, "spec.serviceName") => ("", "spec: {serviceName: a}"),
        (_, "spec.podManagementPolicy") => ("", "spec: {podManagementPolicy: Parallel}"),
        (_, "spec.volumeClaimTemplates") => (
            "",
            "spec: {volumeClaimTemplates: [{metadata: {name: a}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1}}}}]}",
        ),
        (_, "spec.accessModes") => ("", "spec: {accessModes: [ReadWriteMany]}"),
        (_, "spec.storageClassName") => ("spec: {storageClassName: a}", "spec: {storageClassName: b}"),
        (_, "spec.volumeMode") => ("", "spec: {volumeMode: Block}"),
        (_, "spec.dataSource") => ("", "spec: {dataSource: {kind: PersistentVolumeClaim, name: a}}"),
        (_, "spec.dataSourceRef") => ("", "spec: {dataSourceRef: {kind: PersistentVolumeClaim, name: a}}"),
        (_, "spec.nodeAffinity") => return (format!("spec: {{{ON_A_NODE}}}"), "spec: {nodeAffinity: null}".into()),
        (_, "spec.local") => {
            return (
                format!("spec: {{hostPath: null, local: {{path: /a}}, {ON_A_NODE}}}"),
                "spec: {local: {path: /b}}".into(),
            );
        }
        (_, "spec.csi") => {
            ("spec: {hostPath: null, csi: {driver: a, volumeHandle: a}}", "spec: {csi: {volumeHandle: b}}")
        }
        (_, "spec.hostPath") => ("", "spec: {hostPath: {path: /b}}"),
        (_, "spec.nfs") => ("spec: {hostPath: null, nfs: {server: a, path: /a}}", "spec: {nfs: {path: /b}}"),
        (_, "type") => ("", "type: example.com/a"),
        (_, "data") => ("", "data: {a: YQ==}"),
        (_, "binaryData") => ("", "binaryData: {a: YQ==}"),
        (_, "immutable") => ("", "immutable: false"),
        (_, "roleRef") => ("", "roleRef: {name: edit}"),
        (_, "value") => ("", "value: 2"),
        (_, "preemptionPolicy") => ("", "preemptionPolicy: Never"),
        (_, "handler") => ("", "handler: b"),
        (_, "parameters") => ("", "parameters: {a: b}"),
        (_, "driverName") => ("", "driverName: example.org"),
        (_, "provisioner") => ("", "provisioner: example.com/b"),
        (_, "reclaimPolicy") => ("", "reclaimPolicy: Retain"),
        (_, "volumeBindingMode") => ("", "volumeBindingMode: WaitForFirstConsumer"),
        _ => panic!("{kind} {path} has no case"),
    };
    (stored.into(), changed.into())
}

/// Whether the API server takes the change. It fails if that refuses the new value itself, rather than the change.
fn is_changeable(cluster: &Cluster, kind: &str, path: &str, when: &Value) -> bool {
    let (stored, changed) = change(kind, path);
    let (mut object, patch) = (valid(kind), yaml(&format!("{{{changed}}}")));
    json_patch::merge(&mut object, &yaml(&format!("{{{stored}}}")));
    for (path, wanted) in when.as_object().into_iter().flatten().filter(|(_, wanted)| !wanted.is_null()) {
        put(&mut object, &pointer(path), if wanted == "*" { json!([{"name": "a"}]) } else { wanted.clone() });
    }
    object["metadata"]["name"] = json!(format!("sample-{}", fastrand::u64(..)));
    let mut fresh = object.clone();
    json_patch::merge(&mut fresh, &patch);
    let field = pointer(path);
    assert_ne!(object.pointer(&field), fresh.pointer(&field), "the case for {kind} {path} changes another field");
    cluster.api.post(&format!("{}?dryRun=All", collection(&fresh)), &fresh).ok();
    cluster.api.post(&collection(&object), &object).ok();
    let reply = cluster.api.patch(&format!("{}?dryRun=All", path_of(&object)), &patch);
    let reasons = ["immutable", "Forbidden", "cannot change", "may not be changed"];
    assert!(reply.is_success() || reasons.iter().any(|reason| reply.body.contains(reason)), "{kind} {path}: {reply}");
    reply.is_success()
}

#[test]
fn an_update_may_change_what_the_overlay_says_and_no_more() {
    let cluster = Cluster::start();
    for profile in yaml_documents(&std::fs::read_to_string(repo("src/catalog/data/kinds.yaml")).unwrap()) {
        let spec = &profile["spec"];
        for kind in spec["kinds"]
            .as_array()
            .into_iter()
            .flatten()
            .map(|kind| kind.as_str().unwrap().rsplit('/').next().unwrap())
        {
            for (key, wanted) in [("immutable", false), ("changeable", true)] {
                for part in spec[key].as_array().into_iter().flatten() {
                    for path in part["paths"].as_array().map_or(std::slice::from_ref(part), Vec::as_slice) {
                        let (path, when) = (path.as_str().unwrap(), &part["when"]);
                        assert_eq!(is_changeable(&cluster, kind, path, when), wanted, "{kind} {path}");
                        if !when.is_null() {
                            assert_eq!(
                                is_changeable(&cluster, kind, path, &Value::Null),
                                !wanted,
                                "{kind} {path} without {when}"
                            );
                        }
                    }
                }
            }
        }
    }
}
