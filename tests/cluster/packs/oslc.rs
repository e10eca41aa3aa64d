use serde_json::{Value, json};

use super::{assert_warns, create, merged, node_for, owned_by, store, taint};
use crate::harness::Cluster;

pub const CRDS: &[&str] = &[
    "argo/workflows",
    "oslc/oslcs",
    "oslc/planningphases",
    "oslc/installphases",
    "oslc/testphases",
    "oslc/trafficrolloutphases",
    "oslc/operationalphases",
    "oslc/trafficdrainphases",
    "oslc/upgradephases",
    "oslc/rollbackphases",
    "oslc/deletephases",
];

const PHASES: [&str; 9] =
    ["Planning", "Install", "Test", "TrafficRollout", "Operational", "TrafficDrain", "Upgrade", "Rollback", "Delete"];

pub fn flows_and_workflows(cluster: &Cluster) {
    cluster.add_namespace("openstack", json!({"usher.dev/oslc": "enabled"}));
    let role = "openstack-control-plane";
    cluster.add_node("control-1", json!({role: "enabled"}), json!([taint(role, "enabled")]));

    let flow = resource("Oslc", "flow", json!({"serviceName": "keystone", "flowKind": "install"}));
    create(cluster, &merged(&flow, json!({"spec": {"flowKind": "instal"}})))
        .fails_with("flowKind instal is not one of");
    let phases = PHASES.map(|kind| phase(kind, &kind.to_lowercase(), json!({})));
    for owner in phases.iter().chain([&flow]) {
        let broken = merged(owner, json!({"spec": {"targetState": "done"}}));
        create(cluster, &broken).fails_with("targetState done is not one of");
        let name = owner["metadata"]["name"].as_str().unwrap();
        let owned = json!({"metadata": {"ownerReferences": owned_by(&store(cluster, owner))}});
        let workflow = store(cluster, &merged(&workflow(name), owned));
        assert_eq!(node_for(cluster, "openstack", name, &workflow["spec"]), "control-1");
    }
    assert_eq!(store(cluster, &workflow("unrelated"))["spec"], json!({"entrypoint": "main"}));

    assert_warns(&create(cluster, &phase("Upgrade", "risky", json!({}))), "takes no database backup");
    create(cluster, &phase("Rollback", "back", json!({"storageType": "Ceph"}))).fails_with("needs spec.ceph");
    let purge = phase("Delete", "purge", json!({"purgeDB": "true"}));
    create(cluster, &purge).fails_with("purgeDB drops the service's database");
    store(cluster, &merged(&purge, json!({"metadata": {"labels": {"usher.dev/oslc-purge-db": "allowed"}}})));
}

fn resource(kind: &str, name: &str, spec: Value) -> Value {
    let source = json!({"type": "tar", "location": "/opt/openstacklcm-operator/helm-charts/keystone"});
    json!({"apiVersion": "openstacklcm.airshipit.org/v1alpha1", "kind": kind,
        "metadata": {"name": name, "namespace": "openstack"},
        "spec": merged(&spec, json!({"source": source, "targetState": "deployed"}))})
}

fn phase(kind: &str, name: &str, spec: Value) -> Value {
    resource(&format!("{kind}Phase"), name, merged(&spec, json!({"openstackServiceName": "keystone"})))
}

fn workflow(name: &str) -> Value {
    json!({"apiVersion": "argoproj.io/v1alpha1", "kind": "Workflow",
        "metadata": {"name": name, "namespace": "openstack"}, "spec": {"entrypoint": "main"}})
}
