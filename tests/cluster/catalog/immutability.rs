//! Proves each `immutable`, `changeable` and `mayOnlyGrow` path of `kinds.yaml`.

use serde_json::{Value, json};

use super::samples::{collection, path_of, pointer, put, valid};
use crate::harness::Cluster;
use crate::support::{repo, yaml, yaml_documents};

const AFFINITY: &str = "[{weight: 1, preference: {matchExpressions: [{key: a, operator: Exists}]}}]";
const ON_A_NODE: &str =
    "nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: a, operator: Exists}]}]}}";

/// The smallest valid form of the volume sources that can be made read-only.
const SOURCES: [(&str, &str); 12] = [
    ("spec.awsElasticBlockStore", "volumeID: a"),
    ("spec.azureDisk", r#"diskName: a, diskURI: "https://a""#),
    ("spec.azureFile", "secretName: a, shareName: a"),
    ("spec.cephfs", "monitors: [a]"),
    ("spec.cinder", "volumeID: a"),
    ("spec.fc", "wwids: [a]"),
    ("spec.flexVolume", "driver: a"),
    ("spec.gcePersistentDisk", "pdName: a"),
    ("spec.glusterfs", "endpoints: a, path: a"),
    ("spec.iscsi", "targetPortal: a, iqn: 'iqn.2000-01.com.example:a', lun: 0"),
    ("spec.portworxVolume", "volumeID: a"),
    ("spec.rbd", "monitors: [a], image: a"),
];

/// What the stored object has besides the smallest valid one, and a valid change of this path: two merge patches.
fn change(kind: &str, path: &str) -> (String, String) {
    if let Some((_, source)) = SOURCES.iter().find(|(own, _)| *own == path) {
        let name = path.trim_start_matches("spec.");
        return (
            format!("spec: {{hostPath: null, {name}: {{{source}}}}}"),
            format!("spec: {{{name}: {{readOnly: true}}}}"),
        );
    }
    let (stored, changed): (&str, &str) = match (kind, path) {
        ("Deployment" | "DaemonSet" | "ReplicaSet", "spec") | (_, "spec.minReadySeconds") => {
            ("", "spec: {minReadySeconds: 5}")
        }
        ("CronJob", "spec") => ("", "spec: {jobTemplate: {spec: {completions: 2}}}"),
        ("LimitRange", "spec") => ("", "spec: {limits: [{type: Pod, max: {cpu: 1}}]}"),
        ("HorizontalPodAutoscaler", "spec") => (
            "spec: {maxReplicas: 1, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: a}}",
            "spec: {scaleTargetRef: {name: b}}",
        ),
        ("Ingress", "spec") => ("", "spec: {ingressClassName: a}"),
        ("NetworkPolicy", "spec") => ("", "spec: {podSelector: {matchLabels: {a: b}}}"),
        ("PodDisruptionBudget", "spec") => ("", "spec: {selector: {matchLabels: {a: b}}}"),
        ("Job", "spec.activeDeadlineSeconds") => {
            ("spec: {activeDeadlineSeconds: 8}", "spec: {activeDeadlineSeconds: 9}")
        }
        (_, "spec.backoffLimit") => ("", "spec: {backoffLimit: 1}"),
        (_, "spec.ttlSecondsAfterFinished") => ("", "spec: {ttlSecondsAfterFinished: 1}"),
        (_, "spec.completions") => (
            "spec: {completionMode: Indexed, completions: 1, parallelism: 1}",
            "spec: {completions: 2, parallelism: 2}",
        ),
        (_, "spec.replicas") => ("", "spec: {replicas: 2}"),
        (_, "spec.revisionHistoryLimit") => ("", "spec: {revisionHistoryLimit: 2}"),
        (_, "spec.updateStrategy") => ("", "spec: {updateStrategy: {type: OnDelete, rollingUpdate: null}}"),
        (_, "spec.persistentVolumeClaimRetentionPolicy") => {
            ("", "spec: {persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete}}")
        }
        (_, "spec.template.metadata.labels") => ("", "spec: {template: {metadata: {labels: {a: b}}}}"),
        (_, "spec.resources" | "spec.resources.requests.storage") => {
            ("spec: {storageClassName: growing}", "spec: {resources: {requests: {storage: 2Gi}}}")
        }
        (_, "spec.volumeAttributesClassName") => ("", "spec: {volumeAttributesClassName: a}"),
        (_, "spec.volumeName") => ("spec: {volumeName: a}", "spec: {volumeName: b}"),
        (_, "spec.vsphereVolume") => {
            ("spec: {hostPath: null, vsphereVolume: {volumePath: a}}", "spec: {vsphereVolume: {volumePath: b}}")
        }
        (_, "spec.mountOptions") => {
            ("spec: {hostPath: null, nfs: {server: a, path: /a}}", "spec: {mountOptions: [ro]}")
        }
        (_, "spec.persistentVolumeReclaimPolicy") => ("", "spec: {persistentVolumeReclaimPolicy: Delete}"),
        (_, "spec.loadBalancerClass") => ("", "spec: {type: LoadBalancer, loadBalancerClass: example.com/a}"),
        (_, "spec.scopes") => ("", "spec: {scopes: [BestEffort]}"),
        (_, "spec.hard") => ("", "spec: {hard: {secrets: 1000}}"),
        (_, "automountServiceAccountToken") => ("", "automountServiceAccountToken: false"),
        (_, "imagePullSecrets") => ("", "imagePullSecrets: [{name: a}]"),
        (_, "allowVolumeExpansion") => ("", "allowVolumeExpansion: true"),
        (_, "allowedTopologies") => ("", "allowedTopologies: [{matchLabelExpressions: [{key: a, values: [b]}]}]"),
        (_, "mountOptions") => ("", "mountOptions: [ro]"),
        ("Pod", "spec.tolerations") => {
            ("spec: {tolerations: [{operator: Exists}]}", "spec: {tolerations: [{operator: Exists}, {key: a}]}")
        }
        ("Pod", "spec.nodeSelector") => ("", "spec: {nodeSelector: {a: b}}"),
        ("Pod", terms) if terms.ends_with("nodeSelectorTerms") => (
            "",
            "spec: {affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{matchExpressions: [{key: a, operator: Exists}]}]}}}}",
        ),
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
        put(
            &mut object,
            &pointer(path),
            if wanted == "*" { json!([{"name": "a"}]) } else { wanted.get(1).unwrap_or(wanted).clone() },
        );
    }
    object["metadata"]["name"] = json!(format!("sample-{}", fastrand::u64(..)));
    let mut fresh = object.clone();
    json_patch::merge(&mut fresh, &patch);
    let field = pointer(path);
    assert_ne!(object.pointer(&field), fresh.pointer(&field), "the case for {kind} {path} changes another field");
    cluster.api.post(&format!("{}?dryRun=All", collection(&fresh)), &fresh).ok();
    cluster.api.post(&collection(&object), &object).ok();
    if let Some(status) = object.get("status") {
        cluster.api.patch(&format!("{}/status", path_of(&object)), &json!({"status": status})).ok();
    }
    let reply = cluster.api.patch(&format!("{}?dryRun=All", path_of(&object)), &patch);
    let reasons = ["immutable", "Forbidden", "cannot change", "may not be changed", "may not change once set"];
    assert!(reply.is_success() || reasons.iter().any(|reason| reply.body.contains(reason)), "{kind} {path}: {reply}");
    reply.is_success()
}

#[test]
fn an_update_may_change_what_the_overlay_says_and_no_more() {
    let cluster = Cluster::start();
    cluster.apply("{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: growing}, provisioner: a, allowVolumeExpansion: true}");
    for profile in yaml_documents(&std::fs::read_to_string(repo("src/catalog/data/kinds.yaml")).unwrap()) {
        let spec = &profile["spec"];
        for kind in spec["kinds"]
            .as_array()
            .into_iter()
            .flatten()
            .map(|kind| kind.as_str().unwrap().rsplit('/').next().unwrap())
        {
            for (key, wanted) in [("immutable", false), ("changeable", true), ("mayOnlyGrow", true)] {
                for part in spec[key].as_array().into_iter().flatten() {
                    for path in part["paths"].as_array().map_or(std::slice::from_ref(part), Vec::as_slice) {
                        let (path, when) = (path.as_str().unwrap(), &part["when"]);
                        assert_eq!(is_changeable(&cluster, kind, path, when), wanted, "{kind} {path}");
                        // The case in which `immutable` is set is among the immutable parts.
                        if !when.is_null() && !when["immutable"].is_array() {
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
