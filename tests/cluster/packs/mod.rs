//! The packs on a real control plane. The operators do not run here, so the tests create what they would create.

mod deckhouse;
mod k6;
mod lvm;
mod namespace_defaults;
mod nodes;
mod oslc;
mod xrootd;

use serde_json::{Value, json};

use crate::harness::{Cluster, pod};
use crate::support::{Reply, Scratch, repo};

/// One control plane for all, with the whole folder loaded, so that the packs are also seen to get along.
#[test]
fn every_pack_does_its_job() {
    let cluster = Cluster::with().scheduler().controllers().start();
    for crds in [k6::CRDS, deckhouse::CRDS, xrootd::CRDS, oslc::CRDS] {
        cluster.install_crds(crds);
    }
    for name in GENERAL_NODES {
        cluster.add_node(name, json!({}), json!([]));
    }
    let dir = Scratch::new();
    dir.copy(repo("policies"), "policies");
    edit(&dir, "dedicated-nodes", "pools: []", "pools: [batch]");
    edit(&dir, "deckhouse", "commonSchedulerPools: []", "commonSchedulerPools: [data]");
    let _server = cluster.serve(dir.usher(&["serve"]));

    ordinary_pods_do_not_depend_on_usher(&cluster);
    k6::old_and_new_operators(&cluster);
    deckhouse::classes_and_pods(&cluster);
    lvm::classes(&cluster);
    xrootd::clusters_and_pods(&cluster);
    oslc::flows_and_workflows(&cluster);
    nodes::dedicated_nodes(&cluster);
    nodes::node_name(&cluster);
}

/// The only nodes without a taint.
const GENERAL_NODES: [&str; 2] = ["general-1", "general-2"];

fn ordinary_pods_do_not_depend_on_usher(cluster: &Cluster) {
    cluster.add_namespace("ordinary", json!({}));
    let reply = cluster.api.create_pod("ordinary", &pod("app"));
    let spec = &reply.ok()["spec"];
    assert_eq!(added_tolerations(spec), Vec::<Value>::new());
    assert_eq!([&spec["nodeSelector"], &spec["affinity"]], [&Value::Null; 2]);
    assert_eq!(reply.warnings(), Vec::<String>::new());

    let is_on_pods = |rule: &Value| rule["resources"].as_array().unwrap().contains(&json!("pods"));
    let entries = cluster.webhooks().unwrap();
    let strict = entries.iter().filter(|entry| entry["failurePolicy"] == "Fail");
    let strict: Vec<_> = strict.filter(|entry| entry["rules"].as_array().unwrap().iter().any(is_on_pods)).collect();
    assert!(!strict.is_empty());
    for entry in strict {
        assert!(needs_a_label(&entry["namespaceSelector"]) || needs_a_label(&entry["objectSelector"]), "{entry:#}");
    }
}

fn needs_a_label(selector: &Value) -> bool {
    let is_positive = |requirement: &Value| requirement["operator"] == "In" || requirement["operator"] == "Exists";
    selector["matchLabels"].as_object().is_some_and(|labels| !labels.is_empty())
        || selector["matchExpressions"].as_array().is_some_and(|requirements| requirements.iter().any(is_positive))
}

/// Changes one of a pack's settings.
fn edit(dir: &Scratch, pack: &str, from: &str, to: &str) {
    let path = format!("policies/{pack}/{pack}-settings.yaml");
    let text = dir.read(&path);
    assert_eq!(text.matches(from).count(), 1, "{path} should have `{from}` once");
    dir.write(&path, text.replace(from, to));
}

/// Creates an object of a kind whose resource is its name in the plural.
fn create(cluster: &Cluster, object: &Value) -> Reply {
    cluster.api.post(&collection(object), object)
}

fn collection(object: &Value) -> String {
    let version = object["apiVersion"].as_str().unwrap();
    let root = if version == "v1" { "api" } else { "apis" };
    let scope = object["metadata"]["namespace"].as_str().map(|name| format!("/namespaces/{name}")).unwrap_or_default();
    let kind = object["kind"].as_str().unwrap().to_lowercase();
    format!("/{root}/{version}{scope}/{kind}{}", if kind.ends_with('s') { "es" } else { "s" })
}

fn path_of(object: &Value) -> String {
    format!("{}/{}", collection(object), object["metadata"]["name"].as_str().unwrap())
}

/// Creates the object, and reads it back.
fn store(cluster: &Cluster, object: &Value) -> Value {
    create(cluster, object).ok();
    cluster.api.get(&path_of(object)).ok()
}

fn merged(object: &Value, patch: Value) -> Value {
    let mut object = object.clone();
    json_patch::merge(&mut object, &patch);
    object
}

fn owned_by(owner: &Value) -> Value {
    let (name, uid) = (&owner["metadata"]["name"], &owner["metadata"]["uid"]);
    json!([{"apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": name, "uid": uid, "controller": true}])
}

fn taint(key: &str, value: &str) -> Value {
    json!({"key": key, "value": value, "effect": "NoSchedule"})
}

fn storage_class(name: &str, provisioner: &str) -> Value {
    json!({"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": {"name": name},
        "provisioner": provisioner, "volumeBindingMode": "WaitForFirstConsumer"})
}

/// Where the scheduler puts a pod with the tolerations, selector and affinity that an operator finds in `placement`.
fn node_for(cluster: &Cluster, namespace: &str, name: &str, placement: &Value) -> String {
    let spec = json!({"tolerations": placement["tolerations"], "nodeSelector": placement["nodeSelector"],
        "affinity": placement["affinity"]});
    cluster.api.create_pod(namespace, &merged(&pod(name), json!({"spec": spec}))).ok();
    cluster.node_of(namespace, name)
}

/// Without the API server's two defaults.
fn added_tolerations(spec: &Value) -> Vec<Value> {
    let all = spec["tolerations"].as_array().unwrap().iter();
    all.filter(|toleration| toleration["tolerationSeconds"] != 300).cloned().collect()
}

#[track_caller]
fn assert_warns(reply: &Reply, text: &str) {
    reply.ok();
    assert!(reply.warnings().iter().any(|warning| warning.contains(text)), "{:?}", reply.warnings());
}
