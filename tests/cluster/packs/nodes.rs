use serde_json::{Value, json};

use super::{merged, node_for, taint};
use crate::harness::{Cluster, pod};
use crate::support::eventually;

pub fn dedicated_nodes(cluster: &Cluster) {
    cluster.add_node("batch-1", json!({"dedicated": "batch"}), json!([taint("dedicated", "batch")]));
    cluster.add_namespace("batch", json!({"usher.dev/dedicated": "batch"}));
    assert_eq!(node_for(cluster, "batch", "job", &json!({})), "batch-1");

    cluster.add_namespace("others", json!({}));
    for toleration in [taint("dedicated", "batch"), json!({"operator": "Exists"})] {
        let reply = cluster.api.create_pod("others", &pod_with(json!({"tolerations": [toleration]})));
        reply.fails_with("tolerates dedicated=batch:NoSchedule");
    }
    let stored = cluster.api.create_pod("others", &pod("later")).ok();
    let addition = json!([{"op": "add", "path": "/spec/tolerations/-", "value": taint("dedicated", "batch")}]);
    cluster.api.patch(&super::path_of(&stored), &addition).fails_with("tolerates dedicated=batch:NoSchedule");

    cluster.add_node("gpu-1", json!({}), json!([taint("nvidia.com/gpu", "present")]));
    let gpu = json!({"nvidia.com/gpu": "1"});
    cluster.api.patch("/api/v1/nodes/gpu-1/status", &json!({"status": {"capacity": gpu, "allocatable": gpu}})).ok();
    let mut training = pod("training");
    training["spec"]["containers"][0]["resources"] = json!({"limits": gpu});
    cluster.api.create_pod("others", &training).ok();
    assert_eq!(cluster.node_of("others", "training"), "gpu-1");
}

pub fn node_name(cluster: &Cluster) {
    cluster.add_namespace("checked", json!({"usher.dev/node-name": "checked"}));
    cluster.add_node("tainted", json!({}), json!([taint("team", "a")]));
    cluster.add_node("cordoned", json!({}), json!([]));
    cluster.kubectl(&["cordon", "cordoned"]).ok();
    let create = |spec| cluster.api.create_pod("checked", &pod_with(spec));
    eventually("usher to see the cordon", || create(json!({"nodeName": "cordoned"})).body.contains("unschedulable"));

    create(json!({"nodeName": "gone"})).fails_with("node gone does not exist");
    create(json!({"nodeName": "tainted"})).fails_with("untolerated taint");
    create(json!({"nodeName": "general-1", "nodeSelector": {"disk": "ssd"}})).fails_with("node affinity/selector");
    let tolerant = create(json!({"nodeName": "tainted", "tolerations": [taint("team", "a")]}));
    assert_eq!(tolerant.ok()["spec"]["nodeName"], "tainted");

    cluster.add_namespace("unchecked", json!({}));
    cluster.api.create_pod("unchecked", &pod_with(json!({"nodeName": "tainted"}))).ok();
}

fn pod_with(spec: Value) -> Value {
    merged(&pod("app-"), json!({"spec": spec}))
}
