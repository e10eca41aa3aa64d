//! The verdict on room, against the real scheduler.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::harness::{Cluster, pod};
use crate::support::*;

const NODES: usize = 10;
const ROUNDS: usize = 32;
const PODS: &str = "/api/v1/namespaces/shop/pods";

fn container(random: &mut Random, name: &str) -> Value {
    let mut resources = json!({"requests": {}, "limits": {}});
    for (resource, amounts) in [("cpu", "0 100m 0.25 333m 500m 1 1500m"), ("memory", "0 100M 256Mi 0.5Gi 1G 1Gi")] {
        if !random.one_in(3) {
            resources[if random.one_in(5) { "limits" } else { "requests" }][resource] = json!(random.word(amounts));
        }
    }
    if random.one_in(8) {
        resources["limits"]["example.com/gpu"] = json!(random.word("1 2"));
    }
    json!({"name": name, "image": "app", "resources": resources})
}

fn random_pod(random: &mut Random, name: &str, node: usize) -> Value {
    let mut pod = pod(name);
    let spec = &mut pod["spec"];
    spec["containers"] = (0..=random.up_to(1)).map(|number| container(random, &format!("c{number}"))).collect();
    let count = random.up_to(3);
    let init = |number| {
        let mut container = container(random, &format!("i{number}"));
        container["restartPolicy"] = if random.one_in(2) { json!("Always") } else { Value::Null };
        container
    };
    spec["initContainers"] = (0..count).map(init).collect();
    if random.one_in(4) {
        spec["runtimeClassName"] = json!("heavy");
    }
    if random.one_in(8) {
        (spec["containers"], spec["initContainers"]) = (json!([{"name": "c", "image": "app"}]), json!([]));
        spec["resources"] = json!({"requests": {"cpu": random.word("500m 2 3")}});
    }
    spec["nodeSelector"] = json!({"kubernetes.io/hostname": format!("n{node}")});
    pod
}

/// What a message says that nodes lack.
fn shortages(message: &str) -> BTreeSet<&str> {
    let all = ["Insufficient cpu", "Insufficient memory", "Insufficient example.com/gpu", "Too many pods"];
    all.into_iter().filter(|shortage| message.contains(shortage)).collect()
}

#[test]
fn explain_finds_room_exactly_where_the_scheduler_does() {
    let (cluster, mut random) = (Cluster::with().scheduler().start(), Random::new());
    cluster.add_namespace("shop", json!({}));
    cluster.apply("{apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: heavy}, handler: a, overhead: {podFixed: {cpu: 250m, memory: 120Mi}}}");
    for node in 0..NODES {
        cluster.add_node(&format!("n{node}"), json!({}), json!([]));
        let mut room = json!({"cpu": random.word("2 3900m 6"), "memory": random.word("3G 4Gi 6Gi"), "pods": random.word("3 5 110")});
        room["example.com/gpu"] = if node % 2 == 0 { json!("2") } else { Value::Null };
        cluster
            .api
            .patch(
                &format!("/api/v1/nodes/n{node}/status"),
                &json!({"status": {"capacity": room, "allocatable": room}}),
            )
            .ok();
    }
    let dir =
        Scratch::with(&[("policies/all.yaml", &policy("other", "match: {kinds: [Secret]}, mutate: [labels: {a: b}]"))]);
    let (mut bound, mut verdicts) = (Vec::<String>::new(), [0, 0]);
    for round in 0..ROUNDS {
        // Each has a node of its own, so none takes another's room.
        let pods = Vec::from_iter((0..NODES).map(|node| random_pod(&mut random, &format!("p{round}-{node}"), node)));
        let manifests = json!({"apiVersion": "v1", "kind": "List", "items": pods}).to_string();
        let explain = dir.usher(&["explain", "--live", "-n", "shop", "-"]).arg("--kubeconfig").arg(&cluster.kubeconfig);
        let explained = explain.stdin(manifests).ok().stdout;
        let summaries = Vec::from_iter(explained.lines().filter(|line| line.starts_with("  Of ")));
        assert_eq!(summaries.len(), NODES, "{explained}");
        pods.iter().for_each(|pod| drop(cluster.api.post(PODS, pod).ok()));
        for (pod, summary) in pods.iter().zip(summaries) {
            let path = format!("{PODS}/{}", pod["metadata"]["name"].as_str().unwrap());
            let condition = eventually_some("the scheduler's verdict", || {
                Some(cluster.api.get(&path).ok()["status"]["conditions"][0].take())
                    .filter(|first| first["type"] == "PodScheduled")
            });
            let is_bound = condition["status"] == "True";
            assert_eq!(summary.contains("and 1 after"), is_bound, "{pod}\n{summary}\n{condition}");
            assert_eq!(shortages(summary), shortages(condition["message"].as_str().unwrap_or_default()), "{pod}");
            verdicts[usize::from(is_bound)] += 1;
            if is_bound { bound.push(path) } else { drop(cluster.api.delete(&path).ok()) }
        }
        // A finished pod takes no room.
        for path in bound.extract_if(.., |_| random.one_in(4)) {
            cluster.api.patch(&format!("{path}/status"), &json!({"status": {"phase": "Succeeded"}})).ok();
        }
        // The scheduler learns of pods in order, so it has seen all that by the time it judges this one.
        let mut marker = pod(&format!("marker-{round}"));
        marker["spec"]["nodeSelector"] = json!({"no": "node"});
        cluster.api.post(PODS, &marker).ok();
        eventually("the scheduler to catch up", || {
            cluster.api.get(&format!("{PODS}/marker-{round}")).body.contains("Unschedulable")
        });
    }
    assert!(verdicts.iter().all(|count| *count >= 60), "{verdicts:?}");
}
