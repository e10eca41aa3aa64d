//! `spread`, with the real controllers and scheduler.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::harness::{Cluster, deployment};
use crate::support::*;

const ZONE: &str = "topology.kubernetes.io/zone";

#[test]
fn each_workload_is_spread_over_the_zones_that_it_can_use() {
    let cluster = Cluster::with().scheduler().controllers().start();
    cluster.add_namespace("shop", json!({}));
    for (name, zone) in [("a1", "a"), ("a2", "a"), ("a3", "a"), ("b1", "b")] {
        cluster.add_node(name, json!({ZONE: zone}), json!([]));
    }
    cluster.add_node("c1", json!({ZONE: "c"}), json!([{"key": "gpu", "effect": "NoSchedule"}]));
    let steps = "spread: {over: [zone], required: true}, spread: {over: [zone, node]}";
    let spreading =
        policy("spread", &format!("match: {{kinds: [Pod], namespaces: [shop]}}, mutate: [{steps}], verify: true"));
    let dir = Scratch::with(&[("policies/all.yaml", &spreading)]);
    let _server = cluster.serve(dir.usher(&["serve"]));

    let own = json!({"topologyKey": ZONE, "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule", "nodeTaintsPolicy": "Honor",
        "labelSelector": {"matchLabels": {"app": "own"}}});
    for (kind, name) in [("Deployment", "web"), ("StatefulSet", "db"), ("Job", "batch"), ("Deployment", "own")] {
        let mut object = deployment(name, json!({"app": name}));
        (object["kind"], object["spec"]["replicas"]) = (json!(kind), json!(8));
        match (kind, name) {
            ("StatefulSet", _) => object["spec"]["podManagementPolicy"] = json!("Parallel"),
            ("Job", _) => {
                object["spec"] = json!({"parallelism": 8, "completions": 8, "completionMode": "Indexed", "template": object["spec"]["template"]});
                (object["apiVersion"], object["spec"]["template"]["spec"]["restartPolicy"]) =
                    (json!("batch/v1"), json!("Never"));
            }
            (_, "own") => object["spec"]["template"]["spec"]["topologySpreadConstraints"] = json!([own]),
            _ => {}
        }
        let collection =
            format!("/apis/{}/namespaces/shop/{}s", object["apiVersion"].as_str().unwrap(), kind.to_lowercase());
        cluster.api.post(&collection, &object).ok();
        let pods = eventually_ok(&format!("the pods of {name} to be bound"), || {
            let pods = cluster.api.list(&format!("/api/v1/namespaces/shop/pods?labelSelector=app%3D{name}"));
            let bound = pods.iter().filter(|pod| pod["spec"]["nodeName"].is_string()).count();
            if bound == 8 { Ok(pods) } else { Err(bound) }
        });
        let mut zones = BTreeMap::<_, usize>::new();
        for spec in pods.iter().map(|pod| &pod["spec"]) {
            *zones.entry(spec["nodeName"].as_str().unwrap().get(..1).unwrap()).or_default() += 1;
            let keys: Vec<&Value> =
                spec["topologySpreadConstraints"].as_array().unwrap().iter().map(|each| &each["topologyKey"]).collect();
            assert_eq!(keys, [ZONE, "kubernetes.io/hostname"], "{name}");
        }
        assert_eq!(zones, [("a", 4), ("b", 4)].into(), "{name}");
    }
    let audit = dir.usher(&["audit", "-n", "shop"]).arg("--kubeconfig").arg(&cluster.kubeconfig).run();
    assert!(audit.stdout.contains("no findings"), "{}", audit.stdout);
}
