//! The placement rules, against the real scheduler.

use std::collections::HashMap;

use fastrand::Rng;
use serde_json::{Value, json};

use crate::harness::{Cluster, pod};
use crate::support::policy;
use crate::support::{Scratch, eventually, eventually_some};

const NODES: usize = 8;
const PODS: usize = 500;

fn pick(rng: &mut Rng, choices: &[&'static str]) -> &'static str {
    rng.choice(choices).unwrap()
}

fn some(rng: &mut Rng, most: usize, make: impl Fn(&mut Rng) -> Value) -> Value {
    (0..rng.usize(0..=most)).map(|_| make(rng)).collect()
}

fn requirement(rng: &mut Rng) -> Value {
    let (key, values) = *rng.choice(&[("zone", ["a", "b"]), ("disk", ["ssd", "hdd"]), ("size", ["2", "10"])]).unwrap();
    match pick(rng, &["In", "In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"]) {
        operator @ ("In" | "NotIn") => json!({"key": key, "operator": operator, "values": values[..rng.usize(1..=2)]}),
        operator @ ("Gt" | "Lt") => json!({"key": key, "operator": operator, "values": [pick(rng, &["2", "5"])]}),
        operator => json!({"key": key, "operator": operator}),
    }
}

fn term(rng: &mut Rng) -> Value {
    let name = |rng: &mut Rng| json!({"key": "metadata.name", "operator": pick(rng, &["In", "In", "NotIn"]), "values": [format!("n{}", rng.usize(0..=NODES))]});
    json!({"matchExpressions": some(rng, 2, requirement), "matchFields": some(rng, 1, name)})
}

fn toleration(rng: &mut Rng) -> Value {
    let effect = pick(rng, &["", "", "NoSchedule", "NoExecute"]);
    match pick(rng, &["gpu", "gpu", "spot", "spot", "node.kubernetes.io/unschedulable", ""]) {
        key if key.is_empty() || rng.bool() => json!({"key": key, "operator": "Exists", "effect": effect}),
        key => {
            json!({"key": key, "operator": pick(rng, &["", "Equal"]), "value": pick(rng, &["", "x"]), "effect": effect})
        }
    }
}

fn random_pod(rng: &mut Rng, name: &str) -> Value {
    let mut pod = pod(name);
    let spec = &mut pod["spec"];
    spec["tolerations"] = some(rng, 3, toleration);
    if rng.u8(0..3) == 0 {
        spec["nodeSelector"] = json!({"zone": pick(rng, &["a", "b", "c"])});
    }
    if rng.u8(0..3) > 0 {
        let terms: Vec<Value> = (0..rng.usize(1..=2)).map(|_| term(rng)).collect();
        spec["affinity"] =
            json!({"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}});
    }
    pod
}

fn add_random_nodes(cluster: &Cluster, rng: &mut Rng) {
    for n in 0..NODES {
        let choices: [(&str, &[&str]); 3] =
            [("zone", &["a", "b"]), ("disk", &["ssd", "hdd"]), ("size", &["2", "10", "big"])];
        let labels =
            choices.into_iter().filter_map(|(key, values)| Some((key, pick(rng, values))).filter(|_| rng.u8(0..4) > 0));
        let labels: Value = labels.collect();
        let taints = ["gpu", "spot"].into_iter().filter_map(|key| {
            let effect = pick(rng, &["NoSchedule", "NoSchedule", "NoExecute", "PreferNoSchedule"]);
            (rng.u8(0..3) > 0).then(|| json!({"key": key, "value": pick(rng, &["", "x"]), "effect": effect}))
        });
        cluster.add_node(&format!("n{n}"), labels, taints.collect());
        if n % 4 == 3 {
            cluster.kubectl(&["cordon", &format!("n{n}")]).ok();
        }
    }
}

/// `None` while the scheduler has not tried; then its message, if the pod fits no node.
fn scheduling(pod: &Value) -> Option<Option<String>> {
    let condition =
        pod["status"]["conditions"].as_array()?.iter().find(|condition| condition["type"] == "PodScheduled")?;
    Some(condition["message"].as_str().filter(|_| condition["status"] == "False").map(String::from))
}

#[test]
fn schedulable_agrees_with_the_scheduler() {
    let cluster = Cluster::with().scheduler().start();
    let mut rng = Rng::with_seed(7);
    add_random_nodes(&cluster, &mut rng);
    // Once a pod that fits only the last node is bound, the scheduler has seen every node as it now is.
    let mut probe = pod("probe");
    probe["spec"]["tolerations"] = json!([{"operator": "Exists"}]);
    probe["spec"]["nodeSelector"] = json!({"ready": "yes"});
    cluster.kubectl(&["label", "node", "n0", "ready=yes"]).ok();
    cluster.api.create_pod("kube-system", &probe).ok();
    cluster.node_of("kube-system", "probe");
    let dir = Scratch::with(&[(
        "policies/a.yaml",
        &policy("fit", "mode: warn, failurePolicy: Fail, match: {kinds: [Pod]}, validate: [schedulable: true]"),
    )]);
    let _server = cluster.serve(dir.usher(&["serve"]));

    let create = |n: usize| {
        let reply = cluster.api.create_pod("default", &random_pod(&mut rng, &format!("p{n}")));
        let warning = reply
            .warnings()
            .into_iter()
            .find_map(|warning| Some(warning.split_once("would refuse: ")?.1.trim_end_matches('"').to_owned()));
        (reply.ok()["metadata"]["name"].to_string(), warning)
    };
    let predictions: HashMap<String, Option<String>> = (0..PODS).map(create).collect();
    let pods = eventually_some("the scheduler to try every pod", || {
        Some(cluster.api.list("/api/v1/namespaces/default/pods"))
            .filter(|pods| pods.iter().all(|pod| scheduling(pod).is_some()))
    });
    for pod in &pods {
        let (predicted, actual) = (&predictions[&pod["metadata"]["name"].to_string()], scheduling(pod).unwrap());
        assert_eq!(predicted.is_some(), actual.is_some(), "{predicted:?} against {actual:?} for {}", pod["spec"]);
        // Terms that contradict themselves have a message of their own, which counts no nodes, and older
        // schedulers count each taint apart.
        if let Some((predicted, actual)) = predicted
            .as_ref()
            .zip(actual)
            .filter(|(_, actual)| !actual.contains("terms conflict") && !actual.contains("taint {"))
        {
            assert!(actual.starts_with(predicted), "{predicted:?} against {actual:?} for {}", pod["spec"]);
        }
    }
    let unschedulable = predictions.values().flatten().count();
    assert!(
        pods.len() == PODS && (PODS / 5..PODS * 4 / 5).contains(&unschedulable),
        "{unschedulable} of {} fit no node",
        pods.len()
    );
}

#[test]
fn allowed_nodes_stops_bindings_and_verify_catches_a_later_webhook() {
    let cluster = Cluster::with().scheduler().start();
    cluster.add_node("open", json!({"tier": "open"}), json!([]));
    cluster.add_node("closed", json!({"tier": "closed"}), json!([]));
    let policies = [
        policy(
            "tenants",
            "match: {kinds: [Pod, Binding], objectSelector: {matchLabels: {tenant: 'yes'}}}, validate: [allowedNodes: {selector: {matchLabels: {tier: open}}}]",
        ),
        policy("verified", "verify: true, match: {kinds: [Pod], names: [verified]}, mutate: [labels: {seen: 'yes'}]"),
    ];
    let dir = Scratch::with(&[
        ("policies/a.yaml", &policies.concat()),
        ("spoiler/a.yaml", &policy("spoiler", "match: {kinds: [Pod]}, mutate: [remove: metadata.labels.seen]")),
    ]);
    let _server = cluster.serve(dir.usher(&["serve"]));
    let wanting = |name: &str, tenant: &str, tier: &str| {
        let mut pod = pod(name);
        pod["metadata"]["labels"] = json!({"tenant": tenant});
        pod["spec"]["nodeSelector"] = json!({"tier": tier});
        pod
    };

    for (name, tenant, tier) in [("tenant", "yes", "open"), ("staff", "no", "closed")] {
        cluster.api.create_pod("default", &wanting(name, tenant, tier)).ok();
        assert_eq!(cluster.node_of("default", name), tier);
    }
    cluster.api.create_pod("default", &wanting("intruder", "yes", "closed")).ok();
    eventually("the scheduler's binding to be refused", || {
        let pod = cluster.api.get("/api/v1/namespaces/default/pods/intruder").ok();
        scheduling(&pod).flatten().is_some_and(|message| message.contains("node closed is not allowed"))
    });
    let binding = json!({"metadata": {"name": "intruder"}, "target": {"name": "closed"}});
    cluster.api.post("/api/v1/namespaces/default/bindings", &binding).fails_with("node closed is not allowed");
    let mut direct = wanting("direct", "yes", "closed");
    direct["spec"]["nodeName"] = json!("closed");
    cluster.api.create_pod("default", &direct).fails_with("tenants (policies/a.yaml:2): node closed is not allowed");

    let create_verified = || cluster.api.post("/api/v1/namespaces/default/pods?dryRun=All", &pod("verified"));
    assert_eq!(create_verified().ok()["metadata"]["labels"]["seen"], "yes");
    // A second usher, called after the first each time, takes the label away again.
    let spoiler = crate::support::Server::start(dir.usher(&["serve", "--policies", "spoiler"]));
    let mut later = cluster.webhooks().unwrap().swap_remove(0);
    later["clientConfig"]["url"] = json!(format!("https://127.0.0.1:{}/mutate", spoiler.port()));
    cluster
        .api
        .post(
            crate::harness::WEBHOOK_CONFIGURATIONS[0],
            &json!({"metadata": {"name": "zz-later"}, "webhooks": [later]}),
        )
        .ok();
    cluster.sync_webhooks();
    create_verified().fails_with("a later webhook has undone this change: set metadata.labels.seen to yes");
}
