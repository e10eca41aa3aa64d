//! Gatekeeper's documents behind a real API server.

use serde_json::{Value, json};

use crate::harness::{Cluster, pod};
use crate::support::*;

const OWNERS: &str = "
apiVersion: constraints.gatekeeper.sh/v1beta1
kind: NeedsLabels
metadata: {name: owners}
spec:
  match:
    kinds: [{apiGroups: ['', apps], kinds: [Pod]}]
    namespaceSelector: {matchLabels: {tier: live}}
---
apiVersion: constraints.gatekeeper.sh/v1beta1
kind: NeedsLabels
metadata: {name: advice}
spec:
  enforcementAction: warn
  match: {scope: Namespaced, namespaces: [lab]}
  parameters: {keys: [purpose]}
";

const MUTATORS: &str = "
apiVersion: mutations.gatekeeper.sh/v1
kind: Assign
metadata: {name: disks}
spec:
  applyTo: [{groups: [''], versions: [v1], kinds: [Pod]}]
  location: spec.nodeSelector.disk
  parameters: {assign: {value: ssd}}
---
apiVersion: mutations.gatekeeper.sh/v1
kind: AssignMetadata
metadata: {name: home}
spec:
  match: {kinds: [{apiGroups: ['*'], kinds: [Pod]}]}
  location: metadata.labels.home
  parameters: {assign: {fromMetadata: {field: namespace}}}
";

fn labelled(name: &str, labels: Value) -> Value {
    let mut pod = pod(name);
    pod["metadata"]["labels"] = labels;
    pod
}

#[test]
fn constraints_refuse_admit_and_warn() {
    let cluster = Cluster::start();
    cluster.add_namespace("shop", json!({"tier": "live"}));
    cluster.add_namespace("lab", json!({"tier": "test"}));
    let mut old = pod("old");
    old["metadata"]["finalizers"] = json!(["example.com/hold"]);
    cluster.api.create_pod("shop", &old).ok();
    let dir = Scratch::with(&[("policies/owners.yaml", OWNERS)]);
    dir.copy(repo("tests/data/gatekeeper"), "policies/templates");
    let _server = cluster.serve(dir.usher(&["serve"]));

    cluster.api.create_pod("shop", &pod("bare")).fails_with("owners (policies/owners.yaml:4): add the label team");
    cluster.api.create_pod("shop", &labelled("db", json!({"team": "a", "protected": "yes"}))).ok();
    let warned = cluster.api.create_pod("lab", &pod("bare"));
    assert!(
        warned.is_success() && warned.warnings().concat().contains("add the label purpose"),
        "{:?}",
        warned.warnings()
    );

    let audit = dir.usher(&["audit", "--kubeconfig"]).arg(&cluster.kubeconfig);
    audit.run().exits(1).says("old").says("add the label team");

    cluster.api.delete("/api/v1/namespaces/shop/pods/db").fails_with("Pod db is protected in live");
    cluster.api.delete("/api/v1/namespaces/shop/pods/old").ok();
    cluster.api.patch("/api/v1/namespaces/shop/pods/old", &json!({"metadata": {"finalizers": null}})).ok();
    eventually("the pod that is older than its constraint is gone", || {
        !cluster.api.has("/api/v1/namespaces/shop/pods/old")
    });

    let host = |name| json!({"metadata": {"name": name}, "data": {"host": "a.example.com"}});
    cluster.api.post("/api/v1/namespaces/shop/configmaps", &host("first")).ok();
    let second = || cluster.api.post("/api/v1/namespaces/default/configmaps?dryRun=All", &host("second"));
    eventually("the inventory has the first host", || !second().is_success());
    second().fails_with("the host is taken by shop/first");
}

#[test]
fn mutators_change_new_pods_and_wedge_none() {
    let cluster = Cluster::start();
    cluster.add_namespace("shop", json!({}));
    cluster.api.create_pod("shop", &pod("old")).ok();
    let dir = Scratch::with(&[("policies/mutators.yaml", MUTATORS), ("new.json", &pod("new").to_string())]);
    let _server = cluster.serve(dir.usher(&["serve"]));
    let kubectl = |args: &[&str]| cluster.kubectl(args).args(["-n", "shop"]).cwd(dir.path()).ok();

    kubectl(&["create", "-f", "new.json", "--dry-run=server"])
        .says("disks (policies/mutators.yaml:4): set spec.nodeSelector.disk");
    let mut new = cluster.api.create_pod("shop", &pod("new")).ok();
    assert_eq!(
        json!([new["spec"]["nodeSelector"], new["metadata"]["labels"]["home"]]),
        json!([{"disk": "ssd"}, "shop"])
    );

    // Gatekeeper would add the selector here, and the API server would refuse the update.
    let old = cluster.api.patch("/api/v1/namespaces/shop/pods/old", &json!({"metadata": {"labels": {"a": "b"}}})).ok();
    assert_eq!(old["spec"]["nodeSelector"], Value::Null);

    new["spec"].as_object_mut().unwrap().remove("nodeSelector");
    new["metadata"].as_object_mut().unwrap().remove("resourceVersion");
    let replaced = cluster.api.put("/api/v1/namespaces/shop/pods/new", &new).ok();
    assert_eq!(replaced["spec"]["nodeSelector"], json!({"disk": "ssd"}));
}
