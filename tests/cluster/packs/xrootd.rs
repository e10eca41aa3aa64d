use serde_json::{Value, json};

use super::{GENERAL_NODES, create, merged, owned_by, storage_class, store, taint};
use crate::harness::{Cluster, pod};

pub const CRDS: &[&str] = &["xrootd/xrootdclusters", "xrootd/xrootdversions"];

const NAMESPACE: &str = "xrootd-example";

pub fn clusters_and_pods(cluster: &Cluster) {
    cluster.add_namespace(NAMESPACE, json!({}));
    for number in 0..3 {
        cluster.add_node(&format!("store-{number}"), json!({}), json!([taint("xrootd.org/storage", "true")]));
    }
    let sound = json!({"apiVersion": "xrootd.xrootd.org/v1alpha1", "kind": "XrootdCluster",
        "metadata": {"name": "storage", "namespace": NAMESPACE},
        "spec": {"version": "stable", "worker": {"replicas": 3, "storage": {"capacity": "1Gi"}}}});
    let reply =
        create(cluster, &merged(&sound, json!({"spec": {"worker": {"replicas": 4, "storage": {"capacity": null}}}})));
    for reason in ["capacity must be", "no XrootdVersion stable", "no StorageClass standard", "4 workers, but only 3"] {
        reply.fails_with(reason);
    }
    store(cluster, &storage_class("standard", "example.com/disks"));
    let version = json!({"apiVersion": "catalog.xrootd.org/v1alpha1", "kind": "XrootdVersion",
        "metadata": {"name": "stable", "namespace": NAMESPACE}, "spec": {"version": "5", "image": "xrootd:5"}});
    store(cluster, &version);
    let owner = store(cluster, &sound);

    let workers = store(cluster, &stateful_set(&owner, "xrootd-worker", 3));
    assert_eq!(workers["spec"]["template"]["spec"]["affinity"], Value::Null, "the operator would undo it");
    for number in 0..3 {
        assert_eq!(cluster.node_of(NAMESPACE, &format!("storage-xrootd-worker-{number}")), format!("store-{number}"));
    }
    let extra = merged(&pod("storage-xrootd-worker-3"), json!({"metadata": {"labels": labels("xrootd-worker")}}));
    cluster.api.create_pod(NAMESPACE, &extra).fails_with("more workers than storage nodes");

    store(cluster, &stateful_set(&owner, "xrootd-redirector", 4));
    let node_of = |number| cluster.node_of(NAMESPACE, &format!("storage-xrootd-redirector-{number}"));
    let mut nodes: Vec<String> = (0..4).map(node_of).collect();
    nodes.sort();
    assert_eq!(nodes, GENERAL_NODES.map(|node| [node; 2]).concat());
    let redirector = cluster.api.get(&format!("/api/v1/namespaces/{NAMESPACE}/pods/storage-xrootd-redirector-0")).ok();
    assert_eq!(redirector["spec"]["topologySpreadConstraints"][0]["topologyKey"], "kubernetes.io/hostname");
}

fn labels(component: &str) -> Value {
    json!({"app.kubernetes.io/managed-by": "xrootd-controller", "instance": "storage", "component": component})
}

/// Parallel, since no pod gets ready here.
fn stateful_set(owner: &Value, component: &str, replicas: u32) -> Value {
    let name = format!("storage-{component}");
    json!({"apiVersion": "apps/v1", "kind": "StatefulSet",
        "metadata": {"name": name, "namespace": NAMESPACE, "ownerReferences": owned_by(owner)},
        "spec": {"replicas": replicas, "podManagementPolicy": "Parallel", "serviceName": name,
            "selector": {"matchLabels": labels(component)},
            "template": {"metadata": {"labels": labels(component)}, "spec": pod("template")["spec"]}}})
}
