use serde_json::{Value, json};

use super::{assert_warns, create, merged, path_of, storage_class, store};
use crate::harness::{Cluster, pod};
use crate::support::{eventually, eventually_some};

pub const CRDS: &[&str] = &[
    "deckhouse/lvmvolumegroups",
    "deckhouse/localstorageclasses",
    "deckhouse/replicatedstoragepools",
    "deckhouse/replicatedstorageclasses",
];

pub fn classes_and_pods(cluster: &Cluster) {
    add_group(cluster, "fast-1", "general-1", "Ready", ["10Gi", "500Gi"]);
    add_group(cluster, "fast-2", "general-2", "Ready", ["100Gi", "5Gi"]);
    add_group(cluster, "slow-1", "general-1", "Pending", ["1Ti", "1Ti"]);
    add_group(cluster, "last-2", "general-2", "Ready", ["1Ti", "1Ti"]);
    // Groups reach usher's cache in order, so it has all once it knows the last one's status.
    let probe = merged(&local_class("probe", json!({"type": "Thick"})), tier("last"));
    eventually("usher to see the volume groups", || {
        let reply = cluster.api.post(&format!("{}?dryRun=All", super::collection(&probe)), &probe);
        reply.is_success() && !reply.warnings().concat().contains("not Ready")
    });
    classes(cluster);
    pods(cluster);
}

fn classes(cluster: &Cluster) {
    let thin = store(cluster, &local_class("thin", json!({"type": "Thin"})));
    let in_pool = |name| json!({"name": name, "thin": {"poolName": "thin"}});
    assert_eq!(thin["spec"]["lvm"]["lvmVolumeGroups"], json!([in_pool("fast-1"), in_pool("fast-2")]));

    let pool = resource("ReplicatedStoragePool", "data", json!({"type": "LVMThin"}));
    let in_pool = |name| json!({"name": name, "thinPoolName": "thin"});
    assert_eq!(store(cluster, &pool)["spec"]["lvmVolumeGroups"], json!([in_pool("fast-1"), in_pool("fast-2")]));
    cluster.kubectl(&["replace", "-f", "-"]).stdin(pool.to_string()).ok();

    let spec = json!({"reclaimPolicy": "Delete", "topology": "Ignored", "storage": {"type": "LVM"}});
    let class = store(cluster, &resource("ReplicatedStorageClass", "new-style", spec));
    assert_eq!(class["spec"]["storage"]["lvmVolumeGroups"], json!([{"name": "fast-1"}, {"name": "fast-2"}]));

    let listing = |lvm_type, groups| local_class("listed", json!({"type": lvm_type, "lvmVolumeGroups": groups}));
    create(cluster, &listing("Thick", json!([{"name": "gone"}]))).fails_with("there is no LVMVolumeGroup gone");
    create(cluster, &listing("Thin", json!([{"name": "fast-1", "thin": {"poolName": "gone"}}])))
        .fails_with("fast-1 has no thin pool gone");
    create(cluster, &listing("Thick", json!([{"name": "fast-1"}, {"name": "slow-1"}])))
        .fails_with("node general-1 has more than one");
    assert_warns(&create(cluster, &listing("Thick", json!([{"name": "slow-1"}]))), "slow-1 is not Ready");
}

fn pods(cluster: &Cluster) {
    cluster.add_namespace("deckhouse", json!({}));
    let groups = json!({"local.csi.storage.deckhouse.io/lvm-volume-groups": "- name: fast-1\n- name: fast-2\n"});
    store(cluster, &merged(&storage_class("local", "local.csi.storage.deckhouse.io"), json!({"parameters": groups})));

    let spec = json!({"reclaimPolicy": "Delete", "topology": "Ignored", "volumeAccess": "Local",
        "storage": {"type": "LVMThin"}});
    store(cluster, &resource("ReplicatedStorageClass", "replicated", spec));
    let pool = json!({"parameters": {"replicated.csi.storage.deckhouse.io/storagePool": "data"}});
    let class = store(cluster, &merged(&storage_class("replicated", "replicated.csi.storage.deckhouse.io"), pool));
    assert_eq!(class["parameters"]["csi.storage.deckhouse.io/lvm-type"], "Thin");
    assert_eq!(
        class["parameters"]["csi.storage.deckhouse.io/lvm-volume-groups"],
        r#"[{"Name":"fast-1","Thin":{"PoolName":"thin"}},{"Name":"fast-2","Thin":{"PoolName":"thin"}}]"#
    );

    // With no provisioner the pod is never bound, but the scheduler writes its choice on the claim.
    for (class, node) in [("local", "general-2"), ("replicated", "general-1")] {
        let claim = store(cluster, &claim(class, class, "50Gi"));
        cluster.api.create_pod("deckhouse", &pod_with_claim(class)).ok();
        let chosen = eventually_some("the scheduler's choice", || {
            let claim = cluster.api.get(&path_of(&claim)).ok();
            claim["metadata"]["annotations"]["volume.kubernetes.io/selected-node"].as_str().map(String::from)
        });
        assert_eq!(chosen, node, "{class}");
    }
    store(cluster, &claim("huge", "local", "1Ti"));
    cluster.api.create_pod("deckhouse", &pod_with_claim("huge")).fails_with("room for its unbound claims");
}

fn tier(name: &str) -> Value {
    json!({"metadata": {"labels": {"usher.dev/storage-tier": name}}})
}

fn resource(kind: &str, name: &str, spec: Value) -> Value {
    let object =
        json!({"apiVersion": "storage.deckhouse.io/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": spec});
    merged(&object, tier("fast"))
}

fn local_class(name: &str, lvm: Value) -> Value {
    let spec = json!({"reclaimPolicy": "Delete", "volumeBindingMode": "WaitForFirstConsumer", "lvm": lvm});
    resource("LocalStorageClass", name, spec)
}

/// Its tier is the first part of its name.
fn add_group(cluster: &Cluster, name: &str, node: &str, phase: &str, [free, thin_free]: [&str; 2]) {
    let spec = json!({"type": "Local", "local": {"nodeName": node}, "actualVGNameOnTheNode": name,
        "blockDeviceSelector": {"matchLabels": {"group": name}}, "thinPools": [{"name": "thin", "size": "50%"}]});
    let group = store(cluster, &merged(&resource("LVMVolumeGroup", name, spec), tier(name.split('-').next().unwrap())));
    let pool =
        json!({"name": "thin", "actualSize": "1Ti", "usedSize": "0", "availableSpace": thin_free, "ready": true});
    let status = json!({"status": {"phase": phase, "vgFree": free, "nodes": [{"name": node}], "thinPools": [pool]}});
    cluster.api.patch(&format!("{}/status", path_of(&group)), &status).ok();
}

fn claim(name: &str, class: &str, size: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": name, "namespace": "deckhouse"},
        "spec": {"storageClassName": class, "accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": size}}}})
}

fn pod_with_claim(name: &str) -> Value {
    let volumes = json!([{"name": "data", "persistentVolumeClaim": {"claimName": name}}]);
    merged(
        &pod(name),
        json!({"metadata": {"labels": {"usher.dev/storage-room": "required"}}, "spec": {"volumes": volumes}}),
    )
}
