use serde_json::{Value, json};

use super::{assert_warns, collection, create, merged, node_for, owned_by, path_of, store, taint};
use crate::harness::Cluster;
use crate::support::eventually;

pub const CRDS: &[&str] = &["k6/testruns", "k6/privateloadzones-v0.0.15"];

pub fn old_and_new_operators(cluster: &Cluster) {
    cluster.add_namespace("k6", json!({}));
    cluster.add_node("load-1", json!({"pool": "load"}), json!([taint("pool", "load")]));
    cluster.add_node("spot-1", json!({"pool": "spot"}), json!([taint("pool", "spot")]));
    let declared = json!({"spec": {"nodeSelector": {"pool": "spot"},
        "podTemplate": {"spec": {"tolerations": [taint("pool", "spot")]}}}});
    let profile = |name: &str| json!({"metadata": {"labels": {"usher.dev/k6-profile": name}}});

    let old = store(cluster, &merged(&zone("old-profile"), profile("load")));
    assert_runs_on(cluster, &old, "load-1");
    let pruned = store(cluster, &merged(&merged(&zone("old-selector"), declared.clone()), profile("own-selector")));
    assert_eq!(pruned["spec"]["podTemplate"], Value::Null, "the old schema has no place for tolerations");
    assert_runs_on(cluster, &pruned, "spot-1");

    upgrade_schema(cluster);
    let new = merged(&zone("new-declared"), declared);
    assert_runs_on(cluster, &store(cluster, &new), "spot-1");
    assert_runs_on(cluster, &store(cluster, &merged(&zone("new-profile"), profile("load"))), "load-1");

    let bad = json!({"spec": {"podTemplate": {"spec": {"tolerations": [{"key": "pool", "efect": "NoSchedule"}]}}}});
    create(cluster, &merged(&zone("bad"), bad)).fails_with("there is no field efect");
    create(cluster, &merged(&zone("bad"), profile("laod"))).fails_with("there is no k6 profile laod");

    let registration = json!({"metadata": {"annotations": {"privateloadzones.k6.io/plz-uid": "1"}}});
    assert_eq!(cluster.api.patch(&path_of(&old), &registration).warnings(), Vec::<String>::new());
    assert_warns(&cluster.api.patch(&path_of(&old), &json!({"spec": {"token": "other"}})), "has no effect");

    let term = json!({"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["load-1"]}]});
    let pin =
        json!({"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}});
    let separate = json!({"metadata": {"name": "separate"}, "spec": {"separate": true, "runner": {"affinity": pin}}});
    create(cluster, &merged(&run_of(&old), separate)).fails_with("their pin would be lost");
}

/// For some seconds the API server keeps earlier watches open, usher's too, and prunes their events by the old schema.
fn upgrade_schema(cluster: &Cluster) {
    let watch = cluster
        .kubectl(&["get", "--raw", &format!("{}?watch=true&resourceVersion=0", collection(&zone("any")))])
        .spawn();
    eventually("the watch to start", || watch.log().contains("ADDED"));
    cluster.install_crds(&["k6/privateloadzones"]);
    watch.wait();
}

fn zone(name: &str) -> Value {
    json!({"apiVersion": "k6.io/v1alpha1", "kind": "PrivateLoadZone", "metadata": {"name": name, "namespace": "k6"},
        "spec": {"token": "token", "resources": {"limits": {"cpu": "1", "memory": "1Gi"}}}})
}

fn run_of(zone: &Value) -> Value {
    let from_zone = json!({"nodeSelector": zone["spec"]["nodeSelector"]});
    let run = json!({"apiVersion": "k6.io/v1alpha1", "kind": "TestRun",
        "metadata": {"name": zone["metadata"]["name"], "namespace": "k6", "ownerReferences": owned_by(zone)},
        "spec": {"parallelism": 1, "script": {"localFile": "/test/archive.tar"}}});
    merged(&run, json!({"spec": {"runner": from_zone, "starter": from_zone}}))
}

fn assert_runs_on(cluster: &Cluster, zone: &Value, node: &str) {
    let run = store(cluster, &run_of(zone));
    assert_eq!(run["spec"]["initializer"], Value::Null);
    // Without a section of its own, the initializer is a copy of the runner.
    for (role, section) in [("1", "runner"), ("initializer", "runner"), ("starter", "starter"), ("stopper", "starter")]
    {
        let name = format!("{}-{role}", run["metadata"]["name"].as_str().unwrap());
        assert_eq!(node_for(cluster, "k6", &name, &run["spec"][section]), node, "{name}");
    }
}
